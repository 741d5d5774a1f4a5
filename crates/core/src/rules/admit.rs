//! Who may have a lock next: leases that have run out, the order of the queue, and room.

use super::transaction::{KeyIndex, Transaction};
use crate::limits::STEPS_PER_TRANSACTION;
use crate::request::Terms;
use crate::schedule::Job;
use crate::{ClientId, Event, Mode, Outcome, Time, Token, Waiter, WaiterId};

impl Transaction<'_, '_> {
    #[inline]
    pub(super) fn settle_all(&mut self) {
        self.all_keys().for_each(|key| self.settle(key));
    }

    /// Brings a key up to date: overrides, leases that have run out, and then the queue.
    #[inline]
    pub(super) fn settle(&mut self, key: KeyIndex) {
        self.announce_override(key);
        if !self.is_settled(key) {
            self.expire_and_serve(key);
        }
    }

    /// Nobody waits, and no lease has run out.
    #[inline]
    pub(super) fn is_settled(&self, key: KeyIndex) -> bool {
        self.engine.queues.len_of(self.name(key)) == 0
            && self.lock(key).is_none_or(|lock| self.now.time < lock.first_end())
    }

    #[inline(never)]
    fn expire_and_serve(&mut self, key: KeyIndex) {
        while self.steps < STEPS_PER_TRANSACTION + self.keys.len() {
            if !self.expire_first(key) && !self.serve_head(key) {
                return self.schedule_queue(key);
            }
            self.steps += 1;
        }
        self.engine.serve_no_later_than(self.name(key), self.now.time);
    }

    /// Has the timer come back when time alone could let the first waiter in.
    pub(super) fn schedule_queue(&mut self, key: KeyIndex) {
        if self.engine.queues.is_empty() {
            return;
        }
        let opens_at = self.opens_at(key);
        let due = match self.lock(key) {
            _ if self.now.time < opens_at => opens_at,
            Some(lock) => lock.first_end(),
            None => return,
        };
        self.engine.serve_no_later_than(self.name(key), due);
    }

    /// Announces a name that was freed from outside, before anything else happens to it.
    #[inline]
    pub(super) fn announce_override(&mut self, key: KeyIndex) {
        if self.engine.overrides.is_empty() && self.engine.evictions.is_empty() {
            return;
        }
        if self.engine.take_override(self.name(key), self.now.time) {
            self.announce_if_free(key);
        }
    }

    #[inline]
    pub(super) fn announce_if_free(&mut self, key: KeyIndex) {
        let withheld_until = self.engine.evictions.withheld_until(self.name(key));
        if self.keys[key].lock.is_none() && withheld_until <= self.now.time {
            self.notify(key, Event::Free);
        }
    }

    fn expire_first(&mut self, key: KeyIndex) -> bool {
        let due = self.lock(key).filter(|lock| lock.first_end() <= self.now.time);
        let Some((owner, hold)) = due.and_then(|lock| lock.holds().next()) else { return false };
        let owner = owner.to_vec();
        self.end(key, &owner, hold, Event::Expired);
        true
    }

    /// Deals with the first waiter, unless it has to go on waiting.
    fn serve_head(&mut self, key: KeyIndex) -> bool {
        if self.engine.queues.is_empty() || self.engine.departures.stepping_down {
            return false;
        }
        let Some(id) = self.engine.queues.head(self.name(key)) else { return false };
        if self.engine.end_if_overdue(id, self.now.time, self.effects) {
            return true;
        }
        let is_ready = self.is_ready(id, key);
        if is_ready {
            let client = self.engine.waiter(id).listener.as_ref().map(|listener| listener.client);
            let (token, waiter) = self.grant_waiter(id, client);
            let promise = self.engine.confirms().then(|| {
                self.engine.promise_grant(
                    token,
                    waiter.names.clone(),
                    waiter.owner.clone(),
                    self.now.time,
                )
            });
            self.effects.wake(id, *waiter, Outcome::Granted(token));
            self.effects.wakes.last_mut().expect("it has a listener").promise = promise;
        }
        is_ready
    }

    /// Whether the head of this key's queue can be granted in this transaction. If that takes keys
    /// which are not open, the timer opens them.
    fn is_ready(&mut self, id: WaiterId, key: KeyIndex) -> bool {
        let waiter = self.engine.waiter(id);
        if waiter.listener.is_none() || !self.admits(key, &waiter.terms) {
            return false;
        }
        if waiter.names.len() == 1 {
            return true;
        }
        if !self.engine.is_first_everywhere(id) {
            return false;
        }
        let mut keys = waiter.names.iter().map(|name| self.index_of(name.get().key));
        match keys.find(|key| !key.is_some_and(|key| self.admits(key, &waiter.terms))) {
            None => return true,
            Some(None) => self.engine.schedule.add_at_once(Job::ServeWaiter(id)),
            Some(Some(_)) => {}
        }
        false
    }

    /// When the grace is over, and the name is no longer withheld after an eviction.
    #[inline]
    fn opens_at(&self, key: KeyIndex) -> Time {
        if !self.engine.has_quorum() {
            return Time::NEVER;
        }
        self.engine.grace.ends_at().max(self.engine.evictions.withheld_until(self.name(key)))
    }

    /// Whether these terms can be granted now, to someone whom nobody waits ahead of.
    #[inline]
    pub(super) fn admits(&self, key: KeyIndex, terms: &Terms) -> bool {
        let has_room = match self.lock(key) {
            None => terms.limit > 0,
            Some(lock) => {
                (lock.mode(), terms.mode) == (Mode::Shared, Mode::Shared)
                    && (lock.hold_count() as u64) < terms.limit
            }
        };
        has_room && self.opens_at(key) <= self.now.time
    }

    /// The holds come first, so that a panic leaves the waiter in its queues.
    pub(super) fn grant_waiter(
        &mut self,
        id: WaiterId,
        client: Option<ClientId>,
    ) -> (Token, Box<Waiter>) {
        let waiter = self.engine.waiter(id);
        let (names, owner, terms) = (waiter.names.clone(), waiter.owner.clone(), waiter.terms);
        let token = self.engine.tokens.issue(self.now.wall_micros);
        for name in &names {
            let key = self.index_of(name.get().key).expect("a waiter's keys are open");
            self.announce_override(key);
            self.grant(key, token, &owner, &terms, client);
        }
        // The caller serves one queue further, and the timer any others.
        let waiter = if names.len() == 1 {
            self.engine.queues.remove(id, &mut self.engine.schedule)
        } else {
            self.engine.remove_waiter(id)
        };
        self.engine.stats.contended_grants += names.len() as u64;
        self.engine.stats.wait_micros += u128::from(self.now.time.micros_since(waiter.since));
        (token, waiter)
    }
}
