//! Noticing `fork` without a system call, and letting releases finish before the process exits.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const LONGEST_EXIT_DELAY: Duration = Duration::from_secs(1);

static FORKS: AtomicU64 = AtomicU64::new(0);
/// How many acquisitions of this process are about to end.
pub(super) static ENDINGS: AtomicUsize = AtomicUsize::new(0);

/// A number that is greater in a child than in its parent, once [`install_hooks`] has been called.
pub(super) fn generation() -> u64 {
    FORKS.load(Relaxed)
}

/// Waits for what has been dropped to be released. It ends no hold, as other threads still run.
pub(crate) extern "C" fn await_endings() {
    let start = Instant::now();
    while ENDINGS.load(Relaxed) > 0 && start.elapsed() < LONGEST_EXIT_DELAY {
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[cfg(unix)]
pub(super) fn install_hooks() {
    use std::sync::atomic::AtomicBool;

    extern "C" fn start_child() {
        FORKS.fetch_add(1, Relaxed);
        ENDINGS.store(0, Relaxed);
    }

    // Not a `Once`, which a child could inherit half run. To register twice does no harm.
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if !IS_INSTALLED.load(Relaxed) {
        // SAFETY: the child's handler only writes atomics, which is async-signal-safe. The other
        // only reads one and sleeps, and neither unwinds.
        let status = unsafe {
            libc::atexit(await_endings);
            libc::pthread_atfork(None, None, Some(start_child))
        };
        IS_INSTALLED.store(status == 0, Relaxed);
    }
}

#[cfg(not(unix))]
pub(super) fn install_hooks() {}
