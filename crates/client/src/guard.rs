//! A held lock, as the program sees it.

use crate::error::Error;
use crate::grant::Grant;
use crate::runtime::{Sender, block_for, block_on};
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

/// A held lock. It is renewed in the background, and released when its last guard is dropped.
///
/// Holding a guard does not prove that the lock is still held: ask [`Guard::time_left`], or have
/// the resource check [`Guard::token`].
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct Guard {
    /// All guards of a hold share it. It is `None` only while this one is being released.
    grant: Option<Arc<Grant>>,
}

impl Guard {
    pub(crate) fn new(grant: Grant) -> Self {
        Self { grant: Some(Arc::new(grant)) }
    }

    pub(crate) fn grant(&self) -> &Arc<Grant> {
        self.grant.as_ref().expect("the guard has not been released")
    }

    /// The lock's key, or the first of its keys.
    pub fn key(&self) -> &[u8] {
        &self.grant().claim.terms.keys[0]
    }

    /// The name of this acquisition on the server. It begins with the host's name and the process
    /// id.
    pub fn owner(&self) -> &str {
        &self.grant().claim.owner
    }

    /// The fencing token, which is greater than that of every earlier grant. It is `None` for a
    /// lock over several servers, whose tokens have no common order, and only then.
    pub fn token(&self) -> Option<u64> {
        self.grant().token
    }

    /// How long the lock is sure to last even if no further renewal gets through, short of an
    /// operator breaking it. Asks no server.
    ///
    /// An error is [`Lost`](crate::ErrorKind::Lost) or
    /// [`Unconfirmed`](crate::ErrorKind::Unconfirmed), and is final.
    pub fn time_left(&self) -> Result<Duration, Error> {
        self.grant().time_left()
    }

    /// Sleeps for `limit`, or until [`Guard::time_left`] has an error, which it then returns.
    #[must_use = "this says whether the lock was lost"]
    pub fn wait_for_loss(&self, limit: Duration) -> Option<Error> {
        block_for(limit, pin!(self.grant().lost()))
    }

    /// Another guard for the same hold, for nested code. Guards may be released in any order.
    pub fn reenter(&self) -> Result<Self, Error> {
        self.time_left().map(|_| Self { grant: self.grant.clone() })
    }

    /// Makes an exclusive hold shared, with no gap and the same token. It changes several keys one
    /// by one. After an error the hold may be in either mode, and it is safe to call this again.
    pub fn downgrade(&self) -> Result<(), Error> {
        block_on(self.grant().downgrade(Sender::Caller))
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
    pub fn detach(self) {
        self.grant().detach();
    }

    fn leave(&mut self) -> Result<(), Error> {
        let Some(grant) = self.grant.take() else { return Ok(()) };
        let validity =
            if Arc::strong_count(&grant) > 1 { grant.time_left().map(drop) } else { Ok(()) };
        Arc::into_inner(grant).map_or(validity, |last| block_on(last.release(Sender::Caller)))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.leave();
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grant().describe("Guard", out)
    }
}
