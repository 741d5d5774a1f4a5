//! Removing a claim from the server: its hold, and whatever an unanswered acquire has or will take.

use super::context::Context;
use super::hold::Hold;
use super::link::{Answer, Link};
use crate::error::{Error, Result};
use std::time::{Duration, Instant};

/// How long a command may be on its way.
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// How long a caller waits for the release of a hold that has no time left.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Leaving {
    /// The token of the hold, until its release has a reply.
    token: Option<u64>,
    must_abandon: bool,
    loss: Option<Error>,
    /// What the caller is told. The commands may go on afterwards.
    pub report: Option<Result<()>>,
    report_by: Instant,
    give_up_at: Instant,
}

impl Leaving {
    /// A lost hold is released too, since a revoked one still has its lock.
    pub fn new(cx: &Context, hold: Option<&Hold>, must_abandon: bool) -> Self {
        let left = hold.map_or(Duration::ZERO, |hold| hold.lease.until - cx.now);
        Self {
            token: hold.map(|hold| hold.lease.token),
            must_abandon,
            loss: hold.and_then(|hold| hold.loss.clone()),
            report: hold.is_none().then_some(Ok(())),
            report_by: cx.now + left.max(LEAST_PATIENCE).min(cx.timeout),
            give_up_at: cx.now + LONGEST_DELAY.max(cx.timeout),
        }
    }

    pub fn is_done(&self) -> bool {
        self.token.is_none() && !self.must_abandon
    }

    pub fn advance(&mut self, cx: &mut Context, link: &mut Link) {
        if self.report.is_none() && cx.has_come(self.report_by) {
            self.tell(cx, Err(link.excuse()));
        }
        if self.is_done() || cx.has_come(self.give_up_at) {
            (self.token, self.must_abandon) = (None, false);
        } else if link.is_ready(cx) {
            let command =
                self.token.map_or_else(|| link.claim.abandon(), |it| link.claim.release(it));
            let limit = if self.report.is_none() { self.report_by - cx.now } else { Duration::MAX };
            link.send(cx, &command, limit);
        }
    }

    pub fn hear(&mut self, cx: &mut Context, link: &mut Link, (_, result): Answer) {
        match result {
            Err(error) if error.is_transient() => link.back_off(cx, error, Duration::MAX),
            // Whoever handed this hold over had entered it more than once.
            Err(error) if error.code() == Some("WRONGDEPTH") => {
                (self.token, self.must_abandon) = (None, true);
            }
            result => {
                self.must_abandon &= self.token.take().is_some();
                let explain =
                    |error: Error| if error.ends_hold() { error.into_loss() } else { error };
                self.tell(cx, result.map(drop).map_err(explain));
                link.succeed();
            }
        }
    }

    fn tell(&mut self, cx: &mut Context, result: Result<()>) {
        self.report.get_or_insert(self.loss.take().map_or(result, Err));
        cx.has_news = true;
    }
}
