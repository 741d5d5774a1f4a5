//! What the clients sent and saw, and when faults were at work. This is all that the checker gets.

use crate::faults::Fault;
use std::fmt;
use std::time::Duration;

/// Time since the start of the run, on the one monotonic clock that all clients share.
pub type Moment = Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Exclusive,
    Shared,
    Semaphore(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    Try,
    Wait(Duration),
    Queue(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub mode: Mode,
    pub lease: Duration,
    pub waiting: Waiting,
    /// The `MAXHOLD` of a hold that the server renews.
    pub autorenew: Option<Duration>,
    pub weight: usize,
    /// `MINHOLD`.
    pub minimum: Option<Duration>,
    pub keep: Option<Duration>,
    /// The token of an outer hold.
    pub holding: Option<u64>,
    /// It is for several locks. The history has the operation once for each.
    pub spans_locks: bool,
}

impl Request {
    pub const fn plain(mode: Mode, lease: Duration, waiting: Waiting) -> Self {
        let (autorenew, minimum, keep, holding) = (None, None, None, None);
        Self {
            mode,
            lease,
            waiting,
            autorenew,
            weight: 1,
            minimum,
            keep,
            holding,
            spans_locks: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Acquire(Request),
    /// To depth 2.
    Reenter {
        lease: Duration,
    },
    Renew {
        lease: Duration,
        autorenew: bool,
    },
    Check,
    Downgrade,
    Release {
        depth: u32,
    },
    /// Of the counter that the lock guards.
    Read,
    Write(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the token.
    Granted(u64),
    /// The lock is taken, or the wait ran out.
    Busy,
    Deadlock,
    /// A depth, the milliseconds left, or the counter's value.
    Number(u64),
    /// The server does not have the hold as the client left it.
    NotHeld,
    /// The counter has seen a later token.
    Fenced,
    /// Refused with this code and without effect.
    Retry(&'static str),
    /// The command may or may not have run.
    NoAnswer,
    Unexpected(String),
}

impl Outcome {
    pub fn is_verdict(&self) -> bool {
        !matches!(self, Self::Retry(_) | Self::NoAnswer)
    }
}

/// Who answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// With its port.
    Server(u16),
    /// The Rust client, for whichever servers it asked.
    Library,
    Counter,
}

/// One attempt. A resend is another operation of the same owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Op {
    pub lock: String,
    /// Names one acquisition.
    pub owner: u64,
    pub place: Place,
    pub sent: Moment,
    /// For `QUEUE`, when the outcome was published.
    pub answered: Moment,
    pub call: Call,
    pub outcome: Outcome,
}

/// For how long one kind of lease was not granted.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    /// The longest time in which no server granted.
    pub outage: Duration,
    /// The longest time in which the final primary ran as the primary and did not grant.
    pub longest: Duration,
    /// The next longest.
    pub second: Duration,
    /// What the guarantees allow for `longest`.
    pub limit: Duration,
}

/// From the start of a fault until the servers are whole again.
#[derive(Clone, Debug)]
pub struct Outage {
    pub fault: Fault,
    pub start: Moment,
    pub end: Moment,
    pub failed_over: bool,
    /// Whether a server may forget ordinary holds, as after an unplanned failover.
    pub forgets_holds: bool,
    /// Of ordinary leases and of long ones, if the group recovered.
    pub pauses: Option<[Pause; 2]>,
}

impl Outage {
    /// It excuses what it can until it is over, so that a stuck run is not blamed twice.
    pub fn begun(fault: Fault, start: Moment) -> Self {
        let (end, failed_over, forgets_holds) = (Moment::MAX, false, true);
        Self { fault, start, end, failed_over, forgets_holds, pauses: None }
    }
}

#[derive(Default)]
pub struct History {
    /// In the order in which they were sent.
    pub ops: Vec<Op>,
    pub outages: Vec<Outage>,
}

impl fmt::Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lock, owner, place, call, outcome, .. } = self;
        let (sent, answered) = (self.sent.as_secs_f64(), self.answered.as_secs_f64());
        write!(
            out,
            "{sent:.6} {answered:.6} {lock} owner {owner} {place:?} {call:?} -> {outcome:?}"
        )
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failover = if self.failed_over { ", a failover" } else { "" };
        write!(out, "{:.6} {}{failover}", self.start.as_secs_f64(), self.fault)?;
        let kinds = ["ordinary", "long"].into_iter().zip(self.pauses.into_iter().flatten());
        for (kind, Pause { outage, longest, second, limit }) in kinds {
            write!(out, "; {kind}: {longest:.2?} of {limit:?}, {second:.2?}, outage {outage:.2?}")?;
        }
        Ok(())
    }
}
