//! Who sent a command.

use crate::ffi::{Context, Flags};
use dlock_core::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Client,
    /// The primary, or the source of a slot migration.
    Stream,
    Aof,
}

impl Source {
    #[inline]
    pub fn of(context: &Context, flags: Flags) -> Self {
        const AOF_CLIENT: u64 = u64::MAX;
        if flags.is_replicated() {
            Self::Stream
        } else if context.client_id() == AOF_CLIENT {
            Self::Aof
        } else {
            Self::Client
        }
    }
}

/// A writable replica lets commands through, but a grant there would exclude nobody.
#[inline]
pub fn require_primary(flags: Flags) -> Result<(), Refusal> {
    if flags.is_primary() { Ok(()) } else { Err(Refusal::ReadOnly) }
}
