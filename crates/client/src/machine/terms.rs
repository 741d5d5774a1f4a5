//! What a caller asks for.

use crate::error::{Error, Result};
use std::ops::RangeInclusive;
use std::time::Duration;

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
pub(crate) const YEAR: Duration = Duration::from_secs(365 * 24 * 3_600);
/// A shorter lease could not be renewed in time, even on loopback.
const LEASES: RangeInclusive<Duration> = Duration::from_millis(10)..=YEAR;
/// The server's limit for keys, and for the tokens of `HOLDING`.
const MAX_ITEMS: usize = 1_000;
const MAX_LABEL_BYTES: usize = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    pub keys: Vec<Vec<u8>>,
    pub asked_lease: Option<Duration>,
    pub min_hold: Duration,
    pub max_hold: Option<Duration>,
    pub shared: bool,
    pub limit: Option<u32>,
    pub weight: Option<u32>,
    /// The tokens of the holds that the caller is inside.
    pub holding: Vec<u64>,
    pub label: String,
}

impl Terms {
    /// The default gives way to the cap.
    pub fn lease(&self) -> Duration {
        self.asked_lease.unwrap_or(DEFAULT_LEASE.min(self.max_hold.unwrap_or(YEAR)))
    }

    /// Checks the terms for a lock that `needed` of `servers` must grant.
    pub fn validate(&self, needed: usize, servers: usize) -> Result<()> {
        let cause = if self.max_hold.is_some_and(|cap| !LEASES.contains(&cap)) {
            "the maximum hold must be from 10 ms to 365 days"
        } else if !LEASES.contains(&self.lease()) {
            "the lease must be from 10 ms to 365 days"
        } else if self.max_hold.is_some_and(|cap| cap < self.lease()) {
            "the lease is longer than the maximum hold"
        } else if self.min_hold > YEAR {
            "the minimum hold must be at most 365 days"
        } else if !(1..=MAX_ITEMS).contains(&self.keys.len()) {
            "a lock has from 1 to 1,000 keys"
        } else if self.label.len() > MAX_LABEL_BYTES {
            "the label is longer than 128 bytes"
        } else if self.holding.len() > MAX_ITEMS {
            "a lock can be inside at most 1,000 holds"
        } else if self.weight.is_some_and(|weight| weight == 0 || self.limit.is_none()) {
            "a weight must be at least 1, and needs a limit"
        } else if self.limit.is_some_and(|limit| limit < self.weight.unwrap_or(1)) {
            "the weight is above the limit, so the lock can never be granted"
        } else if self.limit > Some(1) && needed < servers {
            // Three servers with two permits each would give three holders a majority.
            "a majority cannot enforce a limit: ask all servers"
        } else if !self.min_hold.is_zero() && servers > 1 {
            // A vote for a loser could not be taken back, so a split vote would shut everybody out.
            "a lock over several servers cannot have a minimum hold"
        } else {
            return Ok(());
        };
        Err(Error::invalid(cause))
    }
}
