//! The same calls as futures, for tokio.

use crate::error::Error;
use crate::grant::Grant;
use crate::lock::{Lock, Outer, cancelled, sealed};
use crate::runtime::Sender::Background;
use std::fmt;
use std::time::Duration;

/// To drop one of these futures cancels it: it leaves the queue, and a grant that crosses with that
/// is released.
impl Lock {
    /// [`Lock::acquire`] as a future.
    pub async fn acquire_async(&self) -> Result<AsyncGuard, Error> {
        self.acquire_within_async(Duration::MAX).await?.ok_or_else(cancelled)
    }

    /// [`Lock::try_acquire`] as a future.
    pub async fn try_acquire_async(&self) -> Result<Option<AsyncGuard>, Error> {
        self.acquire_within_async(Duration::ZERO).await
    }

    /// [`Lock::acquire_within`] as a future.
    pub async fn acquire_within_async(&self, wait: Duration) -> Result<Option<AsyncGuard>, Error> {
        Ok(Grant::acquire(self, wait, Background).await?.map(|grant| AsyncGuard { grant }))
    }

    /// [`Lock::require_within`] as a future.
    pub async fn require_within_async(&self, wait: Duration) -> Result<AsyncGuard, Error> {
        Ok(AsyncGuard { grant: Grant::require(self, wait, Background).await? })
    }

    /// [`Lock::resume`] as a future. To drop it leaves the hold as it is, for another attempt.
    pub async fn resume_async(&self, owner: &str, token: u64) -> Result<AsyncGuard, Error> {
        Ok(AsyncGuard { grant: Grant::resume(self, owner, token, Background).await? })
    }
}

/// A held lock, like [`Guard`](crate::Guard), that never blocks its thread.
///
/// To drop it starts the release in the background. A normal exit waits up to a second for that.
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct AsyncGuard {
    grant: Grant,
}

impl AsyncGuard {
    /// See [`Guard::key`](crate::Guard::key).
    pub fn key(&self) -> &[u8] {
        &self.grant.claim.terms.keys[0]
    }

    /// See [`Guard::owner`](crate::Guard::owner).
    pub fn owner(&self) -> &str {
        &self.grant.claim.owner
    }

    /// See [`Guard::token`](crate::Guard::token).
    pub fn token(&self) -> Option<u64> {
        self.grant.token
    }

    /// See [`Guard::time_left`](crate::Guard::time_left).
    pub fn time_left(&self) -> Result<Duration, Error> {
        self.grant.time_left()
    }

    /// Ready when [`AsyncGuard::time_left`] has an error, with that error. It is safe to cancel.
    pub async fn lost(&self) -> Error {
        self.grant.lost().await
    }

    /// See [`Guard::downgrade`](crate::Guard::downgrade). It goes on if the future is dropped.
    pub async fn downgrade(&self) -> Result<(), Error> {
        self.grant.downgrade(Background).await
    }

    /// See [`Guard::release`](crate::Guard::release). The release goes on if the future is dropped.
    pub async fn release(self) -> Result<(), Error> {
        self.grant.release(Background).await
    }

    /// See [`Guard::detach`](crate::Guard::detach).
    pub fn detach(self) {
        self.grant.detach();
    }
}

impl Outer for &AsyncGuard {}

impl sealed::Token for &AsyncGuard {
    fn outer_token(self) -> Option<u64> {
        self.token()
    }
}

impl fmt::Debug for AsyncGuard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grant.describe("AsyncGuard", out)
    }
}
