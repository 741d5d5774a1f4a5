//! The time after a promotion or a start in which nothing is granted.

use crate::{Millis, Time};

pub struct Grace {
    started_at: Time,
    promoted_at: Option<Time>,
    ends_at: Time,
}

impl Grace {
    pub fn new(started_at: Time) -> Self {
        Self { started_at, promoted_at: None, ends_at: started_at }
    }

    pub fn ends_at(&self) -> Time {
        self.ends_at
    }

    pub fn note_promotion(&mut self, now: Time) {
        self.promoted_at = Some(now);
    }

    pub fn update(&mut self, after_failover: Millis, after_restart: Millis) {
        let failover_end = self.promoted_at.map_or(Time::AT_ONCE, |at| at.plus_ms(after_failover));
        self.ends_at = self.started_at.plus_ms(after_restart).max(failover_end);
    }

    /// Rounded up, so that a client that sleeps this long finds it over.
    pub fn ms_left(&self, now: Time) -> u64 {
        self.ends_at.micros_since(now).div_ceil(1_000)
    }
}
