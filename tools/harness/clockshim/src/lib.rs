//! Shifts the wall clock of a process that loads this library with `LD_PRELOAD`.
//!
//! `DLOCK_CLOCK_FILE` names a file that holds the shift in microseconds, as a native `i64`.
//! Rewriting it steps the clock at once. The monotonic clock stays real.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod ffi;
