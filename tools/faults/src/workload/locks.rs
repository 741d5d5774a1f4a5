//! The locks of a run, and how their clients behave.

use super::Style;
use crate::history::Mode::{self, Exclusive, Semaphore, Shared};
use crate::limits::{LONG_LEASE, SHORT_LEASE};
use fastrand::Rng;
use std::ops::Range;
use std::time::Duration;

pub struct Habits {
    pub lease_ms: Range<u64>,
    pub work_us: Range<u64>,
    /// Whether clients only ever wait without a limit to speak of. Then no passing command can
    /// hide that the server forgot to serve the queue.
    pub always_wait: bool,
    /// One hold in this many is abandoned, and as many each outlast their first lease or freeze.
    pub mishap_odds: u32,
}

impl Habits {
    /// Grows with the pace, so that a lock is as contended as at full speed.
    pub fn draw_work(&self, lease: Duration, style: Style, rng: &mut Rng) -> Duration {
        match rng.u32(..self.mishap_odds) {
            0 => lease * 3 / 2,
            _ => {
                Duration::from_micros(rng.u64(self.work_us.clone()))
                    + style.pace.mul_f64(rng.f64() / 2.0)
            }
        }
    }
}

const BRISK: Habits =
    Habits { lease_ms: 150..400, work_us: 0..2_000, always_wait: false, mishap_odds: 1_500 };
const CARELESS: Habits =
    Habits { lease_ms: 50..150, work_us: 0..20_000, always_wait: true, mishap_odds: 5 };
/// These holds are long enough to be alive on both sides of a fault.
const SLOW: Habits = Habits {
    lease_ms: 1_000..SHORT_LEASE.as_millis() as u64,
    work_us: 100_000..700_000,
    always_wait: true,
    mishap_odds: 30,
};
/// Always the same lease, since a replica that is behind knows only of leases that were used before.
/// A mishap would hold the run up, so these are abandoned only when a fault asks for it.
const LONG: Habits = Habits {
    lease_ms: LONG_LEASE.as_millis() as u64..LONG_LEASE.as_millis() as u64 + 1,
    work_us: 50_000..300_000,
    always_wait: true,
    mishap_odds: u32::MAX,
};

pub struct Lock {
    /// A hash tag, so that other keys can be put in its slot.
    pub key: &'static str,
    pub clients: usize,
    /// Further clients, which use the Rust library.
    pub library_clients: usize,
    /// Each request draws one.
    pub modes: &'static [Mode],
    pub habits: Habits,
}

impl Lock {
    /// Other locks that a client of this one may want too.
    pub fn draw_neighbours(&self, rng: &mut Rng) -> &'static [&'static str] {
        static TWICE: [&str; 5] = [ACCOUNTS[0], ACCOUNTS[1], ACCOUNTS[2], ACCOUNTS[0], ACCOUNTS[1]];
        let Some(own) = ACCOUNTS.iter().position(|key| *key == self.key) else { return &[] };
        let first = rng.usize(1..=2);
        &TWICE[own + first..=own + rng.usize(first..=2)]
    }

    pub fn draw_terms(&self, rng: &mut Rng) -> (Duration, Mode) {
        let lease = Duration::from_millis(rng.u64(self.habits.lease_ms.clone()));
        (lease, self.modes[rng.usize(..self.modes.len())])
    }
}

pub const LONG_MUTEX: &str = "{long-mutex}";
pub const SLOW_MUTEX: &str = "{slow-mutex}";

/// These share a slot. Their clients take them together, or one inside another in any order.
pub static ACCOUNTS: [&str; 3] = ["{bank}a", "{bank}b", "{bank}c"];

const fn account(index: usize) -> Lock {
    let modes = &[Exclusive, Exclusive, Exclusive, Shared];
    Lock { key: ACCOUNTS[index], clients: 2, library_clients: 0, modes, habits: BRISK }
}

pub static LOCKS: [Lock; 11] = [
    account(0),
    account(1),
    account(2),
    Lock { key: "{mutex}", clients: 4, library_clients: 1, modes: &[Exclusive], habits: BRISK },
    Lock { key: "{pair}", clients: 2, library_clients: 0, modes: &[Exclusive], habits: BRISK },
    Lock {
        key: "{read-write}",
        clients: 5,
        library_clients: 1,
        modes: &[Shared, Shared, Exclusive],
        habits: BRISK,
    },
    Lock {
        key: "{semaphore}",
        clients: 5,
        library_clients: 1,
        modes: &[Semaphore(2), Semaphore(2), Semaphore(3)],
        habits: BRISK,
    },
    Lock {
        key: "{careless}",
        clients: 2,
        library_clients: 0,
        modes: &[Exclusive],
        habits: CARELESS,
    },
    Lock { key: SLOW_MUTEX, clients: 2, library_clients: 1, modes: &[Exclusive], habits: SLOW },
    Lock {
        key: "{slow-semaphore}",
        clients: 3,
        library_clients: 0,
        modes: &[Semaphore(2), Semaphore(2), Semaphore(2), Exclusive],
        habits: SLOW,
    },
    Lock { key: LONG_MUTEX, clients: 2, library_clients: 0, modes: &[Exclusive], habits: LONG },
];
