//! What all acquisitions share, and what they put out.

use fastrand::Rng;
use redis::cluster_routing::Slot;
use std::time::{Duration, Instant};

/// Names an acquisition or a request. None is used twice.
pub(crate) type Id = u64;

/// Comes back with a command's reply.
#[derive(Clone, Copy)]
pub(crate) enum Request {
    Numbered(Id),
    /// It has the session's id. It blocks, so nothing may be sent behind it.
    Poll(u64),
}

impl Request {
    pub fn is_poll(self) -> bool {
        matches!(self, Self::Poll(_))
    }
}

/// A command to send once. The driver must report a reply or a failure for each.
pub(crate) struct Transmit {
    pub request: Request,
    pub slot: Slot,
    pub command: Vec<u8>,
    pub deadline: Instant,
}

pub(super) struct Context {
    pub now: Instant,
    /// The time limit of a call that does not wait.
    pub timeout: Duration,
    pub foreign_is_busy: bool,
    pub session_name: String,
    pub transmits: Vec<Transmit>,
    pub rng: Rng,
    pub last_id: Id,
    /// When the acquisition that is being advanced next has something to do.
    pub wake: Option<Instant>,
    /// Its callers should look at it again.
    pub has_news: bool,
}

impl Context {
    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// Whether it is `moment` yet. If not, the acquisition is woken then.
    pub fn has_come(&mut self, moment: Instant) -> bool {
        if moment > self.now {
            self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
        }
        moment <= self.now
    }
}
