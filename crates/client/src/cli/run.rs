//! `dlock run`: waits for the lock, and sees to it that the command runs only while it is held.

use super::args::Run;
use super::exit::{CANNOT_RUN, Exit, LOST, NOT_ACQUIRED, NOT_FOUND};
use super::ffi;
use super::job::Job;
use super::keeper::Keeper;
use super::output::{argument, say};
use crate::error::{Error, ErrorKind};
use crate::guard::Guard;
use crate::lock::Lock;
use crate::machine::Engine;
use nix::sys::signal::Signal::{
    self, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGTSTP, SIGTTOU, SIGUSR1,
    SIGUSR2, SIGWINCH,
};
use nix::sys::signal::{SigSet, SigmaskHow, killpg, raise};
use nix::unistd::getpgrp;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// These end a wait, and once the command runs they are passed on to it.
const FORWARDED: [Signal; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
const TICK: Duration = Duration::from_millis(100);
/// How often a wait looks for signals.
const WAITING_TICK: Duration = Duration::from_millis(20);
/// How long to stay after the release, if an acquire that got no reply may yet take the lock again.
const SWEEP_TIME: Duration = Duration::from_secs(5);
const STOPPING_TICK: Duration = Duration::from_millis(5);
/// How long killed processes get to disappear before they are taken for zombies.
const BURIAL_TIME: Duration = Duration::from_secs(1);

pub fn run(args: &Run) -> Result<u8, Exit> {
    let lock = describe(args)?;
    let cannot_start = |error| Exit::new(CANNOT_RUN, format!("cannot start: {error}"));
    let (keeper, signals, mask) = prepare().map_err(cannot_start)?;
    let guard = acquire(&lock, args, &signals)?;
    let timing = Timing::new(lock.terms.lease(), args.kill_after);
    let kill_at = timing.kill_at(&guard).map_err(|error| Exit::new(LOST, error))?;
    keeper.set_deadline(kill_at);
    let mut job = Job::start(command(args, &guard), &keeper, mask).map_err(|error| {
        let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
        Exit::new(status, format!("cannot run {}: {error}", argument(&args.command[0])))
    })?;
    let supervisor = Supervisor { guard: &guard, keeper, signals, timing, kill_at };
    let outcome = supervisor.see_out(&mut job);
    let had_terminal = job.reclaim_terminal();
    let released = release(guard);
    let ending = outcome.map_err(|error| Exit::new(LOST, error))?;
    match released {
        Err(error) if matches!(error.kind(), ErrorKind::Lost | ErrorKind::Unconfirmed) => {
            return Err(Exit::new(LOST, error));
        }
        Err(error) => say(format!("the lock may stay until its lease ends: {error}")),
        Ok(()) => {}
    }
    Ok(match ending.signal() {
        Some(signal) => die_of(signal, had_terminal),
        None => ending.code().unwrap_or_default() as u8,
    })
}

fn describe(args: &Run) -> Result<Lock, Error> {
    let client = args.servers.client(args.quorum)?;
    let mut lock = client.lock(args.key.as_bytes()).lease(args.lease);
    if args.shared {
        lock = lock.shared();
    }
    if let Some(limit) = args.limit {
        lock = lock.limit(limit);
    }
    if let Some(cap) = args.max_hold {
        lock = lock.max_hold(cap);
    }
    Ok(lock)
}

/// Turns signals into messages and starts the keeper. Also returns the signal mask as it was.
fn prepare() -> io::Result<(Keeper, Receiver<Signal>, SigSet)> {
    ffi::keep_exit_statuses()?;
    let wanted = FORWARDED.into_iter().filter(|&signal| !ffi::is_ignored(signal));
    let awaited: SigSet = wanted.chain([SIGCHLD, SIGWINCH]).collect();
    // A stopped dlock would renew nothing.
    let mask = (awaited | SIGTSTP | SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let keeper = Keeper::start()?;
    let (sender, signals) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || while awaited.wait().is_ok_and(|signal| sender.send(signal).is_ok()) {})?;
    Ok((keeper, signals, mask))
}

fn acquire(lock: &Lock, args: &Run, signals: &Receiver<Signal>) -> Result<Guard, Exit> {
    let wait = if args.no_wait { Duration::ZERO } else { args.wait.unwrap_or(Duration::MAX) };
    let ticket = lock.handle.start(|engine, now| engine.acquire(now, lock.terms.clone(), wait))?;
    let outcome = loop {
        let outcome = ticket.wait_for(WAITING_TICK, |engine, _, id| engine.take_outcome(id))?;
        if let Some(signal) = signals.try_iter().find(|signal| FORWARDED.contains(signal)) {
            let _ = ticket.run(Engine::end);
            return Err(Exit::quiet(die_of(signal as i32, false)));
        }
        if let Some(outcome) = outcome {
            break outcome;
        }
    };
    let cause = match outcome {
        Ok(Some(grant)) => return Ok(Guard::new(ticket, grant)),
        Ok(None) => format!("{} is busy", argument(&args.key)),
        Err(error) if is_about_the_lock(&error) => error.to_string(),
        Err(error) => return Err(error.into()),
    };
    Err(Exit::new(NOT_ACQUIRED, format!("not acquired: {cause}")))
}

/// Scripts take status 1 to mean that a later run may succeed, so a wrong setting must not get it.
fn is_about_the_lock(error: &Error) -> bool {
    matches!(error.code(), Some("GRACE" | "DEADLOCK" | "WRONGTYPE" | "OOM" | "QUEUEFULL"))
}

fn release(guard: Guard) -> Result<(), Error> {
    let (ticket, has_one_server) = (guard.ticket.clone(), guard.token().is_some());
    guard.release()?;
    // Among several servers one may well be down, and a late vote there blocks nobody by itself.
    if has_one_server {
        ticket.wait_for(SWEEP_TIME, |engine, _, id| (!engine.has_session(id)).then_some(()))?;
    }
    Ok(())
}

/// Why the hold will end when its time is up, if nothing changes.
fn prognosis(guard: &Guard) -> Error {
    guard.ticket.with(|engine, _, id| engine.prognosis(id)).unwrap_or_else(|error| error)
}

fn command(args: &Run, guard: &Guard) -> Command {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).env("DLOCK_KEY", &args.key).env("DLOCK_OWNER", guard.owner());
    match guard.token() {
        Some(token) => command.env("DLOCK_TOKEN", token.to_string()),
        // It may have come from an outer dlock.
        None => command.env_remove("DLOCK_TOKEN"),
    };
    command
}

/// The status that a shell gives to a death by `signal`. After Ctrl-C it dies in earnest, since
/// only that makes a shell give up its loop or script.
fn die_of(signal: i32, had_terminal: bool) -> u8 {
    if signal == SIGINT as i32 && io::stdin().is_terminal() {
        if had_terminal {
            // Our own group would have had this Ctrl-C too, had we not lent the terminal.
            let _ = killpg(getpgrp(), SIGINT);
        }
        let _ = raise(SIGINT).and_then(|()| SigSet::from(SIGINT).thread_unblock());
    }
    128 + signal as u8
}

/// A healthy lease never has less than two thirds left, so these must add up to less than that.
#[derive(Clone, Copy)]
struct Timing {
    /// From SIGTERM to SIGKILL.
    notice: Duration,
    /// From SIGKILL to the end of the lease.
    margin: Duration,
}

impl Timing {
    fn new(lease: Duration, kill_after: Option<Duration>) -> Self {
        let notice = kill_after.unwrap_or(lease / 10).min(lease / 3);
        Self { notice, margin: (lease / 10).min(Duration::from_secs(1)) }
    }

    /// When the group must be killed, unless the lease is renewed first.
    fn kill_at(self, guard: &Guard) -> Result<Instant, Error> {
        let kill_at = guard.ticket.valid_until()? - self.margin;
        if Instant::now() + self.notice < kill_at { Ok(kill_at) } else { Err(prognosis(guard)) }
    }
}

struct Supervisor<'a> {
    guard: &'a Guard,
    keeper: Keeper,
    signals: Receiver<Signal>,
    timing: Timing,
    /// The deadline that the keeper has.
    kill_at: Instant,
}

impl Supervisor<'_> {
    /// Returns when the whole group is gone. An error is the reason why it had to be stopped.
    fn see_out(mut self, job: &mut Job) -> Result<ExitStatus, Error> {
        let outcome = loop {
            job.tend();
            // After reaping, since it may be the keeper that has ended the command.
            if Instant::now() >= self.kill_at {
                break Err(prognosis(self.guard));
            }
            if let Some(ending) = job.ending {
                break Ok(ending);
            }
            if let Err(error) = self.follow_lease() {
                break Err(error);
            }
            let to_notice = self.kill_at - self.timing.notice - Instant::now();
            self.pass_signals(job, TICK.min(self.timing.margin).min(to_notice));
        };
        // Also after a normal end: what the command leaves behind must not run on unlocked.
        self.stop(job);
        outcome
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
        job.signal(SIGTERM);
        let kill_at = self.kill_at.min(Instant::now() + self.timing.notice);
        while !job.is_gone() && (job.ending.is_none() || kill_at.elapsed() < BURIAL_TIME) {
            if Instant::now() >= kill_at {
                job.signal(SIGKILL);
            }
            self.pass_signals(job, STOPPING_TICK);
            job.tend();
        }
    }

    fn pass_signals(&self, job: &Job, limit: Duration) {
        match self.signals.recv_timeout(limit) {
            Ok(SIGCHLD) | Err(_) => {}
            Ok(signal) => job.signal(signal),
        }
    }
}
