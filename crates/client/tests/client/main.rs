//! The library and the command, against real servers.

mod access;
mod asynchronous;
mod cluster;
mod confirmed;
mod first_release;
mod flock;
mod generate;
mod guard;
mod load;
mod nested;
mod outages;
mod packages;
mod quorum;
mod resends;
mod run;
mod sentinel;
mod stopping;
mod support;
mod terminal;
mod terms;
mod upgrade;
mod views;
mod waiting;
