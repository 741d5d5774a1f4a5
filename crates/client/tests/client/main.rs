//! The library and the command, against real servers.

mod access;
mod cluster;
mod confirmed;
mod guard;
mod packages;
mod quorum;
mod resends;
mod run;
mod sentinel;
mod stopping;
mod support;
mod terminal;
mod views;
mod waiting;
