//! Opening keys for the rules, and carrying out what they decide.

use super::outbox::Answer;
use super::state::state;
use super::{APPLY, MAPPLY, clock, inject_panic, waiting};
use crate::ffi::{Content, Context, Handle, INTERNAL_ERROR, OwnedStr, Str, WriteKey, guard};
use dlock_core::request::{Caller, Claim};
use dlock_core::{
    Checked, Effects, Engine, Event, LockId, Log, Millis, Name, OpenKey, PromiseId, Refusal,
    Replication, Time, Transaction, View, WaiterId, session_id,
};
use uuid::Uuid;

/// What a command does for its client.
pub enum Response {
    Reply(Answer),
    /// Block until the wait ends. It has the owner, if the server made that.
    Block(WaiterId, Option<Uuid>),
}

impl Response {
    #[inline]
    pub fn integer(value: impl Into<u64>) -> Self {
        Self::Reply(Answer::Integer(value.into()))
    }

    /// For a command that has promised the owner time on all its keys, but no more than `most`.
    #[inline]
    pub fn promise(
        it: &mut Transaction<'_, '_>,
        caller: Caller,
        owner: &[u8],
        value: u64,
        most: Millis,
    ) -> Self {
        Self::Reply(match caller.number {
            None => Answer::Integer(value),
            Some(_) => Answer::InSession(
                session_id(caller.client),
                it.tell_session(caller, owner, value, most),
            ),
        })
    }

    #[inline(always)]
    fn give(self, context: &Context, promise: Option<PromiseId>) -> Result<(), Refusal> {
        match (self, promise) {
            (Self::Reply(answer), None) => answer.send(context),
            (Self::Reply(answer), Some(promise)) => waiting::hold_back(context, answer, promise)?,
            (Self::Block(waiter, made_owner), _) => waiting::block(context, waiter, made_owner)?,
        }
        Ok(())
    }
}

#[inline]
pub(super) fn lock_in(content: Content) -> Result<Option<LockId>, Refusal> {
    match content {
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
    let id = lock_in(context.content_of(key))?;
    look(&state().engine.view(Name { db: context.db(), key: key.bytes() }, id, clock::time()))
}

pub fn inspect<T>(look: impl FnOnce(&Engine, Time) -> T) -> T {
    look(&state().engine, clock::time())
}

pub fn with_log<T>(act: impl FnOnce(&mut Log) -> T) -> T {
    act(&mut state().engine.log)
}

pub fn refuse_owner(context: &Context, keys: &[Str<'_>], owner: &[u8]) -> Result<(), Refusal> {
    let db = context.db();
    let names = keys.iter().map(|key| Name { db, key: key.bytes() });
    state().engine.refuse_owner(names, owner, clock::time())
}

pub fn check(
    context: &Context,
    key: Str<'_>,
    claim: Claim<'_>,
    caller: Caller,
) -> Result<(), Refusal> {
    let (id, name) =
        (lock_in(context.content_of(key))?, Name { db: context.db(), key: key.bytes() });
    let now = clock::now();
    let Checked { left, promise, record } =
        state().engine.check(name, id, claim, caller.can_wait, now)?;
    if let Some((promise, record)) = promise.zip(record) {
        // A command that only reads runs in a pause too, where replicating would crash the server.
        if context.writes_are_paused() {
            state().engine.withdraw(promise);
            return Err(Refusal::Unconfirmed);
        }
        context.replicate(APPLY, key, &record);
    }
    if caller.number.is_none() {
        return Response::integer(left).give(context, promise);
    }
    let (locks, reply) = ([(name, id)].into_iter(), (claim.owner, left, left));
    let told = state().engine.tell_session(caller, locks, reply, promise, now.time);
    Answer::InSession(session_id(caller.client), told).send(context);
    Ok(())
}

/// Runs a rule on a command's one key, and responds.
#[inline]
pub fn write(
    context: &Context,
    name: Str<'_>,
    rule: impl FnOnce(&mut Transaction<'_, '_>) -> Result<Response, Refusal>,
) -> Result<(), Refusal> {
    let handle = context.open_to_write(name);
    let mut keys = [OpenKey::new(name.bytes(), lock_in(handle.content())?)];
    run(context, &[name], [handle], &mut keys, rule)
}

/// The same for several keys, which are distinct and in the order that a transaction wants.
pub fn write_all(
    context: &Context,
    names: &[Str<'_>],
    rule: impl FnOnce(&mut Transaction<'_, '_>) -> Result<Response, Refusal>,
) -> Result<(), Refusal> {
    let handles: Vec<_> = names.iter().map(|&name| context.open_to_write(name)).collect();
    let keys = handles.iter().map(|it| Ok(OpenKey::new(it.name().bytes(), lock_in(it.content())?)));
    let mut keys = keys.collect::<Result<Vec<_>, Refusal>>()?;
    run(context, names, handles, &mut keys, rule)
}

pub fn is_other_type(context: &Context, name: Str<'_>) -> bool {
    lock_in(context.open_to_write(name).content()).is_err()
}

/// For a record in the AOF. If its key has another type, the AOF has dropped the transaction that
/// deleted that value when its TTL ran out.
pub fn make_way(context: &Context, name: Str<'_>) {
    context.open_to_write(name).delete_other_type();
}

#[inline]
fn run<'a>(
    context: &Context,
    names: &[Str<'_>],
    handles: impl AsRef<[WriteKey<'a>]>,
    keys: &mut [OpenKey<'_>],
    rule: impl FnOnce(&mut Transaction<'_, '_>) -> Result<Response, Refusal>,
) -> Result<(), Refusal> {
    let mut effects = Effects::default();
    let decision = transact(context, handles.as_ref(), keys, &mut effects, rule);
    drop(handles);
    let result = match decision.value {
        Some(response) => response.and_then(|response| response.give(context, effects.promise)),
        None => Err(Refusal::Misuse(INTERNAL_ERROR)),
    };
    announce(context, names, &mut effects);
    result
}

pub(super) struct Decision<T> {
    /// `None` if the rule panicked.
    pub value: Option<T>,
    pub has_written: bool,
}

/// The one place where a rule's changes become stored and replicated state. The keys must share a
/// slot, and in a command that must be its slot, or a cluster would file them where none can look.
///
/// What was done before a refusal or a panic is carried out too, so that the keys, the replicas and
/// the engine still agree.
#[inline]
pub(super) fn transact<T>(
    context: &Context,
    handles: &[WriteKey<'_>],
    keys: &mut [OpenKey<'_>],
    effects: &mut Effects,
    rule: impl FnOnce(&mut Transaction<'_, '_>) -> T,
) -> Decision<T> {
    let (db, now) = (context.db(), clock::now());
    let value = {
        let engine = &mut state().engine;
        let value = guard(|| {
            let value = rule(&mut engine.transaction(db, keys, now, effects));
            inject_panic(|| keys[0].key());
            value
        });
        if value.is_none() {
            keys.iter().for_each(|key| engine.interrupted(Name { db, key: key.key() }, now.time));
        }
        value
    };
    let has_written = replicate(context, handles, keys);
    for (key, handle) in keys.iter().zip(handles).filter(|(key, _)| key.has_changed()) {
        if key.deleted() {
            handle.delete();
        }
        if let Some(LockId(id)) = key.created() {
            handle.store(Handle(id));
        }
        context.signal_modified(handle.name());
    }
    Decision { value, has_written }
}

/// Sends all the changes as one command, and says whether there were any.
#[inline(always)]
fn replicate(context: &Context, handles: &[WriteKey<'_>], keys: &mut [OpenKey<'_>]) -> bool {
    if keys.len() > 1 && keys.iter().filter(|key| key.has_changed()).nth(1).is_some() {
        replicate_together(context, handles, keys);
        return true;
    }
    match keys.iter_mut().zip(handles).find_map(|(key, handle)| Some((key.finish()?, handle))) {
        Some((Replication::Record(record), handle)) => {
            context.replicate(APPLY, handle.name(), record)
        }
        Some((Replication::Verbatim, _)) => context.replicate_verbatim(),
        None => return false,
    }
    true
}

fn replicate_together(context: &Context, handles: &[WriteKey<'_>], keys: &mut [OpenKey<'_>]) {
    let mut records = Vec::with_capacity(keys.len());
    for (key, handle) in keys.iter_mut().zip(handles) {
        match key.finish() {
            Some(Replication::Record(record)) => {
                records.push((handle.name(), OwnedStr::new(record)))
            }
            Some(Replication::Verbatim) => return context.replicate_verbatim(),
            None => {}
        }
    }
    let words: Vec<_> = records.iter().flat_map(|(name, record)| [*name, record.get()]).collect();
    context.replicate_words(MAPPLY, &words);
}

/// Wakes waiters and sends events. It comes last, after the caller has blocked its client too,
/// since another module may answer an event with a command of ours.
#[inline]
pub(super) fn announce(context: &Context, names: &[Str<'_>], effects: &mut Effects) {
    if !effects.wakes.is_empty() {
        waiting::deliver(context, &mut effects.wakes);
    }
    for &(key, event) in &effects.events {
        let event = match event {
            Event::Acquired => c"dlock.acquired",
            Event::Released => c"dlock.released",
            Event::Expired => c"dlock.expired",
            Event::Free => c"dlock.free",
        };
        context.notify(event, names[usize::from(key)]);
    }
}
