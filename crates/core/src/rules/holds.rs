//! The life of a hold: its grant, its renewals, its depth and its end.

use super::transaction::{KeyIndex, Transaction};
use crate::ids::HoldId;
use crate::incident::Subject;
use crate::limits::MAX_DEPTH;
use crate::request::{Caller, Claim, Reenter, Renew, Terms, forbid};
use crate::state::promises::{Sequel, Then};
use crate::state::watchdog::Renewer;
use crate::{Cause, Change, ClientId, Event, Hold, Millis, Mode, PromiseId, Refusal, Time, Token};
use smallvec::SmallVec;

impl Transaction<'_, '_> {
    #[inline(always)]
    pub(super) fn grant(
        &mut self,
        key: KeyIndex,
        token: Token,
        owner: &[u8],
        terms: &Terms,
        renewer: Option<Renewer>,
    ) {
        let now = self.now.time;
        let Terms { cap, weight, minimum, .. } = *terms;
        let mut hold = Hold { cap, weight, minimum, ..Hold::new(token, terms.lease, now) };
        let has_lock = self.keys[key].lock.is_some();
        if has_lock {
            hold = self.continue_from_earlier(key, owner, hold);
        }
        if let Some(renewer) = renewer {
            hold = self.watch(key, owner, hold, renewer);
        }
        self.commit(key, Change::Put { mode: terms.mode, owner, hold });
        if renewer.is_some() || (has_lock && self.engine.promises.continued == token) {
            self.keep(key, owner);
        }
        self.notify(key, Event::Acquired);
        self.engine.stats.grants += 1;
    }

    /// A resend that gets a new token takes nothing from what its owner was told before.
    #[inline(never)]
    fn continue_from_earlier(&mut self, key: KeyIndex, owner: &[u8], new: Hold) -> Hold {
        let Some(old) = self.lock(key).and_then(|lock| lock.get(owner)) else { return new };
        self.engine.promises.continued = new.token;
        self.engine.watchdog.stop_hold(self.name(key), old.token, &mut self.engine.schedule);
        self.engine.tell_holder(self.name(key), old.token, None, self.now.time);
        let minimum = new.minimum.max(old.minimum_ends_at().ms_from(self.now.time));
        let cap = new.cap.map(|cap| cap.max(old.ends_at.ms_from(self.now.time)));
        Hold { depth: old.depth, ends_at: new.ends_at.max(old.ends_at), minimum, cap, ..new }
    }

    /// For a request that has all the keys of this transaction.
    pub(super) fn renewer(&self, client: ClientId, owner: &[u8]) -> Renewer {
        Renewer::new(client, self.keys.iter().map(|open| open.key), owner)
    }

    /// Starts the watchdog, and returns the hold with the lease that the watchdog needs.
    pub(super) fn watch(
        &mut self,
        key: KeyIndex,
        owner: &[u8],
        hold: Hold,
        renewer: Renewer,
    ) -> Hold {
        let (name, engine) = (self.name(key), &mut *self.engine);
        let hold = hold.lasting(renewer.lease_for(&hold), self.now.time);
        engine.watchdog.start(name, owner, &hold, renewer, &mut engine.schedule);
        hold
    }

    /// Changes a hold that exists. It replicates even if nothing differs, since only then does
    /// the client's next `WAIT` cover the hold.
    pub(super) fn update(&mut self, key: KeyIndex, owner: &[u8], hold: Hold) {
        let mode = self.lock(key).expect("a hold has a lock").mode();
        self.commit(key, Change::Put { mode, owner, hold });
        let (name, engine) = (self.name(key), &mut *self.engine);
        engine.watchdog.follow(name, &hold, &mut engine.schedule);
    }

    /// Ends a hold, by release or expiry, or gives up the room of one that has had its minimum time.
    pub(super) fn end(&mut self, key: KeyIndex, owner: &[u8], hold: Hold, cause: Event) {
        let mode = self.lock(key).expect("a hold has a lock").mode();
        let remainder = hold.remainder(self.now.time).filter(|_| hold.depth > 0);
        self.commit(
            key,
            remainder.map_or(Change::End { owner }, |hold| Change::Put { mode, owner, hold }),
        );
        match hold.depth {
            0 => self.announce_if_free(key),
            _ => self.note_end(key, owner, hold, cause),
        }
    }

    #[inline(always)]
    pub(super) fn note_end(&mut self, key: KeyIndex, owner: &[u8], hold: Hold, event: Event) {
        let (name, now, engine) = (self.name(key), self.now.time, &mut *self.engine);
        let micros = hold.ends_at.min(now).micros_since(hold.granted_at);
        let subject = Subject { name, owner, token: Some(hold.token) };
        engine.stats.holds.add(micros);
        if event == Event::Released {
            engine.stats.releases += 1;
            engine.log_if_slow(subject, micros, Cause::ReleasedLate, now);
        } else {
            engine.stats.expiries += 1;
            engine.log.add(subject, micros / 1_000, why_it_expired(&hold, now), now);
        }
        engine.watchdog.stop_hold(name, hold.token, &mut engine.schedule);
        if engine.sessions.has_holders() {
            let cause = (event == Event::Expired).then_some(Refusal::NotHeldExpired);
            engine.tell_holder(name, hold.token, cause, now);
        }
        self.notify(key, event);
        self.announce_if_free(key);
    }

    /// Gives the claimed hold on every key a new lease, or none of them. Returns the least time left.
    pub(super) fn prolong(
        &mut self,
        claim: Claim<'_>,
        lease: Millis,
        autorenew: bool,
        caller: Caller,
    ) -> Result<Millis, Refusal> {
        let mut tokens = SmallVec::<[Token; 1]>::new();
        for key in self.all_keys() {
            let hold = self.view(key).renewable(claim)?;
            let lacks_cap = autorenew && hold.cap.is_none();
            forbid(lacks_cap, "AUTORENEW needs a hold that was acquired with MAXHOLD")?;
            self.engine.may_vouch_for(self.name(key), &hold, self.now.time)?;
            tokens.push(hold.token);
        }
        let renewer = autorenew.then(|| self.renewer(caller.client, claim.owner));
        let mut least_left = Millis::MAX;
        for key in self.all_keys() {
            let old = self.view(key).hold(claim)?;
            let mut hold = old.extended(lease, self.now.time);
            if let Some(renewer) = renewer {
                hold = self.watch(key, claim.owner, hold, renewer);
            }
            self.update(key, claim.owner, hold);
            self.keep_if_longer(key, claim.owner, &old, &hold);
            least_left = least_left.min(hold.ms_left(self.now.time));
        }
        Ok(self.promise_time(least_left, tokens, caller))
    }

    fn keep_if_longer(&mut self, key: KeyIndex, owner: &[u8], old: &Hold, new: &Hold) {
        let now = self.now.time;
        if old.frees_at() < new.frees_at() && !self.engine.is_covered(new.ends_at.ms_from(now), now)
        {
            self.keep(key, owner);
        }
    }

    /// Holds this command's reply back if it must wait. Returns the time that it may tell.
    fn promise_time(
        &mut self,
        left: Millis,
        tokens: impl IntoIterator<Item = Token>,
        caller: Caller,
    ) -> Millis {
        let (engine, now) = (&mut *self.engine, self.now.time);
        let (left, needs) = match engine.is_covered(left, now) {
            true => (left, Default::default()),
            false => engine.needs_to_tell(left, caller.can_wait, now),
        };
        self.effects.promise = engine.promise(needs, tokens, None, now);
        left
    }

    /// Returns the time left.
    pub fn renew(&mut self, request: &Renew<'_>, caller: Caller) -> Result<Millis, Refusal> {
        self.engine.may_promise(request.lease, caller.can_wait, self.now.time)?;
        self.restore();
        for key in self.all_keys() {
            if self.view(key).renewable(request.claim)?.capped_at().ms_since(self.now.time) == 0 {
                // To reply 1 would promise more than there is.
                return Err(Refusal::NotHeldCapped);
            }
        }
        self.prolong(request.claim, request.lease, request.autorenew, caller)
    }

    /// The watchdog's renewal.
    pub(super) fn autorenew(&mut self, id: HoldId) {
        let Some(watch) = self.engine.watchdog.get(id) else { return };
        let (owner, renewer) = (watch.owner.clone(), watch.renewer);
        let is_open = !self.engine.departures.closed_clients.contains(&renewer.client);
        let hold = self.view(0).hold(Claim { owner: &owner, token: Some(id.0) });
        match hold.ok().filter(|hold| is_open && hold.ends_at < hold.capped_at()) {
            Some(hold) => {
                self.update(0, &owner, hold.lasting(renewer.lease_for(&hold), self.now.time));
                self.keep(0, &owner);
            }
            None => self.engine.watchdog.stop(id, &mut self.engine.schedule),
        }
    }

    /// Ends a new hold on each key, unless somebody has been or may yet be told of it.
    pub(super) fn take_back(&mut self, token: Token) {
        let Some(untold) = self.engine.take_untold(token) else { return };
        for key in self.all_keys() {
            if let Ok(hold) =
                self.view(key).hold(Claim { owner: &untold.owner, token: Some(token) })
            {
                self.end(key, &untold.owner, Hold { minimum: 0, ..hold }, Event::Expired);
            }
        }
    }

    /// Returns the new depth.
    pub fn reenter(&mut self, request: &Reenter<'_>, caller: Caller) -> Result<u32, Refusal> {
        self.engine.may_promise(request.lease.unwrap_or(0), caller.can_wait, self.now.time)?;
        self.restore();
        let hold = self.view(0).renewable(request.claim)?;
        let lease = request.lease.unwrap_or(hold.lease);
        self.engine.may_promise(lease, caller.can_wait, self.now.time)?;
        self.engine.may_vouch_for(self.name(0), &hold, self.now.time)?;
        let depth = step(hold.depth, hold.depth + 1, request.depth)?;
        if depth > MAX_DEPTH {
            return Err(Refusal::TooDeep);
        }
        // A resend extends the lease too, since its sender counts from when it sent it.
        let (old, hold) = (hold, hold.extended(lease, self.now.time));
        self.update(0, request.claim.owner, Hold { depth, ..hold });
        self.keep_if_longer(0, request.claim.owner, &old, &hold);
        self.promise_time(hold.ms_left(self.now.time), [hold.token], caller);
        // With DEPTH, a resend settles it, and may be waiting for the replicas too.
        if request.depth.is_none() {
            self.add_sequel(request.claim.owner, hold.token, Then::Leave { depth });
        }
        Ok(depth)
    }

    /// Makes an exclusive hold shared. Returns the time left.
    pub fn downgrade(&mut self, claim: Claim<'_>, caller: Caller) -> Result<Millis, Refusal> {
        self.engine.may_promise(0, caller.can_wait, self.now.time)?;
        self.restore();
        let hold = self.view(0).renewable(claim)?;
        self.engine.may_vouch_for(self.name(0), &hold, self.now.time)?;
        let left = self.promise_time(hold.ms_left(self.now.time), [hold.token], caller);
        if self.effects.promise.is_some() && caller.can_wait {
            // If the replicas do not confirm the time, the caller must still be the only holder.
            self.update(0, claim.owner, hold);
            self.add_sequel(claim.owner, hold.token, Then::Downgrade);
        } else {
            self.commit(0, Change::Put { mode: Mode::Shared, owner: claim.owner, hold });
            self.settle(0);
        }
        Ok(left)
    }

    /// For the promise of this command, if it has made one.
    fn add_sequel(&mut self, owner: &[u8], token: Token, then: Then) {
        if let Some(id) = self.effects.promise {
            let sequel = Sequel { names: self.names(), owner: owner.into(), token, then };
            self.engine.promises.sequels.insert(id, sequel);
        }
    }

    pub(super) fn run_sequel(&mut self, id: PromiseId) {
        let Some(Sequel { owner, token, then, .. }) = self.engine.finish_sequel(id, true) else {
            return;
        };
        let owner = &*owner;
        for key in self.all_keys() {
            match (then, self.view(key).hold(Claim { owner, token: Some(token) })) {
                (Then::Downgrade, Ok(hold)) => {
                    self.commit(key, Change::Put { mode: Mode::Shared, owner, hold })
                }
                (Then::Rewrite, Ok(hold)) => self.update(key, owner, hold),
                (Then::Leave { depth }, Ok(hold)) if hold.depth == depth => {
                    self.update(key, owner, Hold { depth: depth - 1, ..hold })
                }
                _ => {}
            }
        }
    }
}

fn why_it_expired(hold: &Hold, now: Time) -> Cause {
    if now < hold.ends_at {
        Cause::Unconfirmed
    } else if hold.is_revoked() {
        Cause::RevokedLeaseRanOut
    } else if hold.capped_at() <= hold.ends_at {
        Cause::CapReached
    } else {
        Cause::LeaseRanOut { lease: hold.lease }
    }
}

/// The depth after a command that leads from `actual` to `next`, and may be a resend.
pub(super) fn step(actual: u32, next: u32, expected: Option<u32>) -> Result<u32, Refusal> {
    match expected.unwrap_or(next) {
        depth if depth == next || depth == actual => Ok(depth),
        _ => Err(Refusal::WrongDepth { actual }),
    }
}
