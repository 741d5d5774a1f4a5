//! What to ask for, and how long to wait for it.

use crate::wait::Patience;
use crate::{Client, Error, Guard, quorum, wait};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
/// A shorter lease could not be renewed in time, even on loopback.
const LEASES: RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_secs(365 * 24 * 3_600);

#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub key: Vec<u8>,
    lease: Duration,
    pub max_hold: Option<Duration>,
    pub shared: bool,
    pub limit: Option<u32>,
}

impl Terms {
    pub fn lease(&self) -> Duration {
        self.max_hold.map_or(self.lease, |cap| cap.min(self.lease))
    }

    /// Leaves time for a second renewal, should one get no answer.
    pub fn renewal_period(&self) -> Duration {
        self.lease() / 3
    }
}

/// A lock and the terms on which to take it. Each acquisition has an owner of its own, so threads
/// that share a `Lock` exclude each other.
#[derive(Clone, Debug)]
#[must_use = "nothing is locked until it is acquired"]
pub struct Lock {
    client: Client,
    pub(crate) terms: Terms,
}

impl Lock {
    pub(crate) fn new(client: Client, key: &[u8]) -> Self {
        let (key, lease) = (key.into(), DEFAULT_LEASE);
        Self { client, terms: Terms { key, lease, max_hold: None, shared: false, limit: None } }
    }

    /// How long the lock outlives a holder that dies or is cut off: from 10 ms to 365 days.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.terms.lease = lease;
        self
    }

    /// Caps the whole hold, so that a holder that hangs is not renewed for ever. It also caps the
    /// lease, and has the same range.
    pub fn max_hold(mut self, cap: Duration) -> Self {
        self.terms.max_hold = Some(cap);
        self
    }

    /// Excludes only exclusive holders: a read lock.
    pub fn shared(mut self) -> Self {
        self.terms.shared = true;
        self
    }

    /// Shares the lock among at most `holders`: a semaphore.
    pub fn limit(mut self, holders: u32) -> Self {
        self.terms.limit = Some(holders);
        self.shared()
    }

    /// Waits for the lock for as long as it takes.
    pub fn acquire(&self) -> Result<Guard, Error> {
        let guard = self.acquire_within(Duration::MAX)?;
        guard.ok_or_else(|| Error::invalid("a limit of 0 admits nobody"))
    }

    /// Takes the lock if it can be had now. `None` means that it is busy.
    pub fn try_acquire(&self) -> Result<Option<Guard>, Error> {
        self.acquire_within(Duration::ZERO)
    }

    /// Waits for the lock for at most `wait`. `None` means that the time ran out.
    pub fn acquire_within(&self, wait: Duration) -> Result<Option<Guard>, Error> {
        self.acquire_unless(wait, &|| false)
    }

    /// Also gives up, with `None`, soon after `cancelled` turns true.
    pub(crate) fn acquire_unless(
        &self,
        wait: Duration,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Guard>, Error> {
        self.validate()?;
        let waits = !wait.is_zero() && self.terms.limit != Some(0);
        let patience = Patience { waits, end: Instant::now().checked_add(wait), cancelled };
        let hold = match self.client.servers.len() {
            1 => wait::acquire(&self.client, &self.terms, &patience),
            _ => quorum::acquire(&self.client, &self.terms, &patience),
        };
        Ok(hold?.map(Guard::new))
    }

    fn validate(&self) -> Result<(), Error> {
        let Terms { lease, max_hold, limit, .. } = self.terms;
        if !LEASES.contains(&lease) {
            return Err(Error::invalid("the lease must be from 10 ms to 365 days"));
        }
        if max_hold.is_some_and(|cap| !LEASES.contains(&cap)) {
            return Err(Error::invalid("the maximum hold must be from 10 ms to 365 days"));
        }
        // Three servers with two permits each would give three holders a majority.
        if limit > Some(1) && self.client.needed < self.client.servers.len() {
            return Err(Error::invalid("a majority cannot enforce a limit: ask all servers"));
        }
        Ok(())
    }
}
