//! `fork`.

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

/// Runs `work` on a copy of `value` in a child process, and returns whether it succeeded.
pub fn in_child<T>(value: T, work: impl FnOnce(T) -> bool) -> (T, bool) {
    // SAFETY: other threads may hold locks at this moment. The child uses only the allocator and
    // thread creation, which the C library makes usable after a fork, and the client under test.
    match unsafe { fork() }.unwrap() {
        ForkResult::Parent { child } => {
            (value, waitpid(child, None) == Ok(WaitStatus::Exited(child, 0)))
        }
        ForkResult::Child => {
            let status = i32::from(!work(value));
            // SAFETY: it takes no pointer, and runs none of the parent's exit handlers.
            unsafe { nix::libc::_exit(status) }
        }
    }
}
