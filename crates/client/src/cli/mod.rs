//! The `dlock` command.

mod args;
mod exit;
mod ffi;
mod inspector;
mod job;
mod keeper;
mod output;
mod run;
mod status;
mod terminal;
mod watch;

use args::Action;
use std::process::ExitCode;

/// Runs the command line of this process, which must not have started a thread.
pub fn main() -> ExitCode {
    let result = args::parse().and_then(|action| match action {
        Action::Run(args) => run::run(&args),
        Action::Status(args) => status::status(&args).map(|()| 0),
        Action::Watch(args) => watch::watch(&args).map(|()| 0),
    });
    ExitCode::from(result.unwrap_or_else(|exit| {
        exit.message.inspect(|message| output::say(message));
        exit.status
    }))
}
