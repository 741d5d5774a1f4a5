//! How long an acquisition may take.

use std::time::{Duration, Instant};

/// The time after a wait for leaving the queue and for the last try.
const OVERTIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct TimeLimit {
    /// False for a single try.
    pub waits: bool,
    /// When the wait runs out. `None` is never.
    pub end: Option<Instant>,
    /// When the caller must have its answer, whatever the network does. `None` is never.
    pub deadline: Option<Instant>,
}

impl TimeLimit {
    /// A `wait` of zero is a single try, which gets `timeout`.
    pub fn new(now: Instant, wait: Duration, timeout: Duration) -> Self {
        let (waits, end) = (!wait.is_zero(), now.checked_add(wait));
        let deadline = end.and_then(|end| end.checked_add(if waits { OVERTIME } else { timeout }));
        Self { waits, end, deadline }
    }

    pub fn left(&self, now: Instant) -> Duration {
        self.end.map_or(Duration::MAX, |end| end.saturating_duration_since(now))
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.left(now).is_zero()
    }

    pub fn to_deadline(self, now: Instant) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(now))
    }
}
