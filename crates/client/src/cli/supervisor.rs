//! Sees to it that the command's group runs only while the lock is held.

use super::job::Job;
use super::keeper::Keeper;
use super::output::say;
use crate::error::Error;
use crate::guard::Guard;
use nix::sys::signal::Signal::{self, SIGCHLD, SIGKILL, SIGTERM};
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
const STOPPING_TICK: Duration = Duration::from_millis(5);
/// How long what the command leaves behind gets to end or to leave the group. A daemon's parent
/// usually exits before the daemon has called `setsid`.
const PARTING_TIME: Duration = Duration::from_secs(1);
/// How long killed processes get to disappear before they are taken for zombies.
const BURIAL_TIME: Duration = Duration::from_secs(1);

/// A healthy lease never has less than two thirds left, so these must add up to less than that.
#[derive(Clone, Copy)]
pub struct Timing {
    /// From SIGTERM to SIGKILL.
    notice: Duration,
    /// From SIGKILL to the end of the lease.
    margin: Duration,
}

impl Timing {
    pub fn new(lease: Duration, kill_after: Option<Duration>) -> Self {
        let notice = kill_after.unwrap_or(lease / 10).min(lease / 3);
        Self { notice, margin: (lease / 10).min(Duration::from_secs(1)) }
    }

    /// When the group must be killed, unless the lease is renewed first.
    pub fn kill_at(self, guard: &Guard) -> Result<Instant, Error> {
        let kill_at = guard.grant().valid_until()? - self.margin;
        if Instant::now() + self.notice < kill_at {
            Ok(kill_at)
        } else {
            Err(guard.grant().prognosis())
        }
    }
}

pub struct Supervisor<'a> {
    pub guard: &'a Guard,
    pub keeper: Keeper,
    pub signals: Receiver<Signal>,
    pub timing: Timing,
    /// The deadline that the keeper has.
    pub kill_at: Instant,
}

impl Supervisor<'_> {
    /// Returns when the whole group is gone. An error is the reason why it had to be stopped.
    /// `sender` leads to [`Self::signals`].
    pub fn see_out(mut self, job: &mut Job, sender: Sender<Signal>) -> Result<ExitStatus, Error> {
        let (mut loss, waker) =
            (pin!(self.guard.grant().lost()), Waker::from(Arc::new(Nudge(sender))));
        let outcome = loop {
            job.tend();
            // After reaping, since it may be the keeper that has ended the command.
            if Instant::now() >= self.kill_at {
                break Err(self.guard.grant().prognosis());
            }
            if let Some(ending) = job.ending {
                break Ok(ending);
            }
            if let Poll::Ready(error) = loss.as_mut().poll(&mut Context::from_waker(&waker)) {
                break Err(error);
            }
            if let Err(error) = self.follow_lease() {
                break Err(error);
            }
            let to_notice = self.kill_at - self.timing.notice - Instant::now();
            self.pass_signals(job, TICK.min(self.timing.margin).min(to_notice));
        };
        if outcome.is_ok() {
            self.await_parting(job);
        }
        // Also after a normal end: what the command leaves behind must not run on unlocked.
        self.stop(job);
        outcome
    }

    fn await_parting(&mut self, job: &mut Job) {
        let start = Instant::now();
        while !job.is_gone() && start.elapsed() < PARTING_TIME && self.follow_lease().is_ok() {
            self.pass_signals(job, STOPPING_TICK);
            job.tend();
        }
    }

    fn follow_lease(&mut self) -> Result<(), Error> {
        let kill_at = self.timing.kill_at(self.guard)?;
        if kill_at != self.kill_at {
            self.kill_at = kill_at;
            self.keeper.set_deadline(kill_at);
        }
        Ok(())
    }

    fn stop(&self, job: &mut Job) {
        if job.is_gone() {
            return;
        }
        let whom =
            if job.ending.is_some() { "what the command left behind" } else { "the command" };
        let mut last_signal = SIGTERM;
        job.signal(SIGTERM);
        let kill_at = self.kill_at.min(Instant::now() + self.timing.notice);
        while !job.is_gone() && (job.ending.is_none() || kill_at.elapsed() < BURIAL_TIME) {
            if Instant::now() >= kill_at {
                last_signal = SIGKILL;
                job.signal(SIGKILL);
            }
            self.pass_signals(job, STOPPING_TICK);
            job.tend();
        }
        // Only now, since a write to a full pipe would hold up the signals.
        say(format!("stopped {whom} (process group {}) with {last_signal}", job.group));
    }

    fn pass_signals(&self, job: &Job, limit: Duration) {
        match self.signals.recv_timeout(limit) {
            Ok(SIGCHLD) | Err(_) => {}
            Ok(signal) => job.signal(signal),
        }
    }
}

/// Ends the supervisor's sleep, with a signal that it does not pass on.
struct Nudge(Sender<Signal>);

impl Wake for Nudge {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(SIGCHLD);
    }
}
