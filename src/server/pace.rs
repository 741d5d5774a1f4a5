//! How much of the server's time the worker takes.
//!
//! It runs once for each pass of the event loop, and a busy server's pass is long. So its share is
//! measured against the time for which its work was kept waiting.

use dlock_core::Priority;

const SHORTEST_MICROS: u64 = 1_000;
/// For renewals and time-outs, which are worth nothing when they are late.
const LONGEST_TIMELY_MICROS: u64 = 500_000;
const LONGEST_MICROS: u64 = 25_000;
/// The most timers that one slice is spread over.
const MOST_TIMERS: usize = 16_384;

/// The worker's turn in one pass of the event loop. Each priority has time of its own, so that no
/// amount of one kind of work can starve another.
pub struct Slice {
    micros_left: [u64; Priority::ALL.len()],
    /// Routine steps that run whatever the time.
    steps_owed: usize,
    /// How many transactions have written.
    writes: usize,
}

impl Slice {
    pub fn allows(&self, priority: Priority) -> bool {
        self.micros_left[priority as usize] > 0
            || (priority == Priority::Routine && self.steps_owed > 0)
    }

    /// A step has taken this long.
    pub fn charge(&mut self, priority: Priority, micros: u64) {
        let left = &mut self.micros_left[priority as usize];
        *left = left.saturating_sub(micros);
        if priority == Priority::Routine {
            self.steps_owed = self.steps_owed.saturating_sub(1);
        }
    }
}

fn share(priority: Priority, micros_waited: u64) -> u64 {
    let (micros, longest) = match priority {
        Priority::Keyless | Priority::Renewal => {
            (micros_waited.saturating_mul(3), LONGEST_TIMELY_MICROS)
        }
        Priority::Queue => (micros_waited, LONGEST_MICROS),
        Priority::Routine => (micros_waited / 2, LONGEST_MICROS),
    };
    micros.clamp(SHORTEST_MICROS, longest)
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
            micros_left: Priority::ALL.map(|priority| share(priority, micros_waited)),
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
