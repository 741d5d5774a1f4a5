//! Locks that a command of the server has put somewhere: `RENAME`, `MOVE`, `SWAPDB` or `RESTORE`.

use crate::schedule::{Job, Schedule};
use crate::{LockId, Time};
use std::collections::BTreeSet;

pub struct Moved {
    /// Locks that exist, but not under the name that they remember.
    missing: BTreeSet<LockId>,
    /// Locks from `RESTORE`. The AOF has the payload, which is dated at its `DUMP`, and has yet to
    /// learn when the leases really end.
    undated: BTreeSet<LockId>,
    /// The latest lock that the AOF brought, and the age of its record.
    pub latest_from_aof: Option<(LockId, i64)>,
    scan_due: Time,
}

impl Default for Moved {
    fn default() -> Self {
        let (missing, undated) = Default::default();
        Self { missing, undated, latest_from_aof: None, scan_due: Time::NEVER }
    }
}

impl Moved {
    pub fn any_missing(&self) -> bool {
        !self.missing.is_empty()
    }

    pub fn is_missing(&self, id: LockId) -> bool {
        self.missing.contains(&id)
    }

    pub fn mark_missing(&mut self, id: LockId, schedule: &mut Schedule) {
        if self.missing.insert(id) {
            schedule.add_at_once(Job::Locate(id));
        }
    }

    /// Says whether it was missing.
    #[inline]
    pub fn mark_found(&mut self, id: LockId, schedule: &mut Schedule) -> bool {
        let was_missing = self.any_missing() && self.missing.remove(&id);
        if was_missing {
            schedule.remove(Time::AT_ONCE, Job::Locate(id));
            if self.undated.contains(&id) {
                schedule.add_at_once(Job::Redate(id));
            }
        }
        was_missing
    }

    pub fn mark_undated(&mut self, id: LockId, schedule: &mut Schedule) {
        self.undated.insert(id);
        schedule.add_at_once(Job::Redate(id));
    }

    /// Says whether it was undated.
    #[inline]
    pub fn mark_dated(&mut self, id: LockId, schedule: &mut Schedule) -> bool {
        let was_undated = !self.undated.is_empty() && self.undated.remove(&id);
        if was_undated {
            schedule.remove(Time::AT_ONCE, Job::Redate(id));
        }
        was_undated
    }

    #[inline]
    pub fn forget(&mut self, id: LockId, schedule: &mut Schedule) {
        self.mark_dated(id, schedule);
        self.mark_found(id, schedule);
    }

    pub fn is_scanning(&self) -> bool {
        self.scan_due != Time::NEVER
    }

    pub fn scan_at(&mut self, due: Time, schedule: &mut Schedule) {
        schedule.move_to(&mut self.scan_due, due, Job::Scan);
    }
}
