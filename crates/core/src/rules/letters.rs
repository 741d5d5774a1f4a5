//! What a session is told: how its requests end, and that it has lost a hold.

use super::transaction::Transaction;
use crate::request::Caller;
use crate::state::promises::Untold;
use crate::state::sessions::{Letter, Success};
use crate::{
    ClientId, Engine, LockId, Millis, Name, Outcome, PromiseId, Refusal, Ticket, Time, Token,
    Waiter,
};
use smallvec::SmallVec;

/// A request that has succeeded. Its client holds until `waited + left` after it sent the request.
/// To count from a poll would be unsafe: a server's clock may have stood still since it confirmed
/// the hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Told {
    /// What the command would have replied outside a session.
    pub value: u64,
    pub waited: Millis,
    pub left: Millis,
}

/// An outcome, as a poll replies it.
#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    pub number: u64,
    pub result: Result<Told, Refusal>,
}

impl Transaction<'_, '_> {
    /// For a request of a session that has succeeded on all of the keys, and may promise `most`.
    /// `None` if the session hears of it later.
    #[cold]
    pub fn tell_session(
        &mut self,
        caller: Caller,
        owner: &[u8],
        value: u64,
        most: Millis,
    ) -> Option<Told> {
        let (db, promise) = (self.db, self.effects.promise.take());
        let locks = self.keys.iter().map(|open| (Name { db, key: open.key }, open.lock));
        self.engine.tell_session(caller, locks, (owner, value, most), promise, self.now.time)
    }

    /// For a request of a session that finds the lock busy, and does not wait.
    #[cold]
    pub fn why_busy(&self) -> Refusal {
        self.all_keys().find_map(|key| self.view(key).timeout()).unwrap_or(Refusal::TimedOut(None))
    }

    /// For a grant from the queue, which the session hears of by its poll.
    pub(super) fn post_grant(
        &mut self,
        ticket: Ticket,
        waiter: &Waiter,
        token: Token,
        promise: Option<PromiseId>,
    ) {
        let (now, engine) = (self.now.time, &mut *self.engine);
        let holds = waiter.names.iter().map(|name| engine.sessions.hold_id(name.get(), token));
        let holds = SmallVec::<[_; 1]>::from_iter(holds);
        holds.iter().for_each(|&hold| engine.sessions.follow(hold, ticket));
        let success =
            Success { value: token, hold: holds[0], until: now.plus_ms(waiter.terms.lease) };
        if let Some(promise) = promise {
            return engine.defer(promise, ticket, success);
        }
        let is_new = token != engine.promises.continued;
        if is_new {
            let (names, owner) = (waiter.names.clone(), waiter.owner.clone());
            engine.promises.untold.insert(token, Untold { names, owner, promises: 1 });
        }
        let untold = is_new.then_some(token).into_iter().collect();
        engine.post(Letter { ticket, result: Ok(success), untold }, now);
    }
}

impl Engine {
    /// As [`Transaction::tell_session`].
    pub fn tell_session<'a>(
        &mut self,
        caller: Caller,
        locks: impl Iterator<Item = (Name<'a>, Option<LockId>)>,
        (owner, value, most): (&[u8], u64, Millis),
        promise: Option<PromiseId>,
        now: Time,
    ) -> Option<Told> {
        let ticket = caller.ticket(now).expect("a request of a session");
        let (mut first, mut until) = (None, now.plus_ms(most));
        for (name, id) in locks {
            let hold = id.and_then(|id| self.table.get(id)?.get(owner)).expect("its hold");
            let id = self.sessions.hold_id(name, hold.token);
            self.sessions.follow(id, ticket);
            (first, until) = (first.or(Some(id)), until.min(hold.ends_at));
        }
        let success = Success { value, hold: first.expect("a request has a key"), until };
        promise.inspect(|&promise| self.defer(promise, ticket, success));
        promise.is_none().then(|| Told { value, waited: 0, left: until.ms_since(now) })
    }

    /// The letter answers for the promise's new holds from now on.
    fn defer(&mut self, id: PromiseId, ticket: Ticket, success: Success) {
        let promise = self.promises.pending.get_mut(&id);
        let untold = promise.map(|it| std::mem::take(&mut it.tokens)).unwrap_or_default();
        self.sessions.open.entry(ticket.session).and_modify(|session| session.deferred += 1);
        self.sessions.deferred.insert(id, Letter { ticket, result: Ok(success), untold });
    }

    /// Posts the outcome of a promise, if a session is to hear of it. Says whether one is.
    pub(super) fn post_deferred(&mut self, id: PromiseId, is_kept: bool, now: Time) -> bool {
        let Some(mut letter) = self.sessions.deferred.remove(&id) else { return false };
        self.sessions.open.entry(letter.ticket.session).and_modify(|session| session.deferred -= 1);
        if !is_kept {
            self.leave_untold(std::mem::take(&mut letter.untold));
            letter.result = Err(self.why_unconfirmed());
        }
        self.post(letter, now);
        true
    }

    /// For a wait that has ended with no grant.
    pub(super) fn post_refusal(
        &mut self,
        ticket: Ticket,
        (name, lock): (Name<'_>, Option<LockId>),
        outcome: Outcome,
        now: Time,
    ) {
        let Err(mut refusal) = outcome.result() else { return };
        if outcome == Outcome::TimedOut {
            // As a request that does not wait would be answered.
            let grace = self.grace_ends_at(name).ms_from(now);
            refusal = self.may_promise(0, true, now).err().unwrap_or(match grace {
                0 => self.view(name, lock, now).timeout().unwrap_or(refusal),
                left => Refusal::Grace { left },
            });
        }
        self.post(Letter { ticket, result: Err(refusal), untold: Default::default() }, now);
    }

    fn post(&mut self, letter: Letter, now: Time) {
        let id = letter.ticket.session;
        let Some(session) = self.sessions.open.get_mut(&id) else {
            return self.leave_untold(letter.untold);
        };
        session.latest += 1;
        self.sessions.letters.insert((id, session.latest), letter);
        if session.poll.is_some() {
            self.end_poll(id, now);
        }
    }

    /// A hold has ended, or may no longer be renewed here. Its session is told of a `cause`.
    #[inline]
    pub(super) fn tell_holder(
        &mut self,
        name: Name<'_>,
        token: Token,
        cause: Option<Refusal>,
        now: Time,
    ) {
        if self.sessions.has_holders()
            && let Some(ticket) = self.sessions.unfollow(self.sessions.hold_id(name, token))
            && let Some(cause) = cause
        {
            self.post_loss(ticket, cause, now);
        }
    }

    /// The keys of one request share a letter.
    #[cold]
    fn post_loss(&mut self, ticket: Ticket, cause: Refusal, now: Time) {
        let session = self.sessions.open.get(&ticket.session);
        let latest = session.and_then(|it| self.sessions.letters.get(&(ticket.session, it.latest)));
        if !latest.is_some_and(|it| {
            it.ticket.number == ticket.number && it.result.as_ref().err() == Some(&cause)
        }) {
            self.post(Letter { ticket, result: Err(cause), untold: Default::default() }, now);
        }
    }

    /// The time is worked out now, and there is none for a hold that has been lost since.
    pub(super) fn send_letter(&mut self, session: ClientId, cursor: u64, now: Time) -> Report {
        let letter = self.sessions.letters.get_mut(&(session, cursor)).expect("a letter");
        letter.untold.drain(..).for_each(|token| drop(self.promises.untold.remove(&token)));
        let (ticket, result) = (letter.ticket, letter.result.clone());
        let result = result.map(|Success { value, hold, until }| {
            match now < until && self.sessions.is_followed(hold) && self.may_promise_now(now) {
                true => {
                    Told { value, waited: now.ms_since(ticket.asked_at), left: until.ms_since(now) }
                }
                false => Told { value, ..Told::default() },
            }
        });
        Report { number: ticket.number, result }
    }
}
