//! `dlock run`: waits for the lock, runs the command under it, and says how that went.

use super::args::Run;
use super::exit::{CANNOT_RUN, Exit, LOST, NOT_ACQUIRED, NOT_FOUND, USAGE};
use super::ffi;
use super::holding::{self, Holding};
use super::job::Job;
use super::keeper::Keeper;
use super::output::{argument, report, say};
use super::supervisor::{Supervisor, Timing};
use crate::error::{Error, ErrorKind};
use crate::grant::Grant;
use crate::guard::Guard;
use crate::lock::Lock;
use crate::runtime::{Sender, await_endings, block_for};
use nix::sys::signal::Signal::{
    self, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTOU, SIGUSR1, SIGUSR2,
    SIGWINCH,
};
use nix::sys::signal::{SigSet, SigmaskHow, killpg, raise};
use nix::unistd::getpgrp;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// These end a wait, and once the command runs they are passed on to it.
const FORWARDED: [Signal; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
/// How often a wait looks for signals.
const WAITING_TICK: Duration = Duration::from_millis(20);

pub fn run(args: &Run) -> u8 {
    let status = match run_under_lock(args) {
        Ok(Some(status)) => status,
        Ok(None) => {
            if !args.quiet {
                say(format!("not acquired: {} is busy", name(args)));
            }
            return args.conflict_exit_code.unwrap_or(NOT_ACQUIRED);
        }
        Err(exit) => report(exit),
    };
    // `-E 0` asks for a busy lock to count as success, so it reserves nothing.
    if status == 0 || args.conflict_exit_code != Some(status) {
        return status;
    }
    let substitute = if status == 1 { 2 } else { 1 };
    say(format!("exiting with {substitute} in place of {status}, which -E keeps for a busy lock"));
    substitute
}

/// The command's status, or `None` if the lock is busy.
fn run_under_lock(args: &Run) -> Result<Option<u8>, Exit> {
    let lock = describe(args)?;
    let cannot_start = |error| Exit::new(CANNOT_RUN, format!("cannot start: {error}"));
    let (sender, signals) = mpsc::channel();
    let (keeper, mask) = prepare(sender.clone()).map_err(cannot_start)?;
    let (outer, start) = (Holding::inherited(), Instant::now());
    let lock = outer.declare(lock);
    let Some(guard) = acquire(&lock, args, &signals)? else { return Ok(None) };
    let words = args.words();
    if args.verbose {
        say(format!("getting lock took {:.6} seconds", start.elapsed().as_secs_f64()));
        say(format!("executing {}", argument(&words[0])));
    }
    let mut command = command(&words, &guard);
    command.env(holding::VARIABLE, outer.with(&lock, &guard));
    let timing = Timing::new(lock.terms.lease(), args.kill_after);
    let kill_at = timing.kill_at(&guard).map_err(|error| Exit::new(LOST, error))?;
    keeper.set_deadline(kill_at);
    let mut job = Job::start(command, &keeper, mask).map_err(|error| {
        let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
        Exit::new(status, format!("cannot run {}: {error}", argument(&words[0])))
    })?;
    let supervisor = Supervisor { guard: &guard, keeper, signals, timing, kill_at };
    let outcome = supervisor.see_out(&mut job, sender);
    let had_terminal = job.reclaim_terminal();
    let released = guard.release();
    let ending = outcome.map_err(|error| Exit::new(LOST, error))?;
    match released {
        Err(error) if matches!(error.kind(), ErrorKind::Lost | ErrorKind::Unconfirmed) => {
            return Err(Exit::new(LOST, error));
        }
        Err(error) => say(format!("the lock may stay until its lease ends: {error}")),
        Ok(()) => {}
    }
    Ok(Some(match ending.signal() {
        Some(signal) => die_of(signal, had_terminal),
        None => ending.code().unwrap_or_default() as u8,
    }))
}

/// The lock, as a message names it.
fn name(args: &Run) -> String {
    args.keys().map(argument).collect::<Vec<_>>().join(" or ")
}

fn describe(args: &Run) -> Result<Lock, Error> {
    let client = args.servers.client(args.quorum)?;
    let lease = args.max_hold.map_or(args.lease, |cap| cap.min(args.lease));
    let mut lock = client.lock_all(args.keys().map(|key| key.as_bytes())).lease(lease);
    if let Some(label) = &args.label {
        lock = lock.label(label);
    }
    if args.shared {
        lock = lock.shared();
    }
    if let Some(limit) = args.limit {
        lock = lock.limit(limit);
    }
    if let Some(weight) = args.weight {
        lock = lock.weight(weight);
    }
    if let Some(time) = args.min_hold {
        lock = lock.min_hold(time);
    }
    if let Some(cap) = args.max_hold {
        lock = lock.max_hold(cap);
    }
    Ok(lock)
}

/// Turns signals into messages and starts the keeper. Also returns the signal mask as it was.
fn prepare(sender: mpsc::Sender<Signal>) -> io::Result<(Keeper, SigSet)> {
    ffi::keep_exit_statuses()?;
    let wanted = FORWARDED.into_iter().filter(|&signal| !ffi::is_ignored(signal));
    let awaited: SigSet = wanted.chain([SIGCHLD, SIGWINCH]).collect();
    // A stopped dlock would renew nothing.
    let mask = (awaited | SIGTSTP | SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let keeper = Keeper::start()?;
    thread::Builder::new()
        .spawn(move || while awaited.wait().is_ok_and(|signal| sender.send(signal).is_ok()) {})?;
    Ok((keeper, mask))
}

fn acquire(lock: &Lock, args: &Run, signals: &Receiver<Signal>) -> Result<Option<Guard>, Exit> {
    let outcome = match await_grant(lock, args.patience(), signals) {
        Ok(outcome) => outcome,
        Err(signal) => return Err(Exit::quiet(die_of(signal as i32, false))),
    };
    let cause = match outcome {
        Ok(grant) => return Ok(grant.map(Guard::new)),
        Err(error) if error.kind() == ErrorKind::Deadlock => {
            let cause = "cannot be granted while the dlock run around this one holds its lock";
            format!("{} {cause}: {error}", name(args))
        }
        Err(error) if error.code() == Some("CROSSSLOT") => return Err(Exit::new(USAGE, error)),
        Err(error) if is_about_the_lock(&error) => error.to_string(),
        Err(error) => return Err(error.into()),
    };
    Err(Exit::new(NOT_ACQUIRED, format!("not acquired: {cause}")))
}

/// A signal ends the wait, and gives back a grant that has crossed with it.
fn await_grant(
    lock: &Lock,
    wait: Duration,
    signals: &Receiver<Signal>,
) -> Result<Result<Option<Grant>, Error>, Signal> {
    let mut acquisition = pin!(Grant::acquire(lock, wait, Sender::Background));
    loop {
        let outcome = block_for(WAITING_TICK, acquisition.as_mut());
        if let Some(signal) = signals.try_iter().find(|signal| FORWARDED.contains(signal)) {
            return Err(signal);
        }
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
    }
}

/// Scripts take status 1 to mean that a later run may succeed, so a wrong setting must not get it.
fn is_about_the_lock(error: &Error) -> bool {
    matches!(error.code(), Some("GRACE" | "WRONGTYPE" | "OOM" | "QUEUEFULL"))
}

fn command(words: &[OsString], guard: &Guard) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command.env("DLOCK_KEY", OsStr::from_bytes(guard.key())).env("DLOCK_OWNER", guard.owner());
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
        // A death by a signal runs no exit handler.
        await_endings();
        if had_terminal {
            // Our own group would have had this Ctrl-C too, had we not lent the terminal.
            let _ = killpg(getpgrp(), SIGINT);
        }
        let _ = raise(SIGINT).and_then(|()| SigSet::from(SIGINT).thread_unblock());
    }
    128 + signal as u8
}
