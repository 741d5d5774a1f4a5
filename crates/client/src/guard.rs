//! A held lock, as the program sees it.

use crate::error::Error;
use crate::machine::{Engine, Grant};
use crate::runtime::Ticket;
use crate::text::inert;
use crate::threads::locked;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A held lock. It is renewed in the background, and released when its last guard is dropped.
///
/// Holding a guard does not prove that the lock is still held: ask [`Guard::time_left`], or have
/// the resource check [`Guard::token`].
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct Guard {
    pub(crate) ticket: Ticket,
    grant: Grant,
    /// How many guards share the hold. It stays locked while the server is told of a change.
    depth: Arc<Mutex<u32>>,
    is_released: bool,
}

impl Guard {
    pub(crate) fn new(ticket: Ticket, grant: Grant) -> Self {
        Self { ticket, grant, depth: Arc::new(Mutex::new(1)), is_released: false }
    }

    /// The lock's key, or the first of its keys.
    pub fn key(&self) -> &[u8] {
        &self.grant.claim.terms.keys[0]
    }

    /// The name of this acquisition on the server. It begins with the host's name and the process
    /// id.
    pub fn owner(&self) -> &str {
        &self.grant.claim.owner
    }

    /// The fencing token, which is greater than that of every earlier grant. It is `None` for a
    /// lock over several servers, whose tokens have no common order, and only then.
    pub fn token(&self) -> Option<u64> {
        self.grant.token
    }

    /// How long the lock is sure to last even if no further renewal gets through, short of an
    /// operator breaking it. Asks no server.
    ///
    /// An error is [`Lost`](crate::ErrorKind::Lost) or
    /// [`Unconfirmed`](crate::ErrorKind::Unconfirmed), and is final.
    pub fn time_left(&self) -> Result<Duration, Error> {
        Ok(self.ticket.valid_until()?.saturating_duration_since(Instant::now()))
    }

    /// Sleeps for `limit`, or until [`Guard::time_left`] has an error, which it then returns.
    #[must_use = "this says whether the lock was lost"]
    pub fn wait_for_loss(&self, limit: Duration) -> Option<Error> {
        let loss = self.ticket.wait_for(limit, |engine, now, id| engine.valid_until(now, id).err());
        loss.unwrap_or_else(Some)
    }

    /// Another guard for the same hold, for nested code. Guards may be released in any order.
    pub fn reenter(&self) -> Result<Self, Error> {
        self.ticket.check_process()?;
        let mut depth = locked(&self.depth);
        self.nest(*depth, *depth + 1)?;
        *depth += 1;
        let (ticket, grant) = (self.ticket.clone(), self.grant.clone());
        Ok(Self { ticket, grant, depth: self.depth.clone(), is_released: false })
    }

    /// Does what dropping the guard does, and reports how it went.
    ///
    /// [`Lost`](crate::ErrorKind::Lost) and [`Unconfirmed`](crate::ErrorKind::Unconfirmed) mean that
    /// the lock may not have covered all of the work. After any other error it did, and the lock
    /// may stay taken until its lease ends.
    pub fn release(mut self) -> Result<(), Error> {
        self.leave()
    }

    /// Stops renewing the hold and does not release it, so that another process can
    /// [`resume`](crate::Lock::resume) it before its lease ends. Other guards of the hold report a loss.
    pub fn detach(mut self) {
        self.is_released = true;
        self.ticket.detach();
    }

    fn leave(&mut self) -> Result<(), Error> {
        self.is_released = true;
        // In a child of `fork` the mutex may be locked for good.
        self.ticket.check_process()?;
        let mut depth = locked(&self.depth);
        *depth -= 1;
        if *depth == 0 { self.ticket.run(Engine::end) } else { self.nest(*depth + 1, *depth) }
    }

    fn nest(&self, from: u32, to: u32) -> Result<(), Error> {
        self.ticket.run(|engine, now, id| engine.nest(now, id, from, to))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.is_released {
            let _ = self.leave();
        }
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Guard")
            .field("key", &inert(self.key()))
            .field("owner", &self.owner())
            .field("token", &self.token())
            .finish_non_exhaustive()
    }
}
