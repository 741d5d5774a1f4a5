//! What is known of one server, Sentinel service or Cluster, and of the subscription to it.

use crate::error::Error;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// How long waiters hold back for a subscription that is being made, before they poll.
const OPENING_TIME: Duration = Duration::from_millis(500);
/// The least time from one subscription to the next.
const REOPEN_PERIOD: Duration = Duration::from_millis(250);
/// How long to do without a subscription that an ACL has forbidden.
const FORBIDDEN_TIME: Duration = Duration::from_secs(60);
/// How far a message may trail the reply that shows its grant.
const MESSAGE_DELAY: Duration = Duration::from_millis(200);

/// An order to subscribe to the client's channel.
#[derive(Clone, Copy)]
pub(crate) struct Subscribe {
    pub server: usize,
    /// Tells this subscription from earlier ones.
    pub serial: u64,
}

enum Subscription {
    Closed,
    Opening {
        until: Instant,
    },
    /// `epoch` counts the changes of primary that the driver had seen.
    Open {
        epoch: u64,
    },
}

/// Whether a waiter can be told of its grant.
pub(super) enum Channel {
    Ready,
    /// It should be by then.
    Soon(Instant),
    Missing,
}

pub(crate) struct Peer {
    pub(super) timeout: Duration,
    pub(super) foreign_is_busy: bool,
    /// The sessions that rest on the subscription, or on the connection that took their place.
    pub(super) parked: BTreeSet<u64>,
    /// Something has happened after which those must ask again.
    pub(super) is_disturbed: bool,
    /// When a message that should have come is overdue.
    pub(super) message_due: Option<Instant>,
    pub(super) serial: u64,
    pub(super) must_subscribe: bool,
    subscription: Subscription,
    reopen_at: Option<Instant>,
}

impl Peer {
    pub fn new(timeout: Duration, foreign_is_busy: bool) -> Self {
        Self {
            timeout,
            foreign_is_busy,
            parked: BTreeSet::new(),
            is_disturbed: false,
            message_due: None,
            serial: 0,
            must_subscribe: false,
            subscription: Subscription::Closed,
            reopen_at: None,
        }
    }

    /// How long one attempt may take: short enough to leave time for a second.
    pub(super) fn reply_time(&self) -> Duration {
        self.timeout / 2
    }

    pub(super) fn is_busy_signal(&self, error: &Error) -> bool {
        self.foreign_is_busy && error.code() == Some("WRONGTYPE")
    }

    /// Starts a subscription if there is none.
    pub(super) fn channel(&mut self, now: Instant) -> Channel {
        if self.message_due.is_some_and(|due| due <= now) {
            self.close();
        }
        match self.subscription {
            Subscription::Open { .. } => Channel::Ready,
            Subscription::Opening { until } if now < until => Channel::Soon(until),
            Subscription::Closed if self.reopen_at.is_none_or(|at| at <= now) => {
                let until = now + OPENING_TIME.min(self.reply_time());
                self.subscription = Subscription::Opening { until };
                (self.must_subscribe, self.reopen_at) = (true, Some(now + REOPEN_PERIOD));
                Channel::Soon(until)
            }
            _ => Channel::Missing,
        }
    }

    pub(super) fn open(&mut self, epoch: u64) {
        (self.subscription, self.is_disturbed) = (Subscription::Open { epoch }, true);
    }

    pub(super) fn close(&mut self) {
        (self.subscription, self.message_due) = (Subscription::Closed, None);
        self.serial += 1;
        self.is_disturbed = true;
    }

    pub(super) fn forbid(&mut self, now: Instant) {
        self.close();
        self.reopen_at = Some(now + FORBIDDEN_TIME);
    }

    /// A waiter has found its grant before any message told it.
    pub(super) fn expect_message(&mut self, now: Instant) {
        self.message_due.get_or_insert(now + MESSAGE_DELAY);
    }

    /// Learns from any reply.
    pub(super) fn observe(&mut self, epoch: u64, error: Option<&Error>) {
        // A former primary keeps its subscribers, and has nothing to tell them.
        if matches!(self.subscription, Subscription::Open { epoch: known } if known < epoch) {
            self.close();
        }
        self.is_disturbed |= error.is_some_and(Error::spoils_connection);
    }
}
