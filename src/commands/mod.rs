//! The commands: each parses its arguments, asks the rules, and replies.

mod acquire;
mod cancel;
mod check;
mod info;
mod internal;
mod reenter;
mod release;
mod renew;
mod source;
mod table;

pub use table::TABLE;

use crate::ffi::Context;
use dlock_core::Refusal;

/// A script runs as a client of its own, so the real connection's closing would go unnoticed.
const AUTORENEW_IN_SCRIPT: &str = "AUTORENEW is not allowed in a script";

/// Responds with a rule's result as an integer.
#[inline]
fn integer<T: Into<u64>>(context: &Context) -> impl FnOnce(T) -> Result<(), Refusal> {
    |value| {
        context.reply_integer(value.into());
        Ok(())
    }
}
