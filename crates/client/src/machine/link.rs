//! A claim's commands to one peer, one at a time, and what they may have left there.

use super::backoff::Backoff;
use super::claim::{Claim, Place};
use super::context::{Context, Id, Request, Transmit, Verb};
use crate::error::{Error, Result};
use redis::{Cmd, Value};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long an acquire that got no reply is thought able to reach the server.
pub(super) const DOUBT_TIME: Duration = Duration::from_secs(60);
/// The driver gets this long to report a time-out itself, since it knows more about the cause.
const REPORT_TIME: Duration = Duration::from_millis(100);

/// A reply's number, or `None` for null.
pub(super) type Reply = Result<Option<u64>>;

pub(super) struct Link {
    pub id: Id,
    pub server: usize,
    pub claim: Arc<Claim>,
    /// Nothing is sent before this.
    pub not_before: Instant,
    pub backoff: Backoff,
    /// The server may have a place or a hold for the owner.
    pub is_dirty: bool,
    pub has_queued: bool,
    /// Acquires on which the driver has yet to report.
    pub in_flight: usize,
    /// Until when a lost acquire may still arrive.
    pub doubt_until: Option<Instant>,
    /// The request whose reply is awaited, and until when.
    pending: Option<(Request, Instant)>,
    reply: Option<Reply>,
}

impl Link {
    pub fn new(cx: &mut Context, server: usize, claim: Arc<Claim>) -> Self {
        Self {
            id: cx.new_id(),
            server,
            claim,
            not_before: cx.now,
            backoff: Backoff::default(),
            is_dirty: false,
            has_queued: false,
            in_flight: 0,
            doubt_until: None,
            pending: None,
            reply: None,
        }
    }

    pub fn pending(&self) -> Option<Request> {
        self.pending.map(|(request, _)| request)
    }

    /// Whether the next command is due.
    pub fn is_ready(&self, cx: &mut Context) -> bool {
        self.pending.is_none() && cx.has_come(self.not_before)
    }

    /// Stops waiting for a reply, so that the next command can go at once.
    pub fn interrupt(&mut self, now: Instant) {
        (self.pending, self.reply, self.not_before) = (None, None, now);
    }

    /// Sends a command that cannot make a hold, and waits at most `limit` for its reply.
    pub fn send(&mut self, cx: &mut Context, command: &Cmd, limit: Duration) {
        self.transmit(cx, Verb::Other, command, limit.min(cx.peers[self.server].reply_time()));
    }

    /// `verb` must match the place that the command asks for.
    pub fn send_acquire(&mut self, cx: &mut Context, verb: Verb, command: &Cmd, limit: Duration) {
        self.in_flight += 1;
        self.has_queued |= verb != Verb::Try;
        self.transmit(cx, verb, command, limit);
    }

    pub fn send_try(&mut self, cx: &mut Context, limit: Duration) {
        let peer = &cx.peers[self.server];
        let command = self.claim.acquire(Place::None);
        self.send_acquire(cx, Verb::Try, &command, limit.min(peer.reply_time()));
    }

    fn transmit(&mut self, cx: &mut Context, verb: Verb, command: &Cmd, limit: Duration) {
        let (id, session, server) = (cx.new_id(), cx.session, self.server);
        let request = Request { session, server, link: self.id, id, verb, sent: cx.now };
        let (slot, deadline) = (self.claim.slot, cx.now + limit);
        let command = command.get_packed_command();
        cx.transmits.push_back(Transmit { request, slot, command, deadline });
        self.pending = Some((request, deadline + REPORT_TIME));
        cx.has_come(deadline + REPORT_TIME);
    }

    /// Takes any reply, even one that is no longer awaited.
    pub fn deliver(&mut self, now: Instant, request: Request, reply: Result<Value>) {
        let reply = reply.and_then(number);
        if request.verb != Verb::Other {
            self.in_flight -= 1;
            match &reply {
                Ok(token) => self.is_dirty |= token.is_some() || request.verb == Verb::Enqueue,
                Err(error) if error.leaves_doubt() => {
                    (self.is_dirty, self.doubt_until) = (true, Some(now + DOUBT_TIME));
                }
                Err(_) => {}
            }
        }
        if self.pending().is_some_and(|pending| pending.id == request.id) {
            self.reply = Some(reply);
        }
    }

    /// The awaited reply, or a time-out in its place.
    pub fn poll(&mut self, cx: &mut Context) -> Option<(Request, Reply)> {
        let (request, deadline) = self.pending?;
        let silence = || cx.has_come(deadline).then(|| Err(Error::silence("the server")));
        let reply = self.reply.take().or_else(silence)?;
        self.pending = None;
        Some((request, reply))
    }

    /// Pauses before the next command, for longer after each failure but for at most `limit`.
    pub fn back_off(&mut self, cx: &mut Context, limit: Duration) {
        self.not_before = cx.now + self.backoff.next(&mut cx.rng).min(limit);
    }
}

/// `MRELEASE` replies a depth for each key. They count as the greatest, or as null if one is null.
fn number(value: Value) -> Reply {
    match value {
        Value::Nil => Ok(None),
        Value::Int(number @ 0..) => Ok(Some(number as u64)),
        Value::Array(depths) => depths.into_iter().try_fold(Some(0), |most, depth| {
            Ok(most.zip(number(depth)?).map(|(most, depth)| most.max(depth)))
        }),
        _ => Err(Error::refused("the server's reply is not one that DLOCK gives")),
    }
}
