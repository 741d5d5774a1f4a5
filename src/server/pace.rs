//! How much of the server's time the worker takes.
//!
//! It runs once for each pass of the event loop, and a busy server's pass is long. So its share is
//! measured against the time for which its work was kept waiting.

use dlock_core::Time;

const SHORTEST_MICROS: u64 = 1_000;
const LONGEST_URGENT_MICROS: u64 = 500_000;
const LONGEST_ROUTINE_MICROS: u64 = 25_000;
/// The most timers that one slice is spread over.
const MOST_TIMERS: usize = 16_384;

/// A span of time that starts when it is first used.
struct Share {
    micros: u64,
    ends_at: Option<Time>,
}

impl Share {
    fn new(micros: u64, longest: u64) -> Self {
        Self { micros: micros.clamp(SHORTEST_MICROS, longest), ends_at: None }
    }

    fn has_time(&mut self, now: Time) -> bool {
        now < *self.ends_at.get_or_insert(now.plus_micros(self.micros))
    }
}

/// The worker's turn in one pass of the event loop.
pub struct Slice {
    urgent: Share,
    routine: Share,
    /// Routine steps that run whatever the time.
    steps_owed: usize,
    /// How many transactions have written.
    writes: usize,
}

impl Slice {
    pub fn allows_urgent_step(&mut self, now: Time) -> bool {
        self.urgent.has_time(now)
    }

    pub fn allows_routine_step(&mut self, now: Time) -> bool {
        let is_owed = self.steps_owed > 0;
        self.steps_owed -= usize::from(is_owed);
        self.routine.has_time(now) || is_owed
    }
}

#[derive(Default)]
pub struct Pace {
    slice: Option<Slice>,
    /// The number of holds after the last slice, if that left work undone.
    holds_when_behind: Option<usize>,
    /// Each timer may write one lock, since the server wraps more in `MULTI`, and its AOF would
    /// not load that. A slice is then spread over many timers.
    pub one_write_a_timer: bool,
}

impl Pace {
    /// Starts a slice, unless one is under way.
    pub fn begin_slice(&mut self, micros_waited: u64, holds: usize) {
        self.slice.get_or_insert_with(|| Slice {
            urgent: Share::new(micros_waited.saturating_mul(3), LONGEST_URGENT_MICROS),
            routine: Share::new(micros_waited / 2, LONGEST_ROUTINE_MICROS),
            // Leases must end faster than clients take them, or dead locks would fill the memory.
            steps_owed: self.holds_when_behind.map_or(0, |before| 2 * holds.saturating_sub(before)),
            writes: 0,
        });
    }

    pub fn current(&mut self) -> Option<&mut Slice> {
        self.slice.as_mut()
    }

    /// Says whether the timer that has written must stop now.
    pub fn note_write(&mut self) -> bool {
        self.slice.iter_mut().for_each(|slice| slice.writes += 1);
        self.one_write_a_timer
    }

    /// Returns how many timers the next slice needs beside the alarm.
    pub fn end_slice(&mut self, is_behind: bool, holds: usize) -> usize {
        self.holds_when_behind = is_behind.then_some(holds);
        let writes = self.slice.take().map_or(0, |slice| slice.writes);
        if is_behind && self.one_write_a_timer { (4 * writes).min(MOST_TIMERS) } else { 0 }
    }
}
