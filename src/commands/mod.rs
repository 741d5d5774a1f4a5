//! The commands: each parses its arguments, asks the rules, and replies.

mod acquire;
mod cancel;
mod check;
mod grace;
mod info;
mod internal;
mod reenter;
mod release;
mod renew;
mod source;
mod table;

pub use table::TABLE;

/// A script runs as a client of its own, so the real connection's closing would go unnoticed.
const AUTORENEW_IN_SCRIPT: &str = "AUTORENEW is not allowed in a script";
