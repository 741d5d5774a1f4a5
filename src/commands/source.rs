//! Who sent a command, and whether it can be served from there.

use crate::ffi::{Context, Flags};
use crate::server;
use dlock_core::Refusal;
use dlock_core::request::forbid;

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

/// For the commands that tell a client how long it holds, and so may have to wait for replicas.
#[inline]
pub fn require_able_to_confirm(flags: Flags) -> Result<(), Refusal> {
    require_primary(flags)?;
    forbid(
        !flags.may_block() && server::inspect(|engine, _| engine.confirms()),
        "MULTI and scripts cannot wait for replicas, as this command must while dlock.confirm-replicas is set",
    )
}
