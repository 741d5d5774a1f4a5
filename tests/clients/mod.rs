//! The client libraries and the `dlock` command.

pub mod support;

mod command;
mod rust;
mod scenarios;
