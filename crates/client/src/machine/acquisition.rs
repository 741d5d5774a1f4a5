//! One claim's life, from its first command until nothing of it can be left on the server.

use super::asking::{Asking, TimeLimit};
use super::claim::Claim;
use super::context::{Context, Id};
use super::hold::{Hold, Lease};
use super::leaving::Leaving;
use super::link::{Answer, Link};
use super::reply::{self, Success};
use crate::error::{Error, Result};
use redis::Value;
use std::sync::Arc;
use std::time::Instant;

pub(crate) enum Standing {
    /// It has the cause if the server keeps failing.
    Asking(Option<Error>),
    /// It was not granted, perhaps only because the lock is busy.
    Failed(Error),
    Held(Lease),
    Lost(Lease),
}

enum Stage {
    Asking(Asking),
    /// It says whether an acquire may still be on its way.
    Holding(Hold, bool),
    Leaving(Leaving),
}

pub(crate) struct Acquisition {
    pub(super) link: Link,
    stage: Stage,
    /// When its callers want to be woken, even with no news.
    pub(super) reminder: Option<Instant>,
    pub(super) timer: Option<Instant>,
    /// Nobody will look at it again.
    pub(super) is_forgotten: bool,
}

impl Acquisition {
    pub(super) fn new(claim: Arc<Claim>, limit: TimeLimit, resumed: Option<u64>) -> Self {
        let stage = Stage::Asking(Asking { limit, resumed, unsettled: 0, failure: None });
        Self { link: Link::new(claim), stage, reminder: None, timer: None, is_forgotten: false }
    }

    pub fn standing(&self) -> Standing {
        match &self.stage {
            Stage::Asking(Asking { failure: Some(error), .. }) => Standing::Failed(error.clone()),
            Stage::Asking(_) => {
                Standing::Asking(self.link.is_in_trouble().then(|| self.link.excuse()))
            }
            Stage::Holding(Hold { lease, loss: None, .. }, _) => Standing::Held(*lease),
            Stage::Holding(hold, _) => Standing::Lost(hold.lease),
            Stage::Leaving(_) => Standing::Failed(Error::let_go()),
        }
    }

    /// Why the hold has ended, or else why it will if nothing changes.
    pub fn prognosis(&self) -> Error {
        match &self.stage {
            Stage::Holding(hold, _) => hold.prognosis(&self.link),
            _ => Error::let_go(),
        }
    }

    /// How the downgrade or the release that was last started went, once that is known.
    pub fn report(&self) -> Option<Result<()>> {
        match &self.stage {
            Stage::Holding(hold, _) => hold.downgraded.clone(),
            Stage::Leaving(leaving) => leaving.report.clone(),
            Stage::Asking(_) => None,
        }
    }

    /// Whether it is on its way out, and the server can be expected to answer.
    pub(super) fn is_about_to_end(&self) -> bool {
        matches!(&self.stage, Stage::Leaving(it) if !it.is_done() && !self.link.is_in_trouble())
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_forgotten && matches!(&self.stage, Stage::Leaving(leaving) if leaving.is_done())
    }

    pub(super) fn hold(&mut self) -> Option<(&mut Hold, &mut Link)> {
        match &mut self.stage {
            Stage::Holding(hold, _) => Some((hold, &mut self.link)),
            _ => None,
        }
    }

    pub(super) fn ask_until(&mut self, limit: TimeLimit) {
        if let Stage::Asking(asking) = &mut self.stage {
            (asking.limit, asking.failure) = (limit, None);
        }
    }

    pub(super) fn leave(&mut self, cx: &mut Context) {
        self.stage = Stage::Leaving(match &self.stage {
            Stage::Asking(asking) => Leaving::new(cx, None, asking.unsettled > 0),
            Stage::Holding(hold, is_unsettled) => Leaving::new(cx, Some(hold), *is_unsettled),
            Stage::Leaving(_) => return,
        });
        self.link.reset();
        cx.has_news = true;
    }

    pub(super) fn take_reply(&mut self, cx: &mut Context, number: Id, reply: Result<Value>) {
        let Some(attempt) = self.link.attempt.as_mut().filter(|it| it.number == number) else {
            return;
        };
        match reply {
            Ok(reply) if attempt.is_in_session => match reply::outcome(&reply) {
                Ok((session, None)) => {
                    (attempt.is_pending, self.link.session) = (true, Some(session))
                }
                Ok((session, Some(result))) => self.take_outcome(cx, session, number, result),
                Err(error) => self.end_attempt(cx, Err(error)),
            },
            reply => self.end_attempt(cx, reply.and_then(|reply| reply::plain(&reply))),
        }
    }

    /// An outcome can come before the reply that says that it is pending.
    pub(super) fn take_outcome(
        &mut self,
        cx: &mut Context,
        session: u64,
        number: Id,
        result: Result<Success>,
    ) {
        if self.link.attempt.is_some_and(|attempt| attempt.number == number) {
            self.link.session = Some(session);
            self.end_attempt(cx, result);
        } else if let (Err(cause), Some((hold, link))) = (result, self.hold()) {
            hold.disturb(cx, link, cause);
        }
    }

    pub(super) fn lose_session(&mut self, cx: &mut Context, cause: &Error) {
        self.link.session = None;
        if self.link.attempt.is_some_and(|attempt| attempt.is_pending) {
            self.end_attempt(cx, Err(cause.clone().unanswered()));
        }
        if let Some((hold, link)) = self.hold() {
            hold.disturb(cx, link, cause.clone());
        }
    }

    pub(super) fn advance(&mut self, cx: &mut Context) {
        if let Some(answer) = self.link.time_out(cx) {
            self.hear(cx, answer);
        }
        match &mut self.stage {
            Stage::Asking(asking) => asking.advance(cx, &mut self.link),
            Stage::Holding(hold, _) => hold.advance(cx, &mut self.link),
            Stage::Leaving(leaving) => leaving.advance(cx, &mut self.link),
        }
        cx.has_news |= self.reminder.take_if(|moment| cx.has_come(*moment)).is_some();
    }

    fn end_attempt(&mut self, cx: &mut Context, result: Result<Success>) {
        if let Some(attempt) = self.link.attempt.take() {
            self.hear(cx, (attempt, result));
        }
    }

    fn hear(&mut self, cx: &mut Context, answer: Answer) {
        match &mut self.stage {
            Stage::Asking(asking) => {
                if let Some(mut hold) = asking.hear(cx, &mut self.link, answer) {
                    hold.note_lapse(cx, &mut self.link);
                    self.stage = Stage::Holding(hold, asking.unsettled > 0);
                }
            }
            Stage::Holding(hold, _) => hold.hear(cx, &mut self.link, answer),
            Stage::Leaving(leaving) => leaving.hear(cx, &mut self.link, answer),
        }
    }
}
