//! The kernel's clocks. Going through `std::time` costs a pair of commands 200 more instructions.

#[inline]
fn micros(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one timespec, and cannot fail for the two clocks below.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time.tv_sec * 1_000_000 + time.tv_nsec / 1_000
}

#[inline]
pub fn monotonic_micros() -> i64 {
    micros(libc::CLOCK_MONOTONIC)
}

#[inline]
pub fn wall_micros() -> i64 {
    micros(libc::CLOCK_REALTIME)
}
