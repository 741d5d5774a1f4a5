//! The `dlock` command.

mod args;
mod breaking;
mod census;
mod doctor;
mod exit;
mod failover;
mod ffi;
mod generate;
mod glob;
mod holding;
mod inspector;
mod job;
mod keeper;
mod log;
mod output;
mod reply;
mod run;
mod server;
mod status;
mod supervisor;
mod table;
mod terminal;
mod watch;

use args::Action;
use std::process::ExitCode;

/// Runs the command line of this process, which must not have started a thread.
pub fn main() -> ExitCode {
    let result = args::parse().and_then(|action| match action {
        Action::Run(args) => Ok(run::run(&args)),
        Action::Status(args) => status::status(&args).map(|()| 0),
        Action::Watch(args) => watch::watch(&args).map(|()| 0),
        Action::Log(args) => log::log(&args).map(|()| 0),
        Action::Doctor(args) => doctor::doctor(&args),
        Action::Break(args) => breaking::break_lock(&args).map(|()| 0),
        Action::Failover(args) => failover::fail_over(&args).map(|()| 0),
        Action::Generate { what } => generate::generate(what).map(|()| 0),
    });
    ExitCode::from(result.unwrap_or_else(output::report))
}
