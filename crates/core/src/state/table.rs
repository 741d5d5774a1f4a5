//! Every lock on the server.
//!
//! Locks sit in pages. The schedule has one entry for each page: a time before which none of its
//! leases ends. A release or a renewal leaves that entry alone, and a grant seldom moves it, so a
//! deadline costs a lock no memory and a command almost no time.

use super::lock::Lock;
use crate::schedule::{Job, RETRY, Schedule};
use crate::{Hold, LockId, Millis, Mode, Name, Time};
use std::collections::BTreeSet;

type Slots = u128;
const PAGE_SLOTS: usize = Slots::BITS as usize;

/// The longest that a lease which could not be ended waits for its next attempt.
const LONGEST_RETRY: Millis = 10_000;

fn split(LockId(id): LockId) -> (usize, usize) {
    (id / PAGE_SLOTS, id % PAGE_SLOTS)
}

struct Page {
    slots: Option<Box<[Option<Lock>; PAGE_SLOTS]>>,
    /// A bit for each slot in use.
    used: Slots,
    quiet_until: Time,
    /// None of its holds was granted earlier.
    granted_since: Time,
}

#[derive(Default)]
pub struct Table {
    pages: Vec<Page>,
    pages_with_room: BTreeSet<usize>,
    hold_count: usize,
}

impl Table {
    pub fn hold_count(&self) -> usize {
        self.hold_count
    }

    #[inline]
    pub fn get(&self, id: LockId) -> Option<&Lock> {
        let (page, slot) = split(id);
        self.pages.get(page)?.slots.as_ref()?[slot].as_ref()
    }

    fn slot(&mut self, id: LockId) -> Option<&mut Option<Lock>> {
        let (page, slot) = split(id);
        Some(&mut self.pages.get_mut(page)?.slots.as_mut()?[slot])
    }

    fn lock_mut(&mut self, id: LockId) -> &mut Lock {
        self.slot(id).and_then(Option::as_mut).expect("a key refers to a lock that is gone")
    }

    /// Fills the lowest pages first, so that the high ones can empty.
    pub fn insert(&mut self, lock: Lock, schedule: &mut Schedule) -> LockId {
        let index = self.pages_with_room.first().copied().unwrap_or_else(|| {
            self.pages_with_room.insert(self.pages.len());
            self.pages.push(Page {
                slots: None,
                used: 0,
                quiet_until: Time::NEVER,
                granted_since: Time::NEVER,
            });
            self.pages.len() - 1
        });
        let page = &mut self.pages[index];
        let slot = page.used.trailing_ones() as usize;
        page.used |= 1 << slot;
        page.granted_since = page.granted_since.min(lock.granted_since());
        if page.used == Slots::MAX {
            self.pages_with_room.remove(&index);
        }
        self.hold_count += lock.hold_count();
        let first_end = lock.first_end();
        page.slots.get_or_insert_with(|| Box::new([const { None }; PAGE_SLOTS]))[slot] = Some(lock);
        self.check_no_later_than(index, first_end, schedule);
        LockId(index * PAGE_SLOTS + slot)
    }

    pub fn remove(&mut self, id: LockId, schedule: &mut Schedule) -> Option<Lock> {
        let lock = self.slot(id)?.take()?;
        self.hold_count -= lock.hold_count();
        let (index, slot) = split(id);
        let page = &mut self.pages[index];
        if page.used == Slots::MAX {
            self.pages_with_room.insert(index);
        }
        page.used &= !(1 << slot);
        // The first page stays, or a server with one lock would make and drop it for every hold.
        if page.used == 0 && index > 0 {
            self.drop_page(index, schedule);
        }
        Some(lock)
    }

    fn drop_page(&mut self, index: usize, schedule: &mut Schedule) {
        self.pages[index].slots = None;
        self.check_at(index, Time::NEVER, schedule);
        while self.pages.pop_if(|page| page.slots.is_none()).is_some() {
            self.pages_with_room.remove(&self.pages.len());
        }
        if self.pages.len() < self.pages.capacity() / 4 {
            self.pages.shrink_to(self.pages.len() * 2);
        }
    }

    /// Changes a lock, and keeps the count of holds and the page's deadline right.
    fn edit(&mut self, id: LockId, schedule: &mut Schedule, edit: impl FnOnce(&mut Lock)) {
        let lock = self.lock_mut(id);
        let before = lock.hold_count();
        edit(lock);
        let (after, first_end) = (lock.hold_count(), lock.first_end());
        self.hold_count = self.hold_count + after - before;
        self.check_no_later_than(split(id).0, first_end, schedule);
    }

    pub fn put_hold(
        &mut self,
        id: LockId,
        mode: Mode,
        owner: &[u8],
        hold: Hold,
        schedule: &mut Schedule,
    ) {
        self.edit(id, schedule, |lock| lock.put(mode, owner, hold));
        let page = &mut self.pages[split(id).0];
        page.granted_since = page.granted_since.min(hold.granted_at);
    }

    /// Removes a hold other than the last, which goes with the lock itself.
    pub fn remove_hold(&mut self, id: LockId, owner: &[u8], schedule: &mut Schedule) {
        self.edit(id, schedule, |lock| lock.remove(owner));
    }

    pub fn rename(&mut self, id: LockId, name: Name<'_>, schedule: &mut Schedule) {
        self.edit(id, schedule, |lock| lock.rename(name));
    }

    pub fn age_by(&mut self, id: LockId, micros: i64, schedule: &mut Schedule) {
        self.edit(id, schedule, |lock| lock.age_by(micros));
        self.pages[split(id).0].granted_since = Time::AT_ONCE;
    }

    /// When the oldest hold was granted. It looks at the pages that may have it, but not at too many
    /// in one call, so after many changes it may give a later hold for a few calls.
    pub fn first_grant(&mut self) -> Time {
        const MOST_HOLDS: usize = 100_000;
        let mut pages = Vec::from_iter(self.pages.iter_mut().filter(|page| page.used != 0));
        pages.sort_unstable_by_key(|page| page.granted_since);
        let (mut first, mut holds) = (Time::NEVER, 0);
        for page in pages {
            if first <= page.granted_since || holds > MOST_HOLDS {
                break;
            }
            let locks = page.slots.iter().flat_map(|slots| slots.iter().flatten());
            let locks = locks.inspect(|lock| holds += lock.hold_count().min(PAGE_SLOTS));
            page.granted_since = locks.map(Lock::first_grant).fold(Time::NEVER, Time::min);
            first = first.min(page.granted_since);
        }
        first
    }

    /// Every id that a page can have. `None` past the last page.
    pub fn ids_in(&self, page: usize) -> Option<impl Iterator<Item = LockId> + use<>> {
        (page < self.pages.len()).then(|| (page * PAGE_SLOTS..(page + 1) * PAGE_SLOTS).map(LockId))
    }

    /// Schedules the page's locks that have a lease which has run out. Such a lock comes up again
    /// until the hold is removed, ever less often, as it may belong to another node for long.
    pub fn check_page(&mut self, index: usize, now: Time, schedule: &mut Schedule) {
        let mut quiet_until = Time::NEVER;
        let slots = self.pages[index].slots.iter().flat_map(|slots| slots.iter().enumerate());
        for (slot, lock) in slots {
            let Some(mut due) = lock.as_ref().map(Lock::first_end) else { continue };
            if due <= now {
                schedule.add_at_once(Job::Expire(LockId(index * PAGE_SLOTS + slot)));
                due = now.plus_ms(now.ms_since(due).clamp(RETRY, LONGEST_RETRY));
            }
            quiet_until = quiet_until.min(due);
        }
        self.check_at(index, quiet_until, schedule);
    }

    #[inline]
    fn check_no_later_than(&mut self, index: usize, time: Time, schedule: &mut Schedule) {
        if time < self.pages[index].quiet_until {
            self.check_at(index, time, schedule);
        }
    }

    fn check_at(&mut self, index: usize, time: Time, schedule: &mut Schedule) {
        schedule.move_to(&mut self.pages[index].quiet_until, time, Job::CheckPage(index));
    }
}
