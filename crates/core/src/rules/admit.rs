//! Who may have a lock next: leases that have run out, the order of the queue, and room.

use super::transaction::{KeyIndex, Transaction};
use crate::limits::STEPS_PER_TRANSACTION;
use crate::request::Terms;
use crate::schedule::Job;
use crate::state::Blocker;
use crate::state::watchdog::Renewer;
use crate::{Cause, ClientId, Event, Lock, Mode, Name, Outcome, Time, Token, Waiter, WaiterId};

impl Transaction<'_, '_> {
    #[inline(always)]
    pub(super) fn settle_all(&mut self) {
        for key in self.all_keys() {
            self.settle(key);
        }
    }

    /// Brings a key up to date: overrides, leases that have run out, and then the queue.
    #[inline(always)]
    pub(super) fn settle(&mut self, key: KeyIndex) {
        self.announce_override(key);
        if !self.is_settled(key) {
            self.expire_and_serve(key);
        }
    }

    /// Nobody waits, and no lease has run out.
    #[inline(always)]
    pub(super) fn is_settled(&self, key: KeyIndex) -> bool {
        self.engine.queues.len_of(self.name(key)) == 0
            && self.lock(key).is_none_or(|lock| self.now.time < lock.first_end())
    }

    #[inline(never)]
    fn expire_and_serve(&mut self, key: KeyIndex) {
        while self.steps < STEPS_PER_TRANSACTION + self.keys.len() {
            let Some(steps) = self.expire_first(key).or_else(|| self.serve_head(key)) else {
                return self.schedule_queue(key);
            };
            self.steps += steps;
        }
        self.note_queue(key, self.now.time);
    }

    /// Has the timer come back when time alone could let the first waiter in.
    pub(super) fn schedule_queue(&mut self, key: KeyIndex) {
        let opens_at = self.opens_at(self.name(key));
        let first_end = self.lock(key).map_or(Time::NEVER, Lock::first_end);
        self.note_queue(key, if self.now.time < opens_at { opens_at } else { first_end });
    }

    fn note_queue(&mut self, key: KeyIndex, due: Time) {
        let (name, engine) = (self.name(key), &mut *self.engine);
        engine.queues.note_seen(name, self.keys[key].lock, due, &mut engine.schedule);
    }

    /// Announces a name that was freed from outside, before anything else happens to it.
    #[inline(always)]
    pub(super) fn announce_override(&mut self, key: KeyIndex) {
        if self.engine.overrides.is_empty() && self.engine.evictions.is_empty() {
            return;
        }
        if self.engine.take_override(self.name(key), self.now.time) {
            self.announce_if_free(key);
        }
    }

    #[inline(always)]
    pub(super) fn announce_if_free(&mut self, key: KeyIndex) {
        let withheld_until = self.engine.evictions.withheld_until(self.name(key));
        if self.keys[key].lock.is_none() && withheld_until <= self.now.time {
            self.notify(key, Event::Free);
        }
    }

    /// Returns the steps that it took, if any hold had run out.
    fn expire_first(&mut self, key: KeyIndex) -> Option<usize> {
        let lock = self.lock(key).filter(|lock| lock.first_end() <= self.now.time)?;
        let (owner, hold) = lock.holds().next().map(|(owner, hold)| (owner.to_vec(), hold))?;
        self.end(key, &owner, hold, Event::Expired);
        Some(1)
    }

    /// Deals with the first waiter, unless it has to go on waiting. Returns the steps that it took.
    fn serve_head(&mut self, key: KeyIndex) -> Option<usize> {
        let id = self
            .engine
            .queues
            .head(self.name(key))
            .filter(|_| !self.engine.departures.stepping_down)?;
        let steps = Some(self.engine.waiter(id).size());
        if self.engine.end_if_overdue(id, self.now.time, self.effects) {
            return steps;
        }
        let client = self.engine.waiter(id).listener.as_ref()?.client;
        self.is_ready(id, key).then_some(())?;
        let (token, waiter) = self.grant_waiter(id, client);
        let span = waiter.terms.span();
        let promise = match self.engine.is_covered(span, self.now.time) {
            true => None,
            false => self.hold_grant_back((token, &waiter.owner), waiter.names.clone(), span, true),
        };
        match waiter.ticket() {
            Some(ticket) => self.post_grant(ticket, &waiter, token, promise),
            None => self.effects.wake(id, *waiter, Outcome::Granted(token), promise),
        }
        steps
    }

    /// Whether the head of this key's queue can be granted in this transaction. If that takes keys
    /// which are not open, the timer opens them.
    fn is_ready(&mut self, id: WaiterId, key: KeyIndex) -> bool {
        let waiter = self.engine.waiter(id);
        let start = match waiter.blocker {
            _ if waiter.names.len() == 1 => return self.admits(key, &waiter.owner, &waiter.terms),
            Blocker::Key(index) if waiter.names[index].get() == self.name(key) => index,
            Blocker::Key(_) | Blocker::Worker => return false,
            Blocker::Unknown => 0,
        };
        // A key that has let the waiter by stays ready for it, so the search goes on where it
        // stopped. Over the whole wait, it goes round the keys about twice.
        let (mut looks, mut all_are_open) = (0, true);
        let blocking = (start..waiter.names.len()).chain(0..start).find(|&index| {
            let name = waiter.names[index].get();
            let open = self.open_index(name);
            let lock = open.map_or_else(|| self.engine.queued_for(name), |key| self.keys[key].lock);
            let lock = lock.and_then(|id| self.engine.table.get(id));
            looks += 1;
            all_are_open &= open.is_some();
            self.engine.queues.head(name) != Some(id)
                || !self.has_room(name, lock, &waiter.owner, &waiter.terms)
        });
        self.engine.stats.looks += looks;
        match blocking {
            Some(index) => self.engine.queues.set_blocker(id, Blocker::Key(index)),
            None if all_are_open => return true,
            None => {
                self.engine.queues.set_blocker(id, Blocker::Worker);
                self.engine.schedule.add_at_once(Job::ServeWaiter(id));
            }
        }
        false
    }

    /// When the grace is over, and the name is no longer withheld after an eviction.
    #[inline]
    fn opens_at(&self, name: Name<'_>) -> Time {
        let engine = &*self.engine;
        if engine.promises.gate.right_until <= self.now.time {
            return Time::NEVER;
        }
        let opens_at = engine.grace.ends_at().max(engine.evictions.withheld_until(name));
        if engine.peers.has_closures() {
            opens_at.max(engine.peers.closed_until(name))
        } else {
            opens_at
        }
    }

    /// Whether these terms can be granted now, to someone whom nobody waits ahead of.
    #[inline(always)]
    pub(super) fn admits(&self, key: KeyIndex, owner: &[u8], terms: &Terms) -> bool {
        self.has_room(self.name(key), self.lock(key), owner, terms)
    }

    #[inline(always)]
    fn has_room(&self, name: Name<'_>, lock: Option<&Lock>, owner: &[u8], terms: &Terms) -> bool {
        let own = lock.and_then(|lock| lock.get(owner)).filter(|it| it.is_live(self.now.time));
        let fits = match (lock, own) {
            (None, _) => terms.weight <= terms.limit,
            // A resend that had to wait out a grace.
            (Some(lock), Some(own)) => {
                terms.idempotent && lock.mode() == terms.mode && !own.is_revoked()
            }
            (Some(lock), None) => {
                (lock.mode(), terms.mode) == (Mode::Shared, Mode::Shared)
                    && lock.weight().saturating_add(terms.weight) <= terms.limit
                    // The owner's last hold may be there still, for its minimum time.
                    && !lock.has(owner)
            }
        };
        fits && self.opens_at(name) <= self.now.time
    }

    /// The holds come first, so that a panic leaves the waiter in its queues.
    pub(super) fn grant_waiter(&mut self, id: WaiterId, client: ClientId) -> (Token, Box<Waiter>) {
        let waiter = self.engine.waiter(id);
        let (names, owner, terms) = (waiter.names.clone(), waiter.owner.clone(), waiter.terms);
        let token = self.engine.tokens.issue(self.now.date_micros);
        let keys = names.iter().map(|name| name.get().key);
        let renewer = terms.autorenew.then(|| Renewer::new(client, keys, &owner));
        for name in &names {
            let key = self.index_of(name.get().key).expect("a waiter's keys are open");
            self.announce_override(key);
            self.grant(key, token, &owner, &terms, renewer);
        }
        // The caller serves one queue further, and the timer any others.
        let waiter = if names.len() == 1 {
            self.engine.queues.remove(id, &mut self.engine.schedule)
        } else {
            self.engine.remove_waiter(id)
        };
        self.engine.stats.contended_grants += names.len() as u64;
        let (now, waited) = (self.now.time, self.now.time.micros_since(waiter.since));
        self.engine.stats.waits.add(waited);
        self.engine.log_if_slow(waiter.subject(), waited, Cause::GrantedLate, now);
        (token, waiter)
    }
}
