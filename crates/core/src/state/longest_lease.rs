//! The longest of the recent leases.

use crate::{Millis, Time};

/// How long after its end a lease still counts as recent.
const MEMORY: Millis = 3_600_000;

pub struct LongestLease {
    lease: Millis,
    until: Time,
}

impl Default for LongestLease {
    fn default() -> Self {
        Self { lease: 0, until: Time::AT_ONCE }
    }
}

impl LongestLease {
    #[inline]
    pub fn get(&self, now: Time) -> Millis {
        if now < self.until { self.lease } else { 0 }
    }

    /// Says whether it is longer than any other.
    #[inline]
    pub fn note(&mut self, lease: Millis, now: Time) -> bool {
        let longest = self.get(now);
        if lease >= longest {
            *self = Self { lease, until: now.plus_ms(lease + MEMORY) };
        }
        lease > longest
    }
}
