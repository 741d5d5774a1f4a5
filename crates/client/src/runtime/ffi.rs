//! Noticing `fork` without a system call.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// A number that is greater in a child than in its parent, once [`watch_forks`] has been called.
pub(super) fn generation() -> u64 {
    FORKS.load(Relaxed)
}

#[cfg(unix)]
pub(super) fn watch_forks() {
    use std::sync::atomic::AtomicBool;

    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
    }

    // Not a `Once`, which a child could inherit half run. To register twice does no harm.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Relaxed) {
        // SAFETY: the handler only adds to an atomic, which is async-signal-safe.
        let status = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
        IS_WATCHING.store(status == 0, Relaxed);
    }
}

#[cfg(not(unix))]
pub(super) fn watch_forks() {}
