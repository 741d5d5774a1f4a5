//! Removing a claim from one peer: its hold, its place, and whatever a lost acquire makes later.

use super::context::Context;
use super::link::{DOUBT_TIME, Link, Reply};
use crate::error::{Error, Result};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LAST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// End the hold with this token.
    Release(u64),
    /// Take one level off a hold that is deeper than it should be.
    Unnest(u64),
    /// A sweep leaves the queue first and releases second, so that no grant can slip between the two.
    Cancel,
    Undo,
    /// The same after a `CANCEL` that failed, as it may be only the replies that are lost.
    UndoBlindly,
    Rest,
}

pub(super) struct Teardown {
    pub link: Link,
    /// How the last attempt to release went.
    pub release: Option<Result<()>>,
    step: Step,
    /// This sweep is only a precaution, or has failed once. No caller waits for it.
    is_in_background: bool,
    started: Instant,
    pause: Duration,
}

impl Teardown {
    /// `token` is that of the hold, if one is known.
    pub fn new(cx: &Context, mut link: Link, token: Option<u64>) -> Self {
        link.interrupt(cx.now);
        link.is_dirty = token.is_none() && (link.is_dirty || link.has_queued && link.in_flight > 0);
        let step = token.map_or(Step::Rest, Step::Release);
        let (started, pause) = (cx.now, FIRST_PAUSE);
        Self { link, release: None, step, is_in_background: false, started, pause }
    }

    /// Whether a caller has nothing more to wait for.
    pub fn is_settled(&self) -> bool {
        match self.step {
            Step::Release(_) | Step::Unnest(_) => false,
            Step::Cancel | Step::Undo | Step::UndoBlindly => self.is_in_background,
            Step::Rest => !self.link.is_dirty && self.link.in_flight == 0,
        }
    }

    /// Returns whether there is more to do.
    pub fn advance(&mut self, cx: &mut Context) -> bool {
        if let Some((_, reply)) = self.link.poll(cx) {
            self.handle_reply(cx, reply);
        }
        let link = &mut self.link;
        let is_in_doubt = link.doubt_until.is_some_and(|until| until > cx.now);
        let is_clean = self.step == Step::Rest && !link.is_dirty && !is_in_doubt;
        if (is_clean && link.in_flight == 0) || cx.has_come(self.started + DOUBT_TIME) {
            return false;
        }
        if self.step == Step::Rest && !is_clean && (link.is_dirty || link.is_ready(cx)) {
            // Cleared now and not at the end, so that a grant during the sweep starts another.
            self.is_in_background = !std::mem::take(&mut link.is_dirty);
            self.step = if link.has_queued { Step::Cancel } else { Step::Undo };
            link.not_before = cx.now;
        }
        let command = match self.step {
            Step::Rest => return true,
            _ if !link.is_ready(cx) => return true,
            Step::Release(token) => link.claim.release(Some(token), Some(0)),
            Step::Unnest(token) => link.claim.release(Some(token), None),
            Step::Cancel => link.claim.cancel(),
            Step::Undo | Step::UndoBlindly => link.claim.release(None, None),
        };
        link.send(cx, &command, Duration::MAX);
        true
    }

    fn handle_reply(&mut self, cx: &mut Context, reply: Reply) {
        self.step = match (self.step, reply) {
            (step, Err(error)) if error.may_pass() => self.retry(cx, step, error),
            (Step::Release(token), Err(error)) if error.code() == Some("WRONGDEPTH") => {
                Step::Unnest(token)
            }
            (Step::Unnest(token), Ok(_)) => Step::Release(token),
            (Step::Release(_) | Step::Unnest(_), reply) => {
                let result =
                    reply.and_then(|depth| depth.map(drop).ok_or_else(Error::key_not_held));
                // After a failover the owner may wait on the new primary for what it held on the old.
                self.link.is_dirty |= result.is_err() && self.link.has_queued;
                self.release = Some(result);
                Step::Rest
            }
            (Step::Cancel, _) => Step::Undo,
            (Step::UndoBlindly, _) => Step::Cancel,
            (Step::Undo | Step::Rest, _) => {
                self.rest(cx);
                Step::Rest
            }
        };
    }

    fn retry(&mut self, cx: &mut Context, step: Step, error: Error) -> Step {
        // The first failure may only be that of a connection that was closed while it was idle.
        self.is_in_background |= self.link.backoff.count > 0;
        self.link.back_off(cx, Duration::MAX);
        if cx.now > self.started + cx.timeout() {
            self.rest(cx);
        }
        match step {
            // `Unnest` is never resent, as that could end the hold unremembered.
            Step::Release(token) | Step::Unnest(token) => {
                self.release = Some(Err(error));
                Step::Release(token)
            }
            Step::Cancel => Step::UndoBlindly,
            Step::UndoBlindly => Step::Cancel,
            Step::Undo | Step::Rest => step,
        }
    }

    fn rest(&mut self, cx: &Context) {
        self.link.not_before = cx.now + self.pause;
        self.pause = (self.pause * 2).min(LAST_PAUSE);
    }
}
