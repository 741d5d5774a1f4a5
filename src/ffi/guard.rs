//! Keeps a panic of ours from unwinding into the server, which would abort it.

use super::log_warning;
use std::backtrace::Backtrace;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The reply to a command that panicked, after its code.
pub const INTERNAL_ERROR: &str = "internal error in DLOCK: the server's log has the details";

/// Wraps every entry from the server. `None` means that `work` panicked, which is in the log.
#[inline(always)]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

pub fn log_panics() {
    let traced = AtomicBool::new(false);
    panic::set_hook(Box::new(move |info| {
        let place = info.location().map(ToString::to_string).unwrap_or_default();
        let message = info.payload().downcast_ref::<String>().map(String::as_str);
        let message = message.or_else(|| info.payload().downcast_ref::<&str>().copied());
        log_warning(&format!(
            "panic at {place}: {}. This is a bug in DLOCK",
            message.unwrap_or_default().escape_debug()
        ));
        // Resolving a backtrace stalls the server, so only the first panic gets one.
        if !traced.swap(true, Relaxed) {
            Backtrace::force_capture().to_string().lines().for_each(log_warning);
        }
    }));
}
