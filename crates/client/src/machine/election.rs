//! Taking a lock from independent servers, in rounds. It cannot use their queues, which could each
//! put a different waiter first and so deadlock.

use super::backoff::Backoff;
use super::context::Context;
use super::hold::{Hold, Standing, Vote};
use super::time_limit::TimeLimit;
use crate::error::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

/// Rivals that ask at the same moment can split the vote so that nobody wins. Even a caller that
/// does not wait plays this many more rounds then, or a job that all of them run would be skipped.
const REMATCHES: usize = 4;
/// Rivals that split the live servers must not all sit waiting for a silent one.
const STALL_TIME: Duration = Duration::from_millis(500);

pub(super) struct Election {
    pub limit: TimeLimit,
    backoff: Backoff,
    rematches: usize,
    /// Enough servers have answered once, so a wait goes on through their failures.
    is_under_way: bool,
    /// When a server first said in this round that the lock is busy.
    contested: Option<Instant>,
}

impl Election {
    pub fn new(limit: TimeLimit) -> Self {
        let backoff = Backoff::default();
        Self { limit, backoff, rematches: 0, is_under_way: false, contested: None }
    }

    /// Whether a round that is not won yet should be given up.
    pub fn is_round_over(&mut self, cx: &mut Context, round: &Hold) -> bool {
        let busy = count(round, |standing| matches!(standing, Standing::Busy));
        if busy > 0 {
            self.contested.get_or_insert(cx.now);
        }
        // A try needs the other answers all the same, to tell a split vote from a busy lock.
        let is_hopeless = self.limit.waits && round.votes.len() - busy < cx.needed;
        count(round, |standing| matches!(standing, Standing::Asked)) == 0
            || is_hopeless
            || self.contested.is_some_and(|since| cx.has_come(since + STALL_TIME))
            || self.limit.deadline.is_some_and(|deadline| cx.has_come(deadline))
    }

    /// The pause before the next round, or `None` if the lock is busy and there is to be none.
    pub fn after_defeat(&mut self, cx: &mut Context, round: &Hold) -> Result<Option<Duration>> {
        let is_contested = self.contested.take().is_some();
        let failure = |vote: &Vote| match &vote.standing {
            Standing::Failed(error) => Some(error.clone()),
            Standing::Asked if !is_contested => Some(Error::silence("a server")),
            Standing::Held(lease) if lease.end() <= cx.now => Some(Error::silence("a server")),
            _ => None,
        };
        let failures: Vec<_> = round.votes.iter().filter_map(failure).collect();
        let lasting = failures.iter().filter(|error| !error.is_postponement()).count();
        self.is_under_way |= round.votes.len() - lasting >= cx.needed;
        let is_over = self.limit.is_over(cx.now);
        let had_votes = round.votes.iter().any(|vote| vote.end().is_some());
        match diagnose(cx, &failures) {
            Some(error) if error.may_pass() && self.is_under_way && !is_over => {}
            // A server that says so knows better than those that may have forgotten.
            Some(error) if error.kind() == ErrorKind::Grace && self.limit.waits && is_contested => {
                return Ok(None);
            }
            Some(error) => return Err(error),
            None if !self.limit.waits && had_votes && self.rematches < REMATCHES => {
                self.rematches += 1;
            }
            None if is_over => return Ok(None),
            None => {}
        }
        let pause = self.backoff.next(&mut cx.rng);
        Ok(Some(if self.limit.waits { pause.min(self.limit.left(cx.now)) } else { pause }))
    }
}

fn count(round: &Hold, test: fn(&Standing) -> bool) -> usize {
    round.votes.iter().filter(|vote| test(&vote.standing)).count()
}

/// An error if the failures alone rule out a quorum. Otherwise the lock is just busy.
fn diagnose(cx: &Context, failures: &[Error]) -> Option<Error> {
    let (servers, needed) = (cx.peers.len(), cx.needed);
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
