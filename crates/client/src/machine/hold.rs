//! A hold on each of its peers: renewing it, and how long it can be relied on.

use super::backoff::Backoff;
use super::claim::Claim;
use super::context::{Context, Request};
use super::link::{Link, Reply};
use crate::error::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often to ask a server that has not granted a lock which a majority has.
const TOP_UP_PERIOD: Duration = Duration::from_secs(1);
const ROUNDING: Duration = Duration::from_millis(2);

/// A server's promise of `left`, in reply to a command that was sent at `start`.
#[derive(Clone, Copy)]
pub(super) struct Lease {
    pub token: u64,
    pub start: Instant,
    pub left: Duration,
}

impl Lease {
    pub fn end(&self) -> Instant {
        self.start + less_drift(self.left)
    }
}

/// Allows for clocks that run 1% apart, and for the server's rounding.
fn less_drift(time: Duration) -> Duration {
    time.saturating_sub(time / 100 + ROUNDING)
}

/// Where a hold stands on one peer.
pub(super) enum Standing {
    Asked,
    Busy,
    Failed(Error),
    Held(Lease),
    /// The server has denied the hold with this token.
    Lost(u64, Error),
}

pub(super) struct Vote {
    pub link: Link,
    pub standing: Standing,
}

impl Vote {
    pub fn end(&self) -> Option<Instant> {
        match self.standing {
            Standing::Held(lease) => Some(lease.end()),
            _ => None,
        }
    }
}

enum Phase {
    Voting,
    Holding,
    /// Final, whatever the servers say later: the holder may already have been told.
    Lost(Error),
}

pub(super) struct Hold {
    pub claim: Arc<Claim>,
    pub votes: Vec<Vote>,
    /// The fencing token, if there is just one peer.
    pub token: Option<u64>,
    needed: usize,
    phase: Phase,
    /// The servers enforce the cap each from its own grant, which may come late. This is for the
    /// hold as a whole.
    cap: Option<Instant>,
    /// Why renewals are not extending the hold, if they are not.
    obstacle: Option<Error>,
}

impl Hold {
    /// A hold that has yet to ask every peer.
    pub fn voting(cx: &mut Context, claim: Arc<Claim>) -> Self {
        let servers = 0..cx.peers.len();
        let vote =
            |server| Vote { link: Link::new(cx, server, claim.clone()), standing: Standing::Asked };
        let votes = servers.map(vote).collect();
        Self::new(cx, claim, votes)
    }

    /// A hold that the only peer has granted.
    pub fn granted(cx: &Context, link: Link, lease: Lease) -> Self {
        let claim = link.claim.clone();
        let mut hold = Self::new(cx, claim, vec![Vote { link, standing: Standing::Asked }]);
        (hold.phase, hold.token) = (Phase::Holding, Some(lease.token));
        hold.extend(0, lease);
        hold
    }

    fn new(cx: &Context, claim: Arc<Claim>, votes: Vec<Vote>) -> Self {
        let cap = claim.terms.max_hold.map(|cap| cx.now + less_drift(cap));
        let (needed, phase) = (cx.needed, Phase::Voting);
        Self { claim, votes, token: None, needed, phase, cap, obstacle: None }
    }

    /// Ends the voting if enough peers have granted the lock.
    pub fn win(&mut self, now: Instant) -> bool {
        let has_won = self.quorum_end().is_some_and(|end| end > now);
        if has_won {
            self.phase = Phase::Holding;
        }
        has_won
    }

    /// Until when the hold can be relied on. Every look and every change first notes a lapse, so
    /// that a renewal that is answered too late cannot cover one up.
    pub fn valid_until(&mut self, now: Instant) -> Result<Instant> {
        if let Phase::Lost(error) = &self.phase {
            return Err(error.clone());
        }
        self.quorum_end().filter(|&end| end > now).ok_or_else(|| {
            let error = self.cause_of_loss();
            if matches!(self.phase, Phase::Holding) {
                self.phase = Phase::Lost(error.clone());
            }
            error
        })
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.phase, Phase::Lost(_))
    }

    /// A lost hold is not renewed, and not released either: what is left of it protects a holder
    /// that is still stopping.
    pub fn advance(&mut self, cx: &mut Context) {
        for index in 0..self.votes.len() {
            if let Some((request, reply)) = self.votes[index].link.poll(cx) {
                let _ = self.valid_until(cx.now);
                self.handle_reply(cx, index, request, reply);
            }
        }
        match self.valid_until(cx.now) {
            Ok(end) => drop(cx.has_come(end)),
            Err(_) if self.is_lost() => return,
            Err(_) => {}
        }
        let period = self.claim.terms.renewal_period();
        for Vote { link, standing } in &mut self.votes {
            match standing {
                Standing::Lost(..) => {}
                _ if !link.is_ready(cx) => {}
                Standing::Held(lease) => link.send(cx, &self.claim.renew(lease.token), period),
                // A lock that was won with a bare majority would not survive a failure.
                _ => link.send_try(cx, period),
            }
        }
    }

    fn handle_reply(&mut self, cx: &mut Context, index: usize, request: Request, reply: Reply) {
        let (start, terms) = (request.sent, &self.claim.terms);
        let period = terms.renewal_period();
        let Vote { link, standing } = &mut self.votes[index];
        let refusal = match (&*standing, reply) {
            (&Standing::Held(lease), Ok(left)) => {
                let left = Duration::from_millis(left.unwrap_or_default());
                return self.extend(index, Lease { start, left, ..lease });
            }
            (Standing::Held(_), Err(error)) if error.ends_hold() => return self.deny(index, error),
            // Any other refusal leaves the lease standing, and may pass before it ends.
            (Standing::Held(_), Err(error)) => {
                self.obstacle = Some(error);
                return link.back_off(cx, period / 4);
            }
            (_, Ok(Some(token))) => {
                return self.extend(index, Lease { token, start, left: terms.lease() });
            }
            (_, Ok(None)) => Standing::Busy,
            (_, Err(error)) if cx.peers[index].is_busy_signal(&error) => Standing::Busy,
            // An idle connection may have been closed since its last use.
            (_, Err(error)) if error.is_broken_connection() && link.backoff.count == 0 => {
                return link.back_off(cx, Duration::ZERO);
            }
            (_, Err(error)) => Standing::Failed(error),
        };
        *standing = refusal;
        (link.not_before, link.backoff) = (cx.now + TOP_UP_PERIOD.min(period), Backoff::default());
    }

    fn extend(&mut self, index: usize, lease: Lease) {
        let Vote { link, standing } = &mut self.votes[index];
        *standing = Standing::Held(lease);
        link.not_before = lease.start + self.claim.terms.renewal_period();
        link.backoff = Backoff::default();
        self.obstacle = (lease.left + ROUNDING < self.claim.terms.lease()).then(capped);
    }

    /// Records that a server says that the hold is gone.
    pub fn deny(&mut self, index: usize, denial: Error) {
        let standing = &mut self.votes[index].standing;
        if let Standing::Held(lease) = *standing {
            *standing = Standing::Lost(lease.token, denial);
        }
    }

    /// The moment after which too few servers are known to hold.
    fn quorum_end(&self) -> Option<Instant> {
        let ends = || self.votes.iter().filter_map(Vote::end);
        let is_covered = |end: &Instant| ends().filter(|other| other >= end).count() >= self.needed;
        let end = ends().filter(is_covered).max()?;
        Some(self.cap.map_or(end, |cap| cap.min(end)))
    }

    /// Why the hold has ended, or else why it will if nothing changes.
    pub fn cause_of_loss(&self) -> Error {
        let denial = self.votes.iter().find_map(|vote| match &vote.standing {
            Standing::Lost(_, error) => Some(error),
            _ => None,
        });
        let unconfirmed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unconfirmed, format!("the lock cannot be confirmed: {cause}"))
        };
        match (self.quorum_end(), denial, &self.obstacle) {
            (None, Some(denial), _) => denial.clone().into_loss(),
            (Some(end), ..) if Some(end) == self.cap => capped(),
            (.., Some(obstacle)) if obstacle.kind() == ErrorKind::Lost => obstacle.clone(),
            (.., Some(obstacle)) => unconfirmed(obstacle),
            _ => unconfirmed(&"no renewal came in time"),
        }
    }
}

fn capped() -> Error {
    Error::new(ErrorKind::Lost, "the lock is lost: it has reached its maximum hold")
}
