//! The teardowns that a caller waits for, and what it is told of them.

use super::context::Context;
use super::hold::{Hold, Standing, Vote};
use super::link::Link;
use super::teardown::Teardown;
use crate::error::{Error, Result};
use std::time::{Duration, Instant};

/// How long to wait for the last servers, when their answers are unlikely to matter.
const LINGER: Duration = Duration::from_millis(500);

pub(super) struct Release {
    pub teardowns: Vec<Teardown>,
    /// On how many peers the hold was valid.
    held: usize,
    /// Until when to wait once enough peers have released, and until when before that.
    linger_until: Instant,
    deadline: Instant,
}

impl Release {
    pub fn of_hold(cx: &Context, hold: Hold) -> Self {
        let ends = || hold.votes.iter().filter_map(Vote::end);
        let held = ends().filter(|&end| end > cx.now).count();
        let linger_until = cx.now + LINGER;
        // Past the end of the lease there is nothing to gain.
        let deadline = ends().max().unwrap_or(cx.now).min(cx.now + cx.timeout()).max(linger_until);
        let has_several_keys = hold.claim.terms.keys.len() > 1;
        let teardown = |Vote { mut link, standing }| {
            let token = match standing {
                Standing::Held(lease) => Some(lease.token),
                // The loss of one key leaves the others held.
                Standing::Lost(token, _) if has_several_keys => Some(token),
                Standing::Lost(..) => {
                    link.is_dirty &= link.has_queued;
                    None
                }
                _ => None,
            };
            Teardown::new(cx, link, token)
        };
        let teardowns = hold.votes.into_iter().map(teardown).collect();
        Self { teardowns, held, linger_until, deadline }
    }

    /// For an acquisition that ended with no hold.
    pub fn of_wait(cx: &Context, link: Link) -> Self {
        let (teardowns, deadline) = (vec![Teardown::new(cx, link, None)], cx.now + LINGER * 2);
        Self { teardowns, held: 0, linger_until: deadline, deadline }
    }

    /// Keeps the caller for no longer than `limit`.
    pub fn within(mut self, cx: &Context, limit: Duration) -> Self {
        if let Some(end) = cx.now.checked_add(limit) {
            (self.linger_until, self.deadline) =
                (self.linger_until.min(end), self.deadline.min(end));
        }
        self
    }

    /// Returns whether the caller should wait no longer.
    pub fn advance(&mut self, cx: &mut Context) -> bool {
        for teardown in &mut self.teardowns {
            teardown.advance(cx);
        }
        let has_enough = self.released() >= self.held.min(cx.needed);
        self.teardowns.iter().all(Teardown::is_settled)
            || cx.has_come(if has_enough { self.linger_until } else { self.deadline })
    }

    /// `Ok` means that the hold lasted until its release, and is now free.
    pub fn result(&self, cx: &Context) -> Result<()> {
        if self.released() >= cx.needed {
            return Ok(());
        }
        let errors = self.teardowns.iter().filter_map(|teardown| teardown.release.clone()?.err());
        let (denials, others): (Vec<_>, Vec<_>) = errors.partition(Error::ends_hold);
        Err(match denials.first() {
            Some(denial) if self.held.saturating_sub(denials.len()) < cx.needed => {
                denial.clone().into_loss()
            }
            _ => others.into_iter().next().unwrap_or_else(|| Error::silence("the server")),
        })
    }

    fn released(&self) -> usize {
        self.teardowns.iter().filter(|teardown| matches!(teardown.release, Some(Ok(())))).count()
    }
}
