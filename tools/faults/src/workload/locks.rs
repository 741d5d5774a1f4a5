//! The locks of a run, and how their clients behave.

use crate::history::Mode::{self, Exclusive, Semaphore, Shared};
use crate::limits::ORDINARY_LEASE;
use fastrand::Rng;
use std::ops::Range;
use std::time::Duration;

pub struct Habits {
    /// Without it, the longest ordinary lease of the run.
    pub lease_ms: Option<Range<u64>>,
    /// Whether clients only ever wait without a limit to speak of. Then no passing command can
    /// hide that the server forgot to serve the queue.
    pub always_wait: bool,
    /// Whether a holder may be told to renew for as long as a fault lasts.
    pub stays: bool,
    /// One hold in this many is abandoned, and as many each outlast their first lease or freeze.
    pub mishap_odds: u32,
}

impl Habits {
    /// Grows with the pace, so that a lock is as contended as at full speed.
    pub fn draw_work(&self, lease: Duration, pace: Duration, rng: &mut Rng) -> Duration {
        match rng.u32(..self.mishap_odds) {
            0 => lease * 3 / 2,
            _ => (Duration::from_millis(2) + pace).mul_f64(rng.f64()),
        }
    }
}

const BRISK: Habits =
    Habits { lease_ms: Some(1_000..3_000), always_wait: false, stays: false, mishap_odds: 100 };
const CARELESS: Habits =
    Habits { lease_ms: Some(500..1_000), always_wait: true, stays: false, mishap_odds: 5 };
/// A mishap would hold the run up for a whole lease.
const SLOW: Habits =
    Habits { lease_ms: None, always_wait: false, stays: true, mishap_odds: u32::MAX };
const JUST_LONG: u64 = ORDINARY_LEASE.as_millis() as u64 + 1;
const LONG: Habits = Habits { lease_ms: Some(JUST_LONG..JUST_LONG + 3_000), ..SLOW };

pub struct Lock {
    /// A hash tag, so that other keys can be put in its slot.
    pub key: &'static str,
    pub clients: usize,
    /// Further clients, which use a shipped library.
    pub library_clients: usize,
    /// Each request draws one.
    pub modes: &'static [Mode],
    pub habits: Habits,
}

impl Lock {
    const fn new(
        key: &'static str,
        clients: usize,
        modes: &'static [Mode],
        habits: Habits,
    ) -> Self {
        Self { key, clients, library_clients: 0, modes, habits }
    }

    /// Other locks that a client of this one may want too.
    pub fn draw_neighbours(&self, rng: &mut Rng) -> &'static [&'static str] {
        static TWICE: [&str; 5] = [ACCOUNTS[0], ACCOUNTS[1], ACCOUNTS[2], ACCOUNTS[0], ACCOUNTS[1]];
        let Some(own) = ACCOUNTS.iter().position(|key| *key == self.key) else { return &[] };
        let first = rng.usize(1..=2);
        &TWICE[own + first..=own + rng.usize(first..=2)]
    }

    pub fn draw_terms(&self, longest: Duration, rng: &mut Rng) -> (Duration, Mode) {
        let lease = self.habits.lease_ms.clone().map(|ms| Duration::from_millis(rng.u64(ms)));
        (lease.unwrap_or(longest), self.modes[rng.usize(..self.modes.len())])
    }
}

/// These share a slot. Their clients take them together, or one inside another in any order.
static ACCOUNTS: [&str; 3] = ["{bank}a", "{bank}b", "{bank}c"];

pub static LOCKS: [Lock; 8] = [
    Lock::new(ACCOUNTS[0], 1, &[Exclusive, Exclusive, Shared], BRISK),
    Lock::new(ACCOUNTS[1], 1, &[Exclusive, Exclusive, Shared], BRISK),
    Lock::new(ACCOUNTS[2], 1, &[Exclusive, Exclusive, Shared], BRISK),
    Lock { library_clients: 1, ..Lock::new("{read-write}", 2, &[Shared, Exclusive], BRISK) },
    Lock::new("{semaphore}", 3, &[Semaphore(2), Semaphore(2), Semaphore(3)], BRISK),
    Lock::new("{careless}", 2, &[Exclusive], CARELESS),
    Lock::new("{slow}", 2, &[Exclusive], SLOW),
    Lock { library_clients: 1, ..Lock::new("{long}", 2, &[Exclusive], LONG) },
];
