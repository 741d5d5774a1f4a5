//! The time, as the rules want it.

use crate::ffi::{monotonic_micros, wall_micros};
use dlock_core::{Now, Time};

#[inline]
pub fn time() -> Time {
    Time(monotonic_micros())
}

#[inline]
pub fn now() -> Now {
    Now { time: time(), wall_micros: wall_micros().try_into().unwrap_or(0) }
}
