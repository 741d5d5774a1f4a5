//! The library and the command, against real servers.

mod access;
mod cluster;
mod confirmed;
mod guard;
mod load;
mod packages;
mod quorum;
mod resends;
mod run;
mod sentinel;
mod stopping;
mod support;
mod terminal;
mod upgrade;
mod views;
mod waiting;
