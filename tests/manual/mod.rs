//! The README and docs/, as a new user would follow them. `plan` says what happens to each block.

mod config;
mod fencing;
mod links;
mod pages;
mod plan;
mod process;
mod programs;
mod redis_cli;
mod shell;
