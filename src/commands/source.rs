//! Who sent a command, and whether it can be served from there.

use crate::ffi::{Context, Flags};
use crate::server;
use dlock_core::Refusal;
use dlock_core::request::{Caller, InSession, forbid};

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

/// For a command that only reads, and so works where it cannot wait.
#[inline]
pub fn reader(
    context: &Context,
    flags: Flags,
    session: Option<InSession<'_>>,
) -> Result<Caller, Refusal> {
    require_primary(flags)?;
    let (client, can_wait) = (context.client_id(), flags.may_block());
    let caller =
        Caller { client, number: None, can_wait, lacks_memory: flags.is_over_max_memory() };
    let Some(session) = session else { return Ok(caller) };
    forbid(!can_wait, "SESSION is not allowed in MULTI or a script")?;
    server::enter_session(context, session, caller)
}

/// For the commands that give a client time, and so may have to wait for replicas.
#[inline]
pub fn caller(
    context: &Context,
    flags: Flags,
    session: Option<InSession<'_>>,
) -> Result<Caller, Refusal> {
    let caller = reader(context, flags, session)?;
    forbid(
        !caller.can_wait && server::inspect(|engine, _| engine.confirms()),
        "MULTI and scripts cannot wait for replicas, as this command must while dlock.confirm-replicas is set",
    )?;
    Ok(caller)
}
