//! Opening a key for the rules, and carrying out what they decide.

use super::state::{state, update};
use super::{APPLY, audience, clock, inject_panic, waiting};
use crate::ffi::{Content, Context, Flags, Handle, INTERNAL_ERROR, Key, Str, guard};
use dlock_core::{Effect, Engine, Event, Journal, LockId, Name, Refusal, Turn, View};

/// Who sent a command.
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

    /// A writable replica lets commands through, but a grant there would exclude nobody.
    #[inline]
    pub fn require_primary(flags: Flags) -> Result<(), Refusal> {
        if flags.is_primary() { Ok(()) } else { Err(Refusal::ReadOnly) }
    }
}

#[inline]
pub(super) fn lock_in(key: &Key<'_>) -> Result<Option<LockId>, Refusal> {
    match key.content() {
        Content::Empty => Ok(None),
        Content::Ours(Handle(id)) => Ok(Some(LockId(id))),
        Content::Other => Err(Refusal::WrongType),
    }
}

#[inline]
pub fn read<T>(
    context: &Context,
    key: Str<'_>,
    look: impl FnOnce(&View<'_>) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let id = lock_in(&context.open_to_read(key))?;
    look(&state().engine.view(Name { db: context.db(), key: key.bytes() }, id, clock::time()))
}

/// Runs one rule on one key. Never another key: in a cluster it would be filed in the wrong slot.
#[inline]
pub fn write<T>(
    context: &Context,
    flags: Flags,
    key: Str<'_>,
    rule: impl FnOnce(&mut Turn<'_>) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let open = context.open_to_write(key);
    let id = lock_in(&open)?;
    let name = Name { db: context.db(), key: key.bytes() };
    decide(context, key, Some(open), |engine, journal| {
        journal.skip_records = audience::is_absent(flags);
        rule(&mut engine.turn(name, id, clock::now(), journal))
    })
    .unwrap_or(Err(Refusal::Misuse(INTERNAL_ERROR)))
}

/// Lets the rules work on one key, and carries out what they did. `None` means that they panicked.
///
/// What was done before a refusal or a panic is carried out too, such as ending a lease that had
/// run out, so that the key, the replicas and the engine still agree.
#[inline]
pub(super) fn decide<T>(
    context: &Context,
    key: Str<'_>,
    open: Option<Key<'_>>,
    rule: impl FnOnce(&mut Engine, &mut Journal) -> T,
) -> Option<T> {
    let mut journal = Journal::default();
    let result = update(|state| {
        guard(|| {
            let result = rule(&mut state.engine, &mut journal);
            inject_panic(|| key.bytes());
            result
        })
    });
    carry_out(context, key, open, &mut journal);
    result
}

/// The one place where a decision becomes stored state, an effect, events and wake-ups.
fn carry_out(context: &Context, key: Str<'_>, open: Option<Key<'_>>, journal: &mut Journal) {
    if let Some(open) = open {
        if journal.deleted {
            open.delete();
        }
        if let Some(LockId(id)) = journal.created {
            open.store(Handle(id));
        }
    }
    if journal.modified {
        context.signal_modified(key);
    }
    for effect in journal.effects() {
        match effect {
            Effect::Record(record) => context.replicate(APPLY, key, record),
            Effect::Verbatim => context.replicate_verbatim(),
        }
    }
    if !journal.wakes.is_empty() {
        waiting::deliver(context, &mut journal.wakes);
    }
    // Last, as another module may answer an event with a command of ours.
    for event in &journal.events {
        let name = match event {
            Event::Acquired => c"dlock.acquired",
            Event::Released => c"dlock.released",
            Event::Expired => c"dlock.expired",
            Event::Free => c"dlock.free",
        };
        context.notify(name, key);
    }
}
