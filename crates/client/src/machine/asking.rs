//! Asking for a lock until it is granted or refused, or the time is up.

use super::context::Context;
use super::hold::{Hold, less_drift};
use super::link::{Answer, Link};
use crate::error::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

/// How long after the end of a wait its outcome may come.
const OVERTIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct TimeLimit {
    /// When the wait runs out. `None` is never.
    pub end: Option<Instant>,
    /// When the caller must have its answer, whatever the network does. `None` is never.
    pub deadline: Option<Instant>,
}

impl TimeLimit {
    /// A `wait` of zero is a single try, which gets `timeout`.
    pub fn new(now: Instant, wait: Duration, timeout: Duration) -> Self {
        let (end, more) = (now.checked_add(wait), if wait.is_zero() { timeout } else { OVERTIME });
        Self { end, deadline: end.and_then(|end| end.checked_add(more)) }
    }

    pub fn left(&self, now: Instant) -> Duration {
        self.end.map_or(Duration::MAX, |end| end.saturating_duration_since(now))
    }
}

pub(super) struct Asking {
    pub limit: TimeLimit,
    /// The token of a hold that exists, and is to be taken over.
    pub resumed: Option<u64>,
    /// How many acquires may have left a place or a hold on the server, or may yet.
    pub unsettled: usize,
    pub failure: Option<Error>,
}

impl Asking {
    pub fn advance(&mut self, cx: &mut Context, link: &mut Link) {
        if self.failure.is_some() {
            return;
        }
        if self.limit.deadline.is_some_and(|deadline| cx.has_come(deadline)) {
            self.fail(cx, link.excuse(), link);
        } else if link.is_ready(cx) {
            self.unsettled += usize::from(self.resumed.is_none());
            let command = match self.resumed {
                Some(token) => link.claim.renew(token),
                None => link.claim.acquire(self.limit.left(cx.now)),
            };
            link.ask(cx, command, self.limit.deadline.map_or(Duration::MAX, |it| it - cx.now));
        }
    }

    pub fn hear(&mut self, cx: &mut Context, link: &mut Link, answer: Answer) -> Option<Hold> {
        let result = self.judge(cx, link, answer);
        if self.resumed.is_none() && !result.as_ref().is_err_and(Error::leaves_doubt) {
            self.unsettled -= 1;
        }
        cx.has_news = true;
        let is_over = self.limit.deadline.is_some_and(|deadline| deadline <= cx.now);
        let error = match result {
            Ok(hold) => return Some(hold),
            Err(error) if self.resumed.is_some() && error.ends_hold() => error.into_loss(),
            // An attempt that had no time to succeed would only hide the real cause.
            Err(error) if error.is_silence() && is_over => link.obstacle.take().unwrap_or(error),
            Err(error) => error,
        };
        let is_foreign = cx.foreign_is_busy && error.code() == Some("WRONGTYPE");
        // A try does not wait, and the server ends every wait after a year.
        let is_early =
            (is_foreign || error.kind() == ErrorKind::Grace || error.code() == Some("TIMEOUT"))
                && !self.limit.left(cx.now).is_zero();
        // Only a wait with an end goes on at an address that has never worked: it may be mistyped.
        let is_timed = self.limit.end.is_some_and(|end| end > cx.now);
        let is_hopeless = !is_timed && error.is_hopeless_after(link.backoff.count + 1);
        let error = if is_foreign { Error::busy() } else { error };
        if is_early || (error.is_transient() && !is_hopeless) {
            link.back_off(cx, error, Duration::MAX);
        } else {
            self.fail(cx, error, link);
        }
        None
    }

    fn judge(&self, cx: &Context, link: &mut Link, (attempt, result): Answer) -> Result<Hold> {
        let success = result?;
        let left = (attempt.sent + less_drift(success.span)).saturating_duration_since(cx.now);
        if self.resumed.is_none() && left < link.claim.terms.lease() / 2 {
            // To ask again renews it.
            return Err(Error::unavailable("most of the lease had passed before the grant came"));
        }
        Ok(Hold::new(cx, link, self.resumed.unwrap_or(success.value), attempt, success.span))
    }

    fn fail(&mut self, cx: &mut Context, error: Error, link: &mut Link) {
        (self.failure, cx.has_news) = (Some(error), true);
        link.reset();
    }
}
