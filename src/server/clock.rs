//! The time, as the rules want it.

use crate::ffi::{monotonic_micros, wall_micros};
use dlock_core::succession::Reading;
use dlock_core::{Now, Time};
use lazy_static::lazy_static;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// The date is the monotonic clock plus this, so no step of the wall clock can change it.
static DATE_OFFSET: AtomicI64 = AtomicI64::new(0);

lazy_static! {
    static ref BOOT_ID: Vec<u8> =
        std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
}

#[inline]
pub fn time() -> Time {
    Time(monotonic_micros())
}

#[inline]
pub fn now() -> Now {
    date_of(time())
}

#[inline]
pub fn date_of(time: Time) -> Now {
    Now { time, date_micros: (time.0 + DATE_OFFSET.load(Relaxed)).cast_unsigned() }
}

pub fn set_date(now: Now) {
    DATE_OFFSET.store(now.date_micros.cast_signed() - now.time.0, Relaxed);
}

pub fn reading() -> Reading<'static> {
    Reading { boot_id: &BOOT_ID, time: time(), wall_micros: wall_micros().try_into().unwrap_or(0) }
}
