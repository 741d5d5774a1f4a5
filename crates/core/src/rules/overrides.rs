//! What the server's own commands do to locks. It is reported from places where writing is not
//! safe, so these only take notes, and leave the rest to the timer.

use crate::limits::STEPS_PER_TRANSACTION;
use crate::schedule::Job;
use crate::{Cause, Engine, LockId, Millis, Name, OwnedName, Refusal, Time, Token};

/// A scan for moved locks rests this many times as long as it worked, so it takes 3% of a core.
const SCAN_REST_FACTOR: u64 = 32;
const SHORTEST_SCAN_REST: Millis = 5;
/// So many take about a millisecond. Eviction goes on until it sees the memory come back.
const HOLDS_FREED_AT_ONCE: usize = 4_096;

impl Engine {
    /// The key `name` lost its lock: to `DEL`, `RENAME`, eviction or the like. If the lock is not
    /// [freed](Self::freed) next, it lives on under another name.
    pub fn unlinked(&mut self, id: LockId, name: Name<'_>, on_primary: bool, now: Time) {
        self.tell_holders(id, now);
        let Some(lock) = self.table.get(id) else { return };
        self.moved.mark_missing(id, &mut self.schedule);
        if on_primary {
            self.overrides.add(name, lock, self.queues.places_for(name), &mut self.schedule);
            self.serve_no_later_than(name, Time::AT_ONCE);
            self.tell_successors();
        } else if self.heir.predecessor.is_some() {
            // The stream shows an eviction as DEL. The next heartbeat says which it was.
            self.evictions.add(name, lock.last_end(), &mut self.schedule);
        }
    }

    /// The server has dropped the value.
    pub fn freed(&mut self, id: LockId, now: Time) {
        // A RESTORE that fails leaves the lock that it was to replace, which may have its tokens.
        let is_copy = self.moved.mark_dated(id, &mut self.schedule);
        // A slot that moves away may go with no word of its keys.
        if self.journal.marked.remove(&id) && !self.moved.is_missing(id) {
            self.end_in_journal(id);
        }
        match self.remove_lock(id) {
            Some(lock) if lock.hold_count() > HOLDS_FREED_AT_ONCE => {
                self.ruins.push((lock, is_copy));
                self.schedule.add_at_once(Job::Dismantle);
            }
            Some(lock) if !is_copy => lock
                .holds_in_any_order()
                .for_each(|it| self.forget_hold(lock.name(), it.token, now)),
            _ => {}
        }
    }

    fn end_in_journal(&mut self, id: LockId) {
        if let Some(lock) = self.table.get(id).filter(|_| self.journal.has_entries) {
            lock.holds().for_each(|(owner, hold)| self.journal.end(lock.name(), owner, hold.token));
            self.schedule_disk();
        }
    }

    fn forget_hold(&mut self, name: Name<'_>, token: Token, now: Time) {
        self.watchdog.stop_hold(name, token, &mut self.schedule);
        self.lose_hold(name, token, now);
    }

    fn lose_hold(&mut self, name: Name<'_>, token: Token, now: Time) {
        // Its client may be told of it on another node, and it may come back.
        self.promises.untold.remove(&token);
        // In a cluster, a migration looks like DEL.
        let cause = if self.peers.is_cluster { Refusal::KeyLeft } else { Refusal::NotHeldDeleted };
        self.tell_holder(name, token, Some(cause), now);
    }

    /// The lock has lost its name. The holders of a crowded one are told when it is dismantled.
    fn tell_holders(&mut self, id: LockId, now: Time) {
        let lock = self.table.get(id).filter(|lock| lock.hold_count() <= HOLDS_FREED_AT_ONCE);
        if let Some(lock) = lock.filter(|_| self.sessions.has_holders()) {
            let name = OwnedName::from(lock.name());
            for token in Vec::from_iter(lock.holds_in_any_order().map(|hold| hold.token)) {
                self.lose_hold(name.get(), token, now);
            }
        }
    }

    /// Takes some holds off a freed lock that had too many to drop at once.
    pub(super) fn dismantle(&mut self, now: Time) {
        let Some((mut lock, is_copy)) = self.ruins.pop() else { return };
        let holds = lock.holds().take(STEPS_PER_TRANSACTION);
        for (owner, token) in Vec::from_iter(holds.map(|it| (it.0.to_vec(), it.1.token))) {
            lock.remove(&owner);
            if !is_copy {
                self.forget_hold(lock.name(), token, now);
            }
        }
        self.ruins.extend((lock.hold_count() > 0).then_some((lock, is_copy)));
        self.schedule.add(now, Job::Dismantle);
    }

    /// Any key was evicted. If it was a lock, its holders still believe in their leases.
    pub fn evicted(&mut self, name: Name<'_>, now: Time) {
        if let Some(lock) = self.overrides.take_latest(name) {
            self.stats.overrides += 1;
            let cause = Cause::Evicted { holders: lock.holders };
            self.log.add(lock.subject(name), now.ms_since(lock.granted_at), cause, now);
            let is_first = self.evictions.is_empty();
            self.evictions.add(name, lock.leases_end, &mut self.schedule);
            if is_first && self.has_synced_aof {
                // The AOF no longer has every hold.
                self.save_state();
            }
        }
    }

    /// Gives the waiters a quarter of the server's memory, and the notes on evicted locks as much.
    /// 0 is no limit.
    pub fn set_max_memory(&mut self, bytes: usize) {
        const LEAST: usize = 256 << 10;
        self.memory_share = if bytes == 0 { usize::MAX } else { (bytes / 4).max(LEAST) };
    }

    /// Clears what is due of the notes on `name`, and says whether there was any.
    #[cold]
    pub(super) fn take_override(&mut self, name: Name<'_>, now: Time) -> bool {
        let overridden = self.overrides.take(name);
        if let Some(lock) = &overridden {
            self.stats.overrides += 1;
            if self.journal.has_entries && self.moved.any_missing() {
                // A renamed lock is in the journal again only when it is found.
                self.save_state();
            }
            self.journal.delete(name);
            self.schedule_disk();
            let cause = Cause::Removed { holders: lock.holders };
            self.log.add(lock.subject(name), now.ms_since(lock.granted_at), cause, now);
            lock.places.iter().for_each(|it| self.end_places(it.clone(), now));
        }
        let eviction_is_over = self.evictions.take_ended(name, now, &mut self.schedule);
        if eviction_is_over {
            self.tell_successors();
        }
        overridden.is_some() || eviction_is_over
    }

    /// One database or all were emptied.
    pub fn flushed(&mut self, db: Option<u32>, now: Time) {
        self.end_places(self.queues.places_in(db), now);
        self.evictions.clear(db, &mut self.schedule);
        self.serve_all();
        self.tell_successors();
    }

    /// Looks at every queue, as after `SWAPDB` or a slot's move, when keys come and go unreported.
    pub fn serve_all(&mut self) {
        if !self.queues.is_empty() {
            (self.queues.cursor, self.queues.epoch) = (None, self.queues.epoch + 1);
            self.schedule.add_at_once(Job::ServeAll);
        }
    }

    /// The key `name` holds this lock.
    #[inline(always)]
    pub fn seen_at(&mut self, id: LockId, name: Name<'_>, now: Time) {
        let was_missing = self.moved.mark_found(id, &mut self.schedule);
        if was_missing || self.table.get(id).is_some_and(|lock| lock.name() != name) {
            self.found_at(id, name, now);
        }
    }

    #[cold]
    fn found_at(&mut self, id: LockId, name: Name<'_>, now: Time) {
        if self.table.get(id).is_some_and(|lock| lock.name() != name) {
            self.tell_holders(id, now);
        }
        if self.journal.marked.remove(&id) {
            self.end_in_journal(id);
            self.moved.mark_undated(id, &mut self.schedule);
        }
        self.table.rename(id, name, &mut self.schedule);
        self.serve_no_later_than(name, Time::AT_ONCE);
    }

    /// The server has tried a moved lock's last name in each database.
    pub fn located(&mut self, id: LockId, now: Time) {
        if self.moved.is_missing(id) && !self.moved.is_scanning() {
            self.moved.scan_at(now, &mut self.schedule);
        }
    }

    pub fn has_missing_locks(&self) -> bool {
        self.moved.any_missing()
    }

    /// The server has scanned for moved locks from `start` until `now`.
    pub fn scanned(&mut self, start: Time, now: Time) {
        let rest = (now.micros_since(start) * SCAN_REST_FACTOR).max(SHORTEST_SCAN_REST * 1_000);
        let due = if self.moved.any_missing() { now.plus_micros(rest) } else { Time::NEVER };
        self.moved.scan_at(due, &mut self.schedule);
    }
}
