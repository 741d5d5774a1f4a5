//! The `dlock` command.

mod args;
mod ffi;
mod inspector;
mod job;
mod keeper;
mod output;
mod run;
mod status;
mod terminal;
mod watch;

use crate::{Error, ErrorKind};
use args::Action;
use std::process::ExitCode;

// Statuses from 64 on are those of sysexits.h and of the shell.
const NOT_ACQUIRED: u8 = 1;
const USAGE: u8 = 64;
const UNAVAILABLE: u8 = 69;
const IO_ERROR: u8 = 74;
const LOST: u8 = 75;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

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

/// An early end, and what to say about it.
struct Exit {
    status: u8,
    message: Option<String>,
}

impl Exit {
    fn new(status: u8, message: impl ToString) -> Self {
        Self { status, message: Some(message.to_string()) }
    }

    fn quiet(status: u8) -> Self {
        Self { status, message: None }
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        Self::new(if error.kind() == ErrorKind::Invalid { USAGE } else { UNAVAILABLE }, error)
    }
}
