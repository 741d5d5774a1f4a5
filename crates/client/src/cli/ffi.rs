//! The system calls that have no safe form.

use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, Pid, fork, getpid, tcsetpgrp, write};
use std::ffi::CString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

/// Runs `work` in a copy of this process. It is an error once a thread has been started.
pub fn fork_with<T>(shared: T, work: impl FnOnce(T)) -> io::Result<(Pid, T)> {
    if num_threads::is_single_threaded() == Some(false) {
        return Err(io::Error::other("a process with threads cannot fork safely"));
    }
    // SAFETY: there is no other thread, so the copy has no lock that a thread which it lacks held.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok((child, shared)),
        ForkResult::Child => {
            work(shared);
            std::process::exit(0)
        }
    }
}

/// Whether a key fits a glob pattern, for lists that the server cannot filter.
pub fn fits(pattern: &[u8], key: &[u8]) -> bool {
    // No argument has a NUL, so only a wildcard can match one, and any other byte does as well.
    let text = |bytes: &[u8]| {
        CString::new(bytes.iter().map(|&byte| byte.max(1)).collect::<Vec<_>>()).unwrap_or_default()
    };
    let (pattern, key) = (text(pattern), text(key));
    // SAFETY: both are live strings that end in NUL.
    unsafe { libc::fnmatch(pattern.as_ptr(), key.as_ptr(), 0) == 0 }
}

/// Whether we were started with this signal ignored, as by nohup.
pub fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null new action only reads the current one, and all zeros is a valid sigaction.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// With SIGCHLD ignored, which can be inherited, children leave no exit status.
pub fn keep_exit_statuses() -> io::Result<()> {
    // SAFETY: this installs no handler.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    Ok(())
}

/// A child that has ended or stopped, if any. nix's waitpid would lose one that a real-time signal
/// has killed.
pub fn next_child_event() -> Option<(Pid, ExitStatus)> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED) };
    (pid > 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status)))
}

/// Has the child do what must be done before the program's first instruction: tell the keeper its
/// process id, take the terminal if one is given, and go back to the signal mask `mask`.
pub fn prepare_child(
    command: &mut Command,
    keeper: OwnedFd,
    terminal: Option<OwnedFd>,
    mask: SigSet,
) {
    let prepare = move || {
        // For the case that the keeper is killed along with us.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        write(&keeper, &getpid().as_raw().to_ne_bytes())?;
        if let Some(terminal) = &terminal {
            let _ = tcsetpgrp(terminal, getpid());
        }
        Ok(mask.thread_set_mask()?)
    };
    // SAFETY: the closure makes only async-signal-safe system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}
