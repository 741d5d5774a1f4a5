//! The same calls as futures, for tokio.

use crate::error::Error;
use crate::lock::{Lock, Outer, never_fits, sealed};
use crate::machine::{Engine, Grant};
use crate::runtime::{OnDrop, Ticket};
use crate::text::inert;
use std::fmt;
use std::time::{Duration, Instant};

/// To drop one of these futures cancels it: it leaves the queue, and a grant that crosses with that
/// is released.
impl Lock {
    /// [`Lock::acquire`] as a future.
    pub async fn acquire_async(&self) -> Result<AsyncGuard, Error> {
        self.acquire_within_async(Duration::MAX).await?.ok_or_else(never_fits)
    }

    /// [`Lock::try_acquire`] as a future.
    pub async fn try_acquire_async(&self) -> Result<Option<AsyncGuard>, Error> {
        self.acquire_within_async(Duration::ZERO).await
    }

    /// [`Lock::acquire_within`] as a future.
    pub async fn acquire_within_async(&self, wait: Duration) -> Result<Option<AsyncGuard>, Error> {
        let ticket =
            self.handle.start(|engine, now| engine.acquire(now, self.terms.clone(), wait))?;
        let grant = ticket.outcome(OnDrop::Abandon).await?;
        Ok(grant.map(|grant| AsyncGuard { ticket, grant, is_released: false }))
    }

    /// [`Lock::resume`] as a future. To drop it leaves the hold as it is, for another attempt.
    pub async fn resume_async(&self, owner: &str, token: u64) -> Result<AsyncGuard, Error> {
        let terms = self.terms.clone();
        let ticket = self.handle.start(|engine, now| engine.resume(now, terms, owner, token))?;
        let grant = ticket.outcome(OnDrop::Detach).await?.ok_or_else(Error::key_not_held)?;
        Ok(AsyncGuard { ticket, grant, is_released: false })
    }
}

/// A held lock, like [`Guard`](crate::Guard), that never blocks its thread.
///
/// To drop it starts the release in the background. A program that is about to exit should await
/// [`AsyncGuard::release`].
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct AsyncGuard {
    ticket: Ticket,
    grant: Grant,
    is_released: bool,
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
        Ok(self.ticket.valid_until()?.saturating_duration_since(Instant::now()))
    }

    /// Ready when [`AsyncGuard::time_left`] has an error, with that error. It is safe to cancel.
    pub async fn lost(&self) -> Error {
        let loss = self.ticket.until(|engine, now, id| engine.valid_until(now, id).err()).await;
        loss.unwrap_or_else(|error| error)
    }

    /// See [`Guard::release`](crate::Guard::release). The release goes on if the future is dropped.
    pub async fn release(mut self) -> Result<(), Error> {
        self.is_released = true;
        self.ticket.with(Engine::end)?;
        self.ticket.outcome(OnDrop::Abandon).await.map(drop)
    }

    /// See [`Guard::detach`](crate::Guard::detach).
    pub fn detach(mut self) {
        self.is_released = true;
        self.ticket.detach();
    }
}

impl Drop for AsyncGuard {
    fn drop(&mut self) {
        if !self.is_released {
            let _ = self.ticket.with(Engine::abandon);
        }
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
        out.debug_struct("AsyncGuard")
            .field("key", &inert(self.key()))
            .field("owner", &self.owner())
            .field("token", &self.token())
            .finish_non_exhaustive()
    }
}
