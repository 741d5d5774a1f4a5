//! The latest incidents, in memory only.

use crate::{Cause, Incident, Millis, Name, Now, Time};
use std::collections::VecDeque;

pub struct Log {
    /// Newest first.
    entries: VecDeque<Incident>,
    max_len: usize,
    next_id: u64,
    /// A recent reading of both clocks. It dates incidents, since most rules have only one clock.
    clock: Now,
}

impl Log {
    pub(crate) fn new(max_len: u64) -> Self {
        let clock = Now { time: Time(0), wall_micros: 0 };
        Self { entries: VecDeque::new(), max_len: max_len as usize, next_id: 0, clock }
    }

    pub fn newest_first(&self) -> impl ExactSizeIterator<Item = &Incident> {
        self.entries.iter()
    }

    /// Ids go on rising, so that a reader never sees one twice.
    pub fn reset(&mut self) {
        self.entries = VecDeque::new();
    }

    pub fn set_clock(&mut self, now: Now) {
        self.clock = now;
    }

    pub(crate) fn set_max_len(&mut self, max_len: u64) {
        self.max_len = max_len as usize;
        self.entries.truncate(self.max_len);
        self.entries.shrink_to(self.max_len);
    }

    #[inline(never)]
    pub(crate) fn add(
        &mut self,
        name: Name<'_>,
        owner: &[u8],
        ms: Millis,
        cause: Cause,
        now: Time,
    ) {
        if self.max_len == 0 {
            return;
        }
        let old = if self.entries.len() < self.max_len { None } else { self.entries.pop_back() };
        let elapsed = now.0.saturating_sub(self.clock.time.0);
        let unix_ms = self.clock.wall_micros.saturating_add_signed(elapsed) / 1_000;
        self.entries.push_front(Incident::new(
            (self.next_id, unix_ms),
            (name, owner),
            ms,
            cause,
            old,
        ));
        self.next_id += 1;
    }

    /// For what concerns the whole server.
    pub(crate) fn add_keyless(&mut self, ms: Millis, cause: Cause, now: Time) {
        self.add(Name { db: 0, key: b"" }, b"", ms, cause, now);
    }
}
