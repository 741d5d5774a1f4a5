//! Taking a hold's depth on the server one step up or down, short of ending it.

use super::context::Context;
use super::hold::Hold;
use super::link::Link;
use crate::error::{Error, Result};
use redis::Cmd;
use std::time::{Duration, Instant};

pub(super) struct Nesting {
    pub link: Link,
    command: Cmd,
    deadline: Instant,
    last_error: Option<Error>,
}

impl Nesting {
    /// `None` if only the guards count the depth: several servers or keys could not be kept at one.
    pub fn new(cx: &mut Context, hold: &Hold, from: u32, to: u32) -> Option<Self> {
        let claim = &hold.claim;
        let token = hold.token.filter(|_| claim.terms.keys.len() == 1)?;
        let command =
            if to > from { claim.reenter(token, to) } else { claim.release(Some(token), Some(to)) };
        let link = Link::new(cx, 0, claim.clone());
        Some(Self { link, command, deadline: cx.now + cx.timeout(), last_error: None })
    }

    pub fn advance(&mut self, cx: &mut Context, hold: &mut Hold) -> Option<Result<()>> {
        let left = self.deadline.saturating_duration_since(cx.now);
        match self.link.poll(cx).map(|(_, reply)| reply) {
            None => {}
            Some(Ok(_)) => return Some(Ok(())),
            // An earlier step was lost. The hold stands, and the last release makes up for it.
            Some(Err(error)) if error.code() == Some("WRONGDEPTH") => return Some(Ok(())),
            Some(Err(error)) if error.ends_hold() => {
                hold.deny(0, error);
                return Some(hold.valid_until(cx.now).map(drop));
            }
            Some(Err(error)) => {
                self.link.back_off(cx, Duration::MAX);
                if !error.may_pass() || (self.link.not_before - cx.now) * 2 >= left {
                    return Some(Err(error.or_earlier(self.last_error.take())));
                }
                self.last_error = Some(error);
            }
        }
        if self.link.is_ready(cx) {
            self.link.send(cx, &self.command, left);
        }
        None
    }
}
