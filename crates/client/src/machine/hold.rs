//! A hold: renewing it, downgrading it, and how long it can be relied on.

use super::context::Context;
use super::link::{Answer, Attempt, Link};
use crate::error::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

const ROUNDING: Duration = Duration::from_millis(2);

/// Allows for clocks that run 1% apart, and for the server's rounding.
pub(crate) fn less_drift(time: Duration) -> Duration {
    time.saturating_sub(time / 100 + ROUNDING)
}

/// A stretch of time in which the lock is held with no gap.
#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub token: u64,
    pub since: Instant,
    pub until: Instant,
}

pub(super) struct Hold {
    pub lease: Lease,
    /// Final, whatever the server says later: the holder may already have been told.
    pub loss: Option<Error>,
    /// `None` once the hold has reached its cap.
    renew_at: Option<Instant>,
    is_renewing: bool,
    /// The index of the next key to make shared, and the deadline for all of them.
    downgrade: Option<(usize, Instant)>,
    pub downgraded: Option<Result<()>>,
}

impl Hold {
    pub fn new(cx: &Context, link: &mut Link, token: u64, grant: Attempt, span: Duration) -> Self {
        let mut hold = Self {
            lease: Lease { token, since: cx.now, until: cx.now },
            loss: None,
            renew_at: None,
            is_renewing: false,
            downgrade: None,
            downgraded: None,
        };
        hold.extend(link, grant, span);
        hold
    }

    /// Every look and every change first notes a lapse, so that a late renewal cannot cover one up.
    pub fn note_lapse(&mut self, cx: &mut Context, link: &mut Link) {
        if self.loss.is_none() && self.lease.until <= cx.now {
            self.lose(cx, link, self.prognosis(link));
        }
    }

    /// A lost hold is not renewed, and not released either, as its holder may still be stopping.
    pub fn lose(&mut self, cx: &mut Context, link: &mut Link, cause: Error) {
        self.downgraded = Some(Err(self.loss.get_or_insert(cause).clone()));
        (self.lease.until, cx.has_news) = (self.lease.until.min(cx.now), true);
        link.reset();
    }

    /// Why the hold will end when its time is up, if nothing changes.
    pub fn prognosis(&self, link: &Link) -> Error {
        let unconfirmed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unconfirmed, format!("the lock cannot be confirmed: {cause}"))
        };
        match (&self.loss, &link.obstacle) {
            (Some(loss), _) => loss.clone(),
            _ if self.renew_at.is_none() => Error::capped(),
            (_, Some(obstacle)) => unconfirmed(obstacle),
            _ => unconfirmed(&"no renewal came in time"),
        }
    }

    pub fn start_downgrade(&mut self, cx: &Context) {
        if self.loss.is_none() && self.downgrade.is_none() {
            (self.downgrade, self.downgraded) = (Some((0, cx.now + cx.timeout)), None);
        }
    }

    pub fn advance(&mut self, cx: &mut Context, link: &mut Link) {
        if self.loss.is_some() || cx.has_come(self.lease.until) {
            return;
        }
        if self.downgrade.is_some_and(|(_, deadline)| cx.has_come(deadline)) {
            self.end_downgrade(cx, Err(link.excuse()));
            link.attempt.take_if(|_| !self.is_renewing);
        }
        // An outcome is given as long as a call, in case it is the poll that is stuck.
        link.attempt.take_if(|it| it.is_pending && cx.has_come(it.sent + cx.timeout));
        if !link.is_ready(cx) {
            return;
        }
        // A third of the lease leaves time for a second renewal.
        let (token, limit) = (self.lease.token, link.claim.terms.lease() / 3);
        self.is_renewing = self.renew_at.is_some_and(|moment| cx.has_come(moment));
        match self.downgrade {
            _ if self.is_renewing => link.ask(cx, link.claim.renew(token), limit),
            Some((key_index, _)) => link.ask(cx, link.claim.downgrade(key_index, token), limit),
            None => {}
        }
    }

    pub fn hear(&mut self, cx: &mut Context, link: &mut Link, (attempt, result): Answer) {
        match (result, &mut self.downgrade) {
            (Err(error), _) if error.ends_hold() => self.lose(cx, link, error.into_loss()),
            (Ok(success), _) if self.is_renewing => {
                self.extend(link, attempt, success.span);
                // Only the cap makes a renewal fall short, and no other could add to it.
                self.renew_at.take_if(|_| success.span + ROUNDING < link.claim.terms.lease());
            }
            (Ok(_), Some((key_index, _))) if *key_index + 1 < link.claim.terms.keys.len() => {
                *key_index += 1;
            }
            (Ok(_), _) => self.end_downgrade(cx, Ok(())),
            (Err(error), _) if !self.is_renewing && !error.is_transient() => {
                self.end_downgrade(cx, Err(error));
            }
            // Any other refusal leaves the lease standing, and may pass before it ends.
            (Err(error), _) => link.back_off(cx, error, link.claim.terms.lease() / 10),
        }
    }

    /// Takes word from the session that the hold is gone, or is no longer followed there.
    pub fn disturb(&mut self, cx: &mut Context, link: &mut Link, cause: Error) {
        if cause.ends_hold() {
            self.lose(cx, link, cause.into_loss());
        } else if cause.is_transient() {
            self.renew_at = Some(cx.now);
        }
    }

    fn extend(&mut self, link: &mut Link, attempt: Attempt, span: Duration) {
        self.lease.until = self.lease.until.max(attempt.sent + less_drift(span));
        let reserve = link.claim.terms.lease() * 2 / 3;
        self.renew_at = Some(self.lease.until.checked_sub(reserve).unwrap_or(attempt.sent));
        link.followed = Some(attempt.number);
        link.succeed();
    }

    /// The session now knows each key by another request. A renewal brings them under one again.
    fn end_downgrade(&mut self, cx: &mut Context, result: Result<()>) {
        (self.downgrade, self.downgraded) = (None, Some(result));
        (self.renew_at, cx.has_news) = (Some(cx.now), true);
    }
}
