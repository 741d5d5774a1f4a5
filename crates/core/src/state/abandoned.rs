//! The owners that have given up on a key, and are refused there for a while.

use crate::limits::{ABANDONED_FOR, STEPS_PER_TRANSACTION};
use crate::schedule::{Job, Schedule};
use crate::{Name, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

/// Each is kept as a keyed hash of the name and the owner, which may both be long.
#[derive(Default)]
pub struct Abandoned {
    hasher: RandomState,
    until: BTreeMap<u64, Time>,
    by_time: BTreeSet<(Time, u64)>,
    is_scheduled: bool,
}

impl Abandoned {
    #[inline]
    pub fn count(&self) -> usize {
        self.until.len()
    }

    #[cold]
    pub fn has(&self, name: Name<'_>, owner: &[u8], now: Time) -> bool {
        self.until.get(&self.hasher.hash_one((name, owner))).is_some_and(|&until| now < until)
    }

    pub fn add(&mut self, name: Name<'_>, owner: &[u8], now: Time, schedule: &mut Schedule) {
        let (hash, until) = (self.hasher.hash_one((name, owner)), now.plus_ms(ABANDONED_FOR));
        if let Some(old) = self.until.insert(hash, until) {
            self.by_time.remove(&(old, hash));
        }
        self.by_time.insert((until, hash));
        if !std::mem::replace(&mut self.is_scheduled, true) {
            schedule.add(until, Job::ForgetAbandoned);
        }
    }

    pub fn forget_some(&mut self, now: Time, schedule: &mut Schedule) {
        for _ in 0..STEPS_PER_TRANSACTION {
            let Some(&(_, hash)) = self.by_time.first().filter(|it| it.0 <= now) else { break };
            self.by_time.pop_first();
            self.until.remove(&hash);
        }
        self.is_scheduled = !self.by_time.is_empty();
        self.by_time.first().inspect(|it| schedule.add(it.0.max(now), Job::ForgetAbandoned));
    }
}
