//! Taking a lock from one peer, by way of its queue.

use super::backoff::Backoff;
use super::claim::Place;
use super::context::{Context, Request, Verb};
use super::hold::Lease;
use super::link::{Link, Reply};
use super::peer::Channel;
use super::time_limit::TimeLimit;
use crate::error::{Error, ErrorKind, Result};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, Instant};

/// How often a queued waiter asks again, in case a message or its place was lost.
const RESEND_PERIOD: Duration = Duration::from_secs(2);
/// Long enough to keep a place through a hiccup. A frozen process loses it in the end.
const QUEUE_TIME: Duration = Duration::from_secs(60);
const KEEP_TIME: Duration = Duration::from_secs(3);
const FIRST_POLL_PAUSE: Duration = Duration::from_millis(5);
const LAST_POLL_PAUSE: Duration = Duration::from_millis(100);
/// How many grants may run out unconfirmed before the lease is taken to be too short.
const MAX_MISSED_GRANTS: usize = 3;

/// `None` means that the lock is busy.
type Flow = ControlFlow<Result<Option<Lease>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Wait,
    /// Leave the queue, so that the last try can tell a busy lock from a grace.
    Cancel,
    Try,
    /// Ask how much is left of the grant with this token.
    Confirm(u64),
    /// The same for a hold that another client took.
    Resume(u64),
}

pub(super) struct Waiter {
    pub link: Link,
    pub limit: TimeLimit,
    step: Step,
    /// No grant can be older than this.
    started: Instant,
    /// The token of a `granted` message. It waits here for the reply to a command in flight, which
    /// could otherwise arrive after the release and take the lock again.
    granted: Option<u64>,
    must_resend: bool,
    /// The last acquire used the channel.
    listens: bool,
    /// The last reply said that the lock is busy.
    is_busy: bool,
    poll_pause: Duration,
    missed_grants: usize,
    last_error: Option<Error>,
}

impl Waiter {
    pub fn new(cx: &Context, link: Link, limit: TimeLimit) -> Self {
        Self {
            link,
            limit,
            step: if limit.waits { Step::Wait } else { Step::Try },
            started: cx.now,
            granted: None,
            must_resend: false,
            listens: false,
            is_busy: false,
            poll_pause: FIRST_POLL_PAUSE,
            missed_grants: 0,
            last_error: None,
        }
    }

    pub fn resuming(self, token: u64) -> Self {
        Self { step: Step::Resume(token), ..self }
    }

    /// Takes the token of a grant, or else a sign that the place or a message may be lost.
    pub fn notify(&mut self, token: Option<u64>) {
        match token {
            Some(_) => self.granted = token,
            None => self.must_resend = true,
        }
    }

    pub fn advance(&mut self, cx: &mut Context) -> Flow {
        if let Some((request, reply)) = self.link.poll(cx) {
            self.handle_reply(cx, request, reply)?;
        }
        if self.step == Step::Wait {
            self.review_wait(cx)?;
        }
        if self.link.is_ready(cx) {
            let limit = self.limit.to_deadline(cx.now);
            match self.step {
                Step::Wait => self.enqueue(cx, limit),
                Step::Cancel => self.link.send(cx, &self.link.claim.cancel(), limit),
                Step::Try => self.link.send_try(cx, limit),
                Step::Confirm(token) | Step::Resume(token) => {
                    self.link.send(cx, &self.link.claim.renew(token), limit);
                }
            }
        }
        Continue(())
    }

    /// Acts on messages and on the time.
    fn review_wait(&mut self, cx: &mut Context) -> Flow {
        let is_over = self.limit.end.is_some_and(|end| cx.has_come(end));
        if self.link.pending().is_some() {
            return Continue(());
        }
        if let Some(token) = self.granted.take() {
            return self.accept(cx, token, self.started);
        }
        if std::mem::take(&mut self.must_resend) || is_over {
            self.link.not_before = cx.now;
        }
        if is_over {
            // What is left to send finds any place and any grant.
            self.link.is_dirty &= !self.link.has_queued;
            self.step = if self.link.has_queued { Step::Cancel } else { Step::Try };
        }
        Continue(())
    }

    fn enqueue(&mut self, cx: &mut Context, limit: Duration) {
        let peer = &mut cx.peers[self.link.server];
        let (reply_time, left) = (peer.reply_time(), self.limit.left(cx.now));
        let place = match peer.channel(cx.now) {
            Channel::Soon(until) => {
                peer.parked.insert(cx.session);
                cx.has_come(until.min(self.limit.end.unwrap_or(until)));
                return;
            }
            Channel::Ready => {
                peer.parked.insert(cx.session);
                Place::Queue(left.min(QUEUE_TIME), &cx.channel)
            }
            Channel::Missing => Place::Keep(KEEP_TIME),
        };
        self.listens = matches!(place, Place::Queue(..));
        let command = self.link.claim.acquire(place);
        self.link.send_acquire(cx, Verb::Enqueue, &command, limit.min(reply_time));
    }

    fn handle_reply(&mut self, cx: &mut Context, request: Request, reply: Reply) -> Flow {
        let was_busy = std::mem::replace(&mut self.is_busy, matches!(reply, Ok(None)));
        let number = match reply {
            Ok(number) => number,
            Err(error) => return self.handle_error(cx, error),
        };
        (self.link.backoff, self.last_error) = (Backoff::default(), None);
        let peer = &mut cx.peers[self.link.server];
        match (self.step, number) {
            (Step::Cancel, _) => self.step = Step::Try,
            (Step::Confirm(token) | Step::Resume(token), left) => {
                let left = Duration::from_millis(left.unwrap_or_default());
                let lease = Lease { token, start: request.sent, left };
                return if lease.end() > cx.now { Break(Ok(Some(lease))) } else { self.miss() };
            }
            (_, Some(token)) => {
                if self.granted.take().is_none() && self.listens && was_busy {
                    peer.expect_message(cx.now);
                }
                return self.accept(cx, token, request.sent);
            }
            (Step::Try, None) => return Break(Ok(None)),
            (Step::Wait, None) if self.listens => {
                let resend = cx.now + RESEND_PERIOD.min(peer.reply_time());
                self.link.not_before = peer.message_due.map_or(resend, |due| due.min(resend));
            }
            (Step::Wait, None) => {
                self.link.not_before = cx.now + self.poll_pause;
                self.poll_pause = (self.poll_pause * 2).min(LAST_POLL_PAUSE);
            }
        }
        Continue(())
    }

    /// Takes a grant whose lease began at `start` or later.
    fn accept(&mut self, cx: &Context, token: u64, start: Instant) -> Flow {
        let terms = &self.link.claim.terms;
        let left = terms.lease();
        // The cap counts from the grant, so a resend may have got less than a lease.
        let start = terms.max_hold.map_or(start, |cap| start.min(self.started + (cap - left)));
        if cx.now - start < terms.renewal_period() {
            return Break(Ok(Some(Lease { token, start, left })));
        }
        (self.step, self.link.not_before) = (Step::Confirm(token), cx.now);
        Continue(())
    }

    /// A grant ran out before it was confirmed.
    fn miss(&mut self) -> Flow {
        self.missed_grants += 1;
        if self.missed_grants == MAX_MISSED_GRANTS {
            let message = "each grant ran out before it was confirmed: the lease is too short";
            return Break(Err(Error::new(ErrorKind::Unconfirmed, message)));
        }
        if !matches!(self.step, Step::Resume(_)) {
            self.step = if self.limit.waits { Step::Wait } else { Step::Try };
        }
        Continue(())
    }

    fn handle_error(&mut self, cx: &mut Context, error: Error) -> Flow {
        let peer = &mut cx.peers[self.link.server];
        peer.parked.remove(&cx.session);
        self.must_resend = false;
        let is_waiting = !self.limit.is_over(cx.now);
        match self.step {
            Step::Resume(_) if error.ends_hold() => return Break(Err(error.into_loss())),
            Step::Confirm(_) if error.ends_hold() => return self.miss(),
            Step::Wait if peer.is_busy_signal(&error) => {
                self.link.not_before = cx.now + LAST_POLL_PAUSE;
                return Continue(());
            }
            _ if peer.is_busy_signal(&error) => return Break(Ok(None)),
            _ if error.says("NOPERM", "the channel of QUEUE") => {
                peer.forbid(cx.now);
                return Continue(());
            }
            _ => {}
        }
        self.link.back_off(cx, Duration::MAX);
        self.is_busy = error.kind() == ErrorKind::Grace;
        let may_pass = error.is_transient() || (self.is_busy && is_waiting);
        // An attempt with no time to succeed would only hide the real cause.
        let has_time = (self.link.not_before - cx.now) * 2 < self.limit.to_deadline(cx.now);
        // Only a wait with an end goes on at an address that has never worked: it may be mistyped.
        let is_hopeless = error.is_hopeless_after(self.link.backoff.count)
            && !(is_waiting && self.limit.end.is_some());
        if may_pass && has_time && !is_hopeless {
            self.last_error = Some(error);
            return Continue(());
        }
        self.link.is_dirty |= self.link.has_queued && self.step != Step::Wait;
        Break(Err(error.or_earlier(self.last_error.take())))
    }
}
