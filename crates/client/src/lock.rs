//! What to ask for, and how long to wait for it.

use crate::error::Error;
use crate::grant::Grant;
use crate::guard::Guard;
use crate::machine::Terms;
use crate::runtime::{Handle, Sender, block_on};
use crate::text::inert;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A lock and the terms on which to take it. Each acquisition has an owner of its own, so threads
/// that share a `Lock` exclude each other.
#[derive(Clone)]
#[must_use = "nothing is locked until it is acquired"]
pub struct Lock {
    pub(crate) handle: Arc<Handle>,
    pub(crate) terms: Arc<Terms>,
}

/// A hold that a caller can be [inside](Lock::inside): a reference to a guard, or a bare token.
pub trait Outer: sealed::Token {}

pub(crate) mod sealed {
    pub trait Token {
        fn outer_token(self) -> Option<u64>;
    }
}

impl Outer for u64 {}

impl sealed::Token for u64 {
    fn outer_token(self) -> Option<u64> {
        Some(self)
    }
}

impl Outer for &Guard {}

impl sealed::Token for &Guard {
    fn outer_token(self) -> Option<u64> {
        self.token()
    }
}

impl Lock {
    pub(crate) fn new(handle: Arc<Handle>, keys: Vec<Vec<u8>>) -> Self {
        Self { handle, terms: Arc::new(Terms { keys, ..Terms::default() }) }
    }

    /// How long the lock outlives a holder that dies or is cut off: from 10 ms to 365 days.
    pub fn lease(self, lease: Duration) -> Self {
        self.with(|terms| terms.asked_lease = Some(lease))
    }

    /// Caps the whole hold, so that a holder that hangs is not renewed for ever. It has the range of
    /// the lease, and must not be shorter than one that is given.
    pub fn max_hold(self, cap: Duration) -> Self {
        self.with(|terms| terms.max_hold = Some(cap))
    }

    /// Keeps the lock taken for this long after the grant, even if it is released sooner. It is for a
    /// job that must run once, although several hosts start it a little apart.
    pub fn min_hold(self, time: Duration) -> Self {
        self.with(|terms| terms.min_hold = time)
    }

    /// Excludes only exclusive holders: a read lock.
    pub fn shared(self) -> Self {
        self.with(|terms| terms.shared = true)
    }

    /// Shares the lock among at most `holders`: a semaphore.
    pub fn limit(self, holders: u32) -> Self {
        self.with(|terms| terms.limit = Some(holders)).shared()
    }

    /// Takes this many of the [`limit`](Self::limit)'s permits, and not just one.
    pub fn weight(self, permits: u32) -> Self {
        self.with(|terms| terms.weight = Some(permits))
    }

    /// Tells people what the hold is for, in up to 128 bytes. It becomes part of the owner.
    pub fn label(self, label: impl Into<String>) -> Self {
        self.with(|terms| terms.label = label.into())
    }

    /// Says that the caller keeps `outer` while it waits, so that a wait that could never end fails with
    /// [`Deadlock`](crate::ErrorKind::Deadlock). Call it once for each hold that the caller is inside.
    /// A lock over several servers has no queue and no token, so there it does nothing.
    pub fn inside(self, outer: impl Outer) -> Self {
        let token = outer.outer_token().filter(|_| self.handle.servers.len() == 1);
        self.with(|terms| terms.holding.extend(token))
    }

    /// Waits for the lock for as long as it takes.
    pub fn acquire(&self) -> Result<Guard, Error> {
        self.acquire_within(Duration::MAX)?.ok_or_else(cancelled)
    }

    /// Takes the lock if it can be had now. `None` means that it is busy.
    pub fn try_acquire(&self) -> Result<Option<Guard>, Error> {
        self.acquire_within(Duration::ZERO)
    }

    /// Waits for the lock for at most `wait`. `None` means that the time ran out while it was busy.
    pub fn acquire_within(&self, wait: Duration) -> Result<Option<Guard>, Error> {
        Ok(block_on(Grant::acquire(self, wait, Sender::Caller))?.map(Guard::new))
    }

    /// The same, but a busy lock is the error [`Busy`](crate::ErrorKind::Busy), which names a holder.
    pub fn require_within(&self, wait: Duration) -> Result<Guard, Error> {
        block_on(Grant::require(self, wait, Sender::Caller)).map(Guard::new)
    }

    /// Takes over a hold that was [detached](Guard::detach), and renews it with this lock's lease. The
    /// error is [`Lost`](crate::ErrorKind::Lost) if the hold has ended.
    pub fn resume(&self, owner: &str, token: u64) -> Result<Guard, Error> {
        block_on(Grant::resume(self, owner, token, Sender::Caller)).map(Guard::new)
    }

    fn with(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(Arc::make_mut(&mut self.terms));
        self
    }
}

/// The only reason for which an endless wait ends without the lock.
pub(crate) fn cancelled() -> Error {
    Error::refused("the wait was ended by DLOCK.CANCEL, and the lock is busy")
}

impl fmt::Debug for Lock {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Lock")
            .field("keys", &self.terms.keys.iter().map(inert).collect::<Vec<_>>())
            .field("lease", &self.terms.lease())
            .field("shared", &self.terms.shared)
            .field("limit", &self.terms.limit)
            .finish_non_exhaustive()
    }
}
