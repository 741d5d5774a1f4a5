//! One node's session, and the loop of polls that fetches its outcomes.

use super::backoff::Backoff;
use super::context::{Context, Id, Request, Transmit};
use redis::cmd;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// How long a poll blocks, and how much longer its reply may take.
const POLL_TIME: Duration = Duration::from_secs(2);
/// This spares a short hold its poll.
const POLL_DELAY: Duration = Duration::from_millis(100);

pub(super) struct Session {
    /// The acquisitions that listen, oldest first.
    pub members: BTreeSet<Id>,
    /// `None` while a poll is in flight.
    pub next_poll: Option<Instant>,
    cursor: u64,
    backoff: Backoff,
}

impl Session {
    pub fn new(now: Instant, id: u64) -> Self {
        let (members, next_poll) = (BTreeSet::new(), Some(now + POLL_DELAY));
        Self { members, next_poll, cursor: id, backoff: Backoff::default() }
    }

    /// For a request that waits for its outcome.
    pub fn hurry(&mut self, now: Instant) {
        if self.backoff.count == 0 {
            self.next_poll = self.next_poll.map(|_| now);
        }
    }

    /// `key` takes the poll to the session's node.
    pub fn poll(&mut self, cx: &mut Context, id: u64, key: &[u8]) {
        let mut command = cmd("DLOCK.POLL");
        command.arg((key, &cx.session_name, self.cursor, POLL_TIME.as_millis() as u64));
        cx.transmits.push(Transmit {
            request: Request::Poll(id),
            slot: redis::cluster_routing::Slot::for_key(key),
            command: command.get_packed_command(),
            deadline: cx.now + POLL_TIME * 2,
        });
        self.next_poll = None;
    }

    pub fn acknowledge(&mut self, now: Instant, cursor: u64) {
        (self.cursor, self.next_poll, self.backoff) = (cursor, Some(now), Backoff::default());
    }

    pub fn back_off(&mut self, cx: &mut Context) {
        self.next_poll = Some(cx.now + self.backoff.next(&mut cx.rng));
    }
}
