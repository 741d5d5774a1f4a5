//! Pauses between attempts.

use fastrand::Rng;
use std::time::Duration;

/// Pauses that grow to at most 200 ms, with jitter so that rivals drift apart.
#[derive(Default)]
pub(crate) struct Backoff {
    /// How many pauses there have been.
    pub count: usize,
}

impl Backoff {
    pub fn next(&mut self, rng: &mut Rng) -> Duration {
        let ceiling_ms = (8 << self.count.min(5)).min(200);
        self.count += 1;
        Duration::from_millis(rng.u64(ceiling_ms / 4..=ceiling_ms))
    }
}
