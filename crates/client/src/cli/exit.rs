//! Exit statuses.

use crate::error::{Error, ErrorKind};

// Statuses from 64 on are those of sysexits.h and of the shell.
pub const NOT_ACQUIRED: u8 = 1;
pub const HAZARD: u8 = 1;
pub const NOT_DONE: u8 = 1;
pub const USAGE: u8 = 64;
pub const UNAVAILABLE: u8 = 69;
pub const IO_ERROR: u8 = 74;
pub const LOST: u8 = 75;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// An early end, and what to say about it.
pub struct Exit {
    pub status: u8,
    pub message: Option<String>,
}

impl Exit {
    pub fn new(status: u8, message: impl ToString) -> Self {
        Self { status, message: Some(message.to_string()) }
    }

    pub fn quiet(status: u8) -> Self {
        Self { status, message: None }
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        Self::new(if error.kind() == ErrorKind::Invalid { USAGE } else { UNAVAILABLE }, error)
    }
}
