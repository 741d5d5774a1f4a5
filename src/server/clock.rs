//! The only place that reads a clock.

use super::state::GLOBAL;
use dlock_core::{Now, Time};
use std::time::{Duration, SystemTime};

#[inline]
fn micros(span: Duration) -> u64 {
    span.as_secs() * 1_000_000 + u64::from(span.subsec_micros())
}

/// Monotonic, from the moment that the module loaded.
#[inline]
pub fn time() -> Time {
    Time(micros(GLOBAL.loaded_at.elapsed()).cast_signed())
}

#[inline]
pub fn now() -> Now {
    Now { time: time(), wall_micros: SystemTime::UNIX_EPOCH.elapsed().map_or(0, micros) }
}
