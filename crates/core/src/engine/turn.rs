//! One visit to one key, and the steps that commands and the timer share.

use super::{Engine, View};
use crate::limits::STEPS_PER_TURN;
use crate::request::Terms;
use crate::{
    ClientId, Event, Hold, Journal, Lock, LockId, Mode, Name, Now, Outcome, Ticket, Token, Waiter,
};

pub struct Turn<'a> {
    pub(super) engine: &'a mut Engine,
    pub(super) name: Name<'a>,
    pub(super) id: Option<LockId>,
    pub(super) now: Now,
    pub(super) journal: &'a mut Journal,
}

impl Engine {
    /// Starts work on the key `name`, which holds the lock `id` or nothing.
    #[inline]
    pub fn turn<'a>(
        &'a mut self,
        name: Name<'a>,
        id: Option<LockId>,
        now: Now,
        journal: &'a mut Journal,
    ) -> Turn<'a> {
        if let Some(id) = id {
            self.seen_at(id, name);
        }
        Turn { engine: self, name, id, now, journal }
    }
}

impl Turn<'_> {
    pub(super) fn view(&self) -> View<'_> {
        self.engine.view(self.name, self.id, self.now.time)
    }

    pub(super) fn lock(&self) -> Option<&Lock> {
        self.engine.table.get(self.id?)
    }

    /// Brings the key up to date: overrides, leases that have run out, and then the queue.
    #[inline]
    pub(super) fn settle(&mut self) {
        self.note_override();
        if self.id.is_some() || !self.engine.queues.is_empty() {
            self.expire_and_serve();
        }
    }

    #[inline(never)]
    fn expire_and_serve(&mut self) {
        let mut steps = 0..STEPS_PER_TURN;
        while self.expire_first() || self.serve_head() {
            if steps.next().is_none() {
                return self.engine.look_soon(self.name);
            }
        }
    }

    /// Announces a name that was freed from outside, before anything else happens to it.
    #[inline]
    pub(super) fn note_override(&mut self) {
        if self.engine.overridden.is_empty() && self.engine.withheld.is_empty() {
            return;
        }
        if self.engine.take_override(self.name, self.now.time) && self.id.is_none() {
            self.announce_free();
        }
    }

    fn announce_free(&mut self) {
        if self.engine.withheld.get(self.name).is_none() {
            self.journal.events.push(Event::Free);
        }
    }

    fn expire_first(&mut self) -> bool {
        let due = self.lock().filter(|lock| lock.first_end() <= self.now.time);
        let Some((owner, hold)) = due.and_then(|lock| lock.holds().next()) else { return false };
        let owner = owner.to_vec();
        self.expire(&owner, hold);
        true
    }

    pub(super) fn expire(&mut self, owner: &[u8], hold: Hold) {
        self.engine.stats.expiries += 1;
        self.journal.replicate_end(owner);
        self.end(owner, hold, Event::Expired);
    }

    /// Deals with the first waiter, unless it has to go on waiting.
    fn serve_head(&mut self) -> bool {
        if self.engine.queues.is_empty() || self.engine.stepping_down {
            return false;
        }
        let Some((ticket, waiter)) = self.engine.queues.head(self.name) else { return false };
        if self.engine.closed_clients.contains(&waiter.client) {
            self.engine.queues.remove(ticket);
        } else if waiter.deadline <= self.now.time {
            self.engine.time_out(ticket, self.journal);
        } else if self.fits(&waiter.terms) {
            let (waiter, token) = self.grant_place(ticket);
            self.journal.wakes.push((waiter, Outcome::Granted(token)));
        } else {
            return false;
        }
        true
    }

    /// Whether these terms can be granted now, to someone whose turn it is.
    pub(super) fn fits(&self, terms: &Terms) -> bool {
        let has_room = match self.lock() {
            None => terms.limit > 0,
            Some(lock) => {
                (lock.mode(), terms.mode) == (Mode::Shared, Mode::Shared)
                    && (lock.hold_count() as u64) < terms.limit
            }
        };
        has_room
            && self.engine.grace.ends_at() <= self.now.time
            && self.engine.withheld.get(self.name).is_none()
    }

    pub(super) fn grant_place(&mut self, ticket: Ticket) -> (Box<Waiter>, Token) {
        let waiter = self.engine.queues.remove(ticket);
        self.engine.stats.contended_grants += 1;
        self.engine.stats.wait_micros += u128::from(self.now.time.micros_since(waiter.since));
        let token = self.grant(&waiter.owner, &waiter.terms, waiter.client);
        (waiter, token)
    }

    pub(super) fn grant(&mut self, owner: &[u8], terms: &Terms, client: ClientId) -> Token {
        let (now, token) = (self.now.time, self.engine.tokens.issue(self.now.wall_micros));
        let hold = Hold {
            token,
            depth: 1,
            lease: terms.lease,
            cap: terms.cap,
            granted_at: now,
            ends_at: now.plus_ms(terms.lease),
        };
        self.store(terms.mode, owner, hold);
        self.journal.replicate_hold(terms.mode, owner, hold, self.now);
        self.journal.events.push(Event::Acquired);
        self.engine.stats.grants += 1;
        if terms.autorenew {
            self.engine.watchdog.start(self.name, owner, &hold, client);
        }
        token
    }

    /// Changes a hold that exists. It replicates even if nothing differs, since only then does
    /// the client's next `WAIT` cover the hold.
    pub(super) fn update(&mut self, owner: &[u8], hold: Hold) {
        let mode = self.lock().expect("a hold has a lock").mode();
        self.store(mode, owner, hold);
        self.journal.replicate_hold(mode, owner, hold, self.now);
        self.engine.watchdog.follow(self.name, &hold);
    }

    /// Ends a hold, by release or expiry. The caller replicates it.
    pub(super) fn end(&mut self, owner: &[u8], hold: Hold, cause: Event) {
        let held_until = hold.ends_at.min(self.now.time);
        self.engine.stats.hold_micros += u128::from(held_until.micros_since(hold.granted_at));
        self.engine.watchdog.stop_hold(self.name, hold.token);
        self.erase(owner);
        self.journal.events.push(cause);
        if self.id.is_none() {
            self.announce_free();
        }
    }

    pub(super) fn store(&mut self, mode: Mode, owner: &[u8], hold: Hold) {
        self.journal.modified = true;
        match self.id {
            Some(id) => self.engine.table.put_hold(id, owner, hold),
            None => {
                self.id = Some(self.engine.table.insert(Lock::new(self.name, mode, owner, hold)));
                self.journal.created = self.id;
            }
        }
    }

    /// Removes a hold that exists.
    pub(super) fn erase(&mut self, owner: &[u8]) {
        self.journal.modified = true;
        if self.id.is_some_and(|id| !self.engine.table.remove_hold(id, owner)) {
            self.note_lock_gone();
        }
    }

    /// The key goes even on a hand-over, so that a TTL from `EXPIRE` does not pass to the next holder.
    pub(super) fn note_lock_gone(&mut self) {
        self.id = None;
        self.journal.deleted |= self.journal.created.take().is_none();
    }
}
