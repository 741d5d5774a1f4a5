//! The `dlock` command.

mod breaking;
mod contention;
mod doctor;
mod endpoints;
mod failover;
mod flock;
mod generate;
mod log;
mod nested;
mod outages;
mod run;
mod stopping;
mod terminal;
mod views;
