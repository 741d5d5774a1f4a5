//! Taking a lock in rounds. It cannot wait in the servers' queues, which could each put a different
//! waiter first and so deadlock.

use super::votes::Votes;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::Lock;
use crate::machine::{Backoff, Standing, TimeLimit};
use crate::runtime::{watch, watch_until};
use std::time::{Duration, Instant};

/// Rivals that ask at the same moment can split the vote so that nobody wins. Even a caller that
/// does not wait plays this many more rounds then, or a job that all of them run would be skipped.
const REMATCHES: usize = 4;
/// Rivals that split the live servers must not all sit waiting for a silent one.
const STALL_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Tally {
    granted: usize,
    busy: usize,
    awaited: usize,
    failures: Vec<Error>,
}

impl Tally {
    fn of(votes: &Votes) -> Self {
        let mut tally = Self::default();
        for ticket in &votes.tickets {
            match ticket.standing() {
                Standing::Held(_) => tally.granted += 1,
                Standing::Asking(None) => tally.awaited += 1,
                Standing::Failed(error) if error.is_busy() => tally.busy += 1,
                Standing::Asking(Some(error)) | Standing::Failed(error) => {
                    tally.failures.push(error)
                }
                Standing::Lost(_) => tally.failures.push(Error::silence("a server")),
            }
        }
        tally
    }
}

/// `None` means that the lock is busy.
pub(crate) async fn elect(lock: &Lock, wait: Duration) -> Result<Option<Votes>> {
    let (servers, needed) = (lock.handle.servers.len(), lock.handle.needed);
    let timeout = lock.handle.servers.iter().map(|it| it.timeout).max().unwrap_or_default();
    let (limit, waits) = (TimeLimit::new(Instant::now(), wait, timeout), !wait.is_zero());
    let (mut backoff, mut is_under_way) = (Backoff::default(), false);
    loop {
        // A new owner each round, so that a late undo cannot hit a later win.
        let mut votes = Votes::ask(lock, limit)?;
        // A try needs the other answers all the same, to tell a split vote from a busy lock.
        let is_decided = |it: &Tally| {
            it.granted >= needed || it.awaited == 0 || (waits && servers - it.busy < needed)
        };
        let first_news = || Some(Tally::of(&votes)).filter(|it| is_decided(it) || it.busy > 0);
        watch(&votes.tickets, first_news).await;
        let soon = limit.deadline.into_iter().fold(Instant::now() + STALL_TIME, Instant::min);
        watch_until(&votes.tickets, soon, || is_decided(&Tally::of(&votes))).await;
        if votes.win() {
            return Ok(Some(votes));
        }
        let tally = Tally::of(&votes);
        votes.give_back(limit.deadline).await;

        // Once enough servers have answered, a wait goes on through their failures.
        let lasting = tally.failures.iter().filter(|error| !error.is_postponement()).count();
        is_under_way |= servers - lasting >= needed;
        let left = limit.left(Instant::now());
        let has_time = limit.deadline.is_none_or(|deadline| Instant::now() + STALL_TIME < deadline);
        match diagnose(servers, needed, &tally.failures) {
            Some(error) if error.may_pass() && is_under_way && !left.is_zero() => {}
            // A server that says so knows better than those that may have forgotten.
            Some(error) if error.kind() == ErrorKind::Grace && waits && tally.busy > 0 => {
                return Ok(None);
            }
            Some(error) => return Err(error),
            None if !waits && tally.granted > 0 && backoff.count < REMATCHES && has_time => {}
            None if left.is_zero() => return Ok(None),
            None => {}
        }
        let pause = backoff.next(&mut fastrand::Rng::new());
        let resume_at = Instant::now() + if waits { pause.min(left) } else { pause };
        watch_until(&votes.tickets, resume_at, || false).await;
    }
}

/// An error if the failures alone rule out a quorum. Otherwise the lock is just busy.
fn diagnose(servers: usize, needed: usize, failures: &[Error]) -> Option<Error> {
    if servers - failures.len() >= needed {
        return None;
    }
    // Grace is the cause only if waiting it out would be enough.
    let lasting = failures.iter().filter(|error| error.kind() != ErrorKind::Grace);
    let cause = match lasting.clone().count() {
        count if servers - count >= needed => {
            failures.iter().find(|error| error.kind() == ErrorKind::Grace)?
        }
        _ => lasting.max_by_key(|error| error.is_transient())?,
    };
    let causes: Vec<_> = failures.iter().map(Error::to_string).collect();
    let message = format!("{needed} of {servers} servers are needed: {}", causes.join("; "));
    Some(cause.clone().with_message(message))
}
