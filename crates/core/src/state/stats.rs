//! Counts of what this server decided itself, not of what it replayed.

use crate::Millis;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub grants: u64,
    /// Grants that came after a wait.
    pub contended_grants: u64,
    pub releases: u64,
    pub expiries: u64,
    pub timeouts: u64,
    pub overrides: u64,
    pub revocations: u64,
    pub deadlocks: u64,
    /// Replies that waited for replicas, and were confirmed.
    pub confirmations: u64,
    pub confirmation_timeouts: u64,
    /// How often a key was examined for a waiter that has several. Tests keep this in bounds.
    pub looks: u64,
    /// The waits that ended in a grant or a time-out.
    pub waits: Histogram,
    /// The holds that were released or ran out.
    pub holds: Histogram,
}

const BOUNDS: [Millis; 13] =
    [1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000];

/// Spans of time, counted by length.
#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    counts: [u64; BOUNDS.len() + 1],
    total_micros: u128,
}

impl Histogram {
    #[inline]
    pub(crate) fn add(&mut self, micros: u64) {
        let bucket = BOUNDS.iter().position(|bound| micros <= bound * 1_000);
        self.counts[bucket.unwrap_or(BOUNDS.len())] += 1;
        self.total_micros += u128::from(micros);
    }

    pub fn total_ms(&self) -> Millis {
        (self.total_micros / 1_000).try_into().unwrap_or(Millis::MAX)
    }

    /// How many were no longer than each bound. The last has no bound.
    pub fn cumulative(&self) -> impl Iterator<Item = (Option<Millis>, u64)> {
        self.counts.iter().enumerate().scan(0, |sum, (bucket, count)| {
            *sum += count;
            Some((BOUNDS.get(bucket).copied(), *sum))
        })
    }
}
