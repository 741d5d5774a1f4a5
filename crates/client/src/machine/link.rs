//! An acquisition's commands, one at a time, and the session in which their outcomes come.

use super::backoff::Backoff;
use super::claim::Claim;
use super::context::{Context, Id, Request, Transmit};
use super::reply::Success;
use crate::error::{Error, Result};
use redis::Cmd;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The driver gets this long to report a time-out itself, since it knows more about the cause.
const REPORT_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub number: Id,
    /// A lease counts from here, which is no later than the real moment of sending.
    pub sent: Instant,
    pub is_in_session: bool,
    /// The server has said that an outcome will follow.
    pub is_pending: bool,
    reply_by: Instant,
}

pub(super) type Answer = (Attempt, Result<Success>);

pub(super) struct Link {
    pub claim: Arc<Claim>,
    pub attempt: Option<Attempt>,
    /// The request that will be told if the hold is lost.
    pub followed: Option<Id>,
    /// The id of the session that has those two.
    pub session: Option<u64>,
    /// Why the attempts since the last success have failed.
    pub obstacle: Option<Error>,
    pub backoff: Backoff,
    not_before: Option<Instant>,
}

impl Link {
    pub fn new(claim: Arc<Claim>) -> Self {
        Self {
            claim,
            attempt: None,
            followed: None,
            session: None,
            obstacle: None,
            backoff: Backoff::default(),
            not_before: None,
        }
    }

    /// Stops listening, so that another command can go at once.
    pub fn reset(&mut self) {
        *self = Self::new(self.claim.clone());
    }

    /// Whether the next command may go.
    pub fn is_ready(&self, cx: &mut Context) -> bool {
        self.attempt.is_none() && self.not_before.is_none_or(|moment| cx.has_come(moment))
    }

    /// Sends a command in the session.
    pub fn ask(&mut self, cx: &mut Context, mut command: Cmd, limit: Duration) {
        let number = cx.new_id();
        command.arg(("SESSION", &cx.session_name, number));
        self.transmit(cx, (number, true), &command, limit);
    }

    pub fn send(&mut self, cx: &mut Context, command: &Cmd, limit: Duration) {
        let number = cx.new_id();
        self.transmit(cx, (number, false), command, limit);
    }

    fn transmit(&mut self, cx: &mut Context, kind: (Id, bool), command: &Cmd, limit: Duration) {
        // Half of the time limit leaves room for a second attempt.
        let (deadline, (number, is_in_session)) = (cx.now + limit.min(cx.timeout / 2), kind);
        let (request, command) = (Request::Numbered(number), command.get_packed_command());
        cx.transmits.push(Transmit { request, slot: self.claim.slot, command, deadline });
        let (sent, reply_by) = (cx.now, deadline + REPORT_TIME);
        self.attempt = Some(Attempt { number, sent, is_in_session, is_pending: false, reply_by });
        cx.has_come(reply_by);
    }

    /// A failure in place of a reply that is overdue.
    pub fn time_out(&mut self, cx: &mut Context) -> Option<Answer> {
        let attempt = self.attempt.take_if(|it| !it.is_pending && cx.has_come(it.reply_by))?;
        Some((attempt, Err(Error::silence("the server"))))
    }

    /// Pauses for longer after each failure, but for at most `limit`. The first resend goes at once,
    /// as the connection may only have been closed while it was idle.
    pub fn back_off(&mut self, cx: &mut Context, error: Error, limit: Duration) {
        let pause = self.backoff.next(&mut cx.rng).min(limit);
        self.not_before = (self.backoff.count > 1).then(|| cx.now + pause);
        self.obstacle = Some(error.or_earlier(self.obstacle.take()));
    }

    pub fn succeed(&mut self) {
        (self.obstacle, self.backoff) = (None, Backoff::default());
    }

    /// What to tell a caller whose time is up.
    pub fn excuse(&self) -> Error {
        self.obstacle.clone().unwrap_or_else(|| Error::silence("the server"))
    }

    /// Whether it takes more than a new connection to get an answer.
    pub fn is_in_trouble(&self) -> bool {
        self.backoff.count > 1 || self.obstacle.as_ref().is_some_and(Error::is_silence)
    }
}
