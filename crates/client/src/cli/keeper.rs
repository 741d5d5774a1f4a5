//! A second process, which kills the command's group if `dlock` cannot: when it has been killed,
//! or is stopped while its lease runs out.
//!
//! It reads from a pipe a deadline, the group's id, and then one deadline after another.

use super::ffi;
use super::output::say;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, setpgid};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

pub struct Keeper {
    pid: Pid,
    orders: PipeWriter,
    /// Deadlines are counted from this, which both processes have.
    epoch: Instant,
}

impl Keeper {
    /// Call it before any thread is started, and with signals blocked.
    pub fn start() -> io::Result<Self> {
        let epoch = Instant::now();
        let (pid, (_, orders)) = ffi::fork_with(io::pipe()?, |(orders, writer)| {
            drop(writer);
            keep(orders, epoch);
        })?;
        // Out of reach of what is aimed at our own group.
        setpgid(pid, pid)?;
        Ok(Self { pid, orders, epoch })
    }

    /// For the child to announce itself on, so that it never runs unknown to the keeper.
    pub fn line(&self) -> io::Result<OwnedFd> {
        self.orders.try_clone().map(OwnedFd::from)
    }

    pub fn set_deadline(&self, deadline: Instant) {
        let micros = deadline.saturating_duration_since(self.epoch).as_micros() as u64;
        let _ = (&self.orders).write_all(&micros.to_ne_bytes());
    }
}

impl Drop for Keeper {
    /// Dismisses it, unless it has been reaped and its id may be another's.
    fn drop(&mut self) {
        if waitpid(self.pid, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status.pid().is_none())
        {
            let _ = kill(self.pid, Signal::SIGKILL);
            let _ = waitpid(self.pid, None);
        }
    }
}

fn keep(mut orders: PipeReader, epoch: Instant) {
    // Under another name it survives `killall dlock`.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"lock-keeper");
    let to_deadline = |bytes| epoch + Duration::from_micros(u64::from_ne_bytes(bytes));
    let mut deadline = read(&mut orders).map(to_deadline);
    let Some(group) = read(&mut orders).map(i32::from_ne_bytes) else { return };
    while deadline.is_some_and(|deadline| has_news_before(&orders, deadline)) {
        deadline = read(&mut orders).map(to_deadline);
    }
    if killpg(Pid::from_raw(group), Signal::SIGKILL).is_ok() {
        say(format!("sent SIGKILL to process group {group}, as its lock is no longer renewed"));
    }
}

fn read<const N: usize>(orders: &mut PipeReader) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    orders.read_exact(&mut bytes).ok().map(|()| bytes)
}

fn has_news_before(orders: &PipeReader, deadline: Instant) -> bool {
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let limit = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(orders.as_fd(), PollFlags::POLLIN)], limit) {
            Ok(1..) => return true,
            _ if left.is_zero() => return false,
            _ => {}
        }
    }
}
