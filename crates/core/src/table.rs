//! Every lock on the server, and which of them runs out next.
//!
//! Locks sit in pages of 64. The deadline index has one entry for each page: a time before which
//! none of its leases ends. A release or a renewal leaves that entry alone, and a grant seldom
//! moves it, so the index costs a lock no memory and a command almost no time.

use crate::{Hold, Lock, Millis, Name, Time};
use std::collections::BTreeSet;

const PAGE_SLOTS: usize = u64::BITS as usize;

/// How soon work is tried again that was handed out and could not be done.
pub const RETRY: Millis = 100;

/// What a key stores in place of a pointer. It is reused once its lock is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LockId(pub usize);

impl LockId {
    fn split(self) -> (usize, usize) {
        (self.0 / PAGE_SLOTS, self.0 % PAGE_SLOTS)
    }
}

struct Page {
    slots: Option<Box<[Option<Lock>; PAGE_SLOTS]>>,
    /// A bit for each slot in use.
    used: u64,
    quiet_until: Time,
}

#[derive(Default)]
pub struct Table {
    pages: Vec<Page>,
    pages_with_room: BTreeSet<usize>,
    pages_by_time: BTreeSet<(Time, usize)>,
    /// What the last look at a page found to have run out.
    due: Vec<LockId>,
    hold_count: usize,
}

impl Table {
    pub fn hold_count(&self) -> usize {
        self.hold_count
    }

    pub fn get(&self, id: LockId) -> Option<&Lock> {
        let (page, slot) = id.split();
        self.pages.get(page)?.slots.as_ref()?[slot].as_ref()
    }

    fn slot(&mut self, id: LockId) -> Option<&mut Option<Lock>> {
        let (page, slot) = id.split();
        Some(&mut self.pages.get_mut(page)?.slots.as_mut()?[slot])
    }

    fn lock_mut(&mut self, id: LockId) -> &mut Lock {
        self.slot(id).and_then(Option::as_mut).expect("a key refers to a lock that is gone")
    }

    /// Fills the lowest pages first, so that the high ones can empty.
    pub fn insert(&mut self, lock: Lock) -> LockId {
        let index = self.pages_with_room.first().copied().unwrap_or_else(|| {
            self.pages_with_room.insert(self.pages.len());
            self.pages.push(Page { slots: None, used: 0, quiet_until: Time::NEVER });
            self.pages.len() - 1
        });
        let page = &mut self.pages[index];
        let slot = page.used.trailing_ones() as usize;
        page.used |= 1 << slot;
        if page.used == u64::MAX {
            self.pages_with_room.remove(&index);
        }
        self.hold_count += lock.hold_count();
        let first_end = lock.first_end();
        page.slots.get_or_insert_with(|| Box::new([const { None }; PAGE_SLOTS]))[slot] = Some(lock);
        self.look_no_later_than(index, first_end);
        LockId(index * PAGE_SLOTS + slot)
    }

    pub fn remove(&mut self, id: LockId) -> Option<Lock> {
        let lock = self.slot(id)?.take()?;
        self.hold_count -= lock.hold_count();
        let (index, slot) = id.split();
        let page = &mut self.pages[index];
        if page.used == u64::MAX {
            self.pages_with_room.insert(index);
        }
        page.used &= !(1 << slot);
        // The first page stays, or a server with one lock would make and drop it at every turn.
        if page.used == 0 && index > 0 {
            self.drop_page(index);
        }
        Some(lock)
    }

    fn drop_page(&mut self, index: usize) {
        self.pages[index].slots = None;
        self.set_quiet_until(index, Time::NEVER);
        while self.pages.pop_if(|page| page.slots.is_none()).is_some() {
            self.pages_with_room.remove(&self.pages.len());
        }
        if self.pages.len() < self.pages.capacity() / 4 {
            self.pages.shrink_to(self.pages.len() * 2);
        }
    }

    pub fn put_hold(&mut self, id: LockId, owner: &[u8], hold: Hold) {
        let lock = self.lock_mut(id);
        let before = lock.hold_count();
        lock.put(owner, hold);
        self.hold_count += lock.hold_count() - before;
        self.look_no_later_than(id.split().0, hold.ends_at);
    }

    /// Removes a hold that the lock has, and with the last one the lock. Says if the lock is left.
    pub fn remove_hold(&mut self, id: LockId, owner: &[u8]) -> bool {
        let lock = self.lock_mut(id);
        if lock.hold_count() == 1 {
            self.remove(id);
            return false;
        }
        lock.remove(owner);
        let first_end = lock.first_end();
        self.hold_count -= 1;
        self.look_no_later_than(id.split().0, first_end);
        true
    }

    /// Records where the lock was just seen.
    pub fn place(&mut self, id: LockId, name: Name<'_>) {
        let lock = self.lock_mut(id);
        if lock.name() != name {
            lock.rename(name);
            let first_end = lock.first_end();
            self.look_no_later_than(id.split().0, first_end);
        }
    }

    /// No lease ends before this.
    pub fn next_due(&self) -> Time {
        if self.due.is_empty() {
            self.pages_by_time.first().map_or(Time::NEVER, |entry| entry.0)
        } else {
            Time::AT_ONCE
        }
    }

    /// A lock with a hold that has run out. It comes up again until that hold is removed.
    /// Looks at one page at most, so `None` is no proof: ask [`Self::next_due`].
    pub fn pop_due(&mut self, now: Time) -> Option<LockId> {
        if self.due.is_empty() {
            let &(_, index) = self.pages_by_time.first().filter(|entry| entry.0 <= now)?;
            self.look_at_page(index, now);
        }
        let id = self.due.pop()?;
        self.get(id).filter(|lock| lock.first_end() <= now).map(|_| id)
    }

    fn look_at_page(&mut self, index: usize, now: Time) {
        let mut quiet_until = Time::NEVER;
        let slots = self.pages[index].slots.iter().flat_map(|slots| slots.iter().enumerate().rev());
        for (slot, end) in slots.filter_map(|(slot, lock)| Some((slot, lock.as_ref()?.first_end())))
        {
            if end <= now {
                self.due.push(LockId(index * PAGE_SLOTS + slot));
            }
            quiet_until = quiet_until.min(if end <= now { now.plus_ms(RETRY) } else { end });
        }
        self.set_quiet_until(index, quiet_until);
    }

    fn look_no_later_than(&mut self, index: usize, time: Time) {
        if time < self.pages[index].quiet_until {
            self.set_quiet_until(index, time);
        }
    }

    fn set_quiet_until(&mut self, index: usize, time: Time) {
        let old = std::mem::replace(&mut self.pages[index].quiet_until, time);
        self.pages_by_time.remove(&(old, index));
        if time != Time::NEVER {
            self.pages_by_time.insert((time, index));
        }
    }
}
