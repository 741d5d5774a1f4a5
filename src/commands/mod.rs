//! The commands: each parses its arguments, asks the rules, and replies.

mod abandon;
mod acquire;
mod cancel;
mod check;
mod contended;
mod doctor;
mod downgrade;
mod grace;
mod help;
mod info;
mod internal;
mod keys;
mod log;
mod poll;
mod reenter;
mod release;
mod renew;
mod revoke;
mod source;
mod table;

pub use table::{INTERNAL, PUBLIC};

/// A script runs as a client of its own, so the real connection's closing would go unnoticed.
const AUTORENEW_IN_SCRIPT: &str = "AUTORENEW is not allowed in a script";
