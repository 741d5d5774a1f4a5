//! The locks of a run, and how their clients behave.

use crate::history::Mode::{self, Exclusive, Semaphore, Shared};
use crate::limits::LONGEST_LEASE;
use std::ops::Range;

pub struct Habits {
    pub lease_ms: Range<u64>,
    pub work_us: Range<u64>,
    /// Whether clients only ever wait without a limit to speak of. Then no passing command can
    /// hide that the server forgot to serve the queue.
    pub always_wait: bool,
    /// One hold in this many is abandoned, and as many each outlast their first lease or freeze.
    pub mishap_odds: u32,
}

const BRISK: Habits =
    Habits { lease_ms: 150..400, work_us: 0..2_000, always_wait: false, mishap_odds: 1_500 };
const CARELESS: Habits =
    Habits { lease_ms: 50..150, work_us: 0..20_000, always_wait: true, mishap_odds: 5 };
/// These holds are long enough to be alive on both sides of a fault.
const SLOW: Habits = Habits {
    lease_ms: 1_000..LONGEST_LEASE.as_millis() as u64,
    work_us: 100_000..700_000,
    always_wait: true,
    mishap_odds: 30,
};

pub struct Lock {
    /// A hash tag, so that other keys can be put in its slot.
    pub key: &'static str,
    pub clients: usize,
    /// Each request draws one.
    pub modes: &'static [Mode],
    pub habits: Habits,
}

pub const SLOW_MUTEX: &str = "{slow-mutex}";

pub static LOCKS: [Lock; 7] = [
    Lock { key: "{mutex}", clients: 4, modes: &[Exclusive], habits: BRISK },
    Lock { key: "{pair}", clients: 2, modes: &[Exclusive], habits: BRISK },
    Lock { key: "{read-write}", clients: 5, modes: &[Shared, Shared, Exclusive], habits: BRISK },
    Lock {
        key: "{semaphore}",
        clients: 5,
        modes: &[Semaphore(2), Semaphore(2), Semaphore(3)],
        habits: BRISK,
    },
    Lock { key: "{careless}", clients: 2, modes: &[Exclusive], habits: CARELESS },
    Lock { key: SLOW_MUTEX, clients: 2, modes: &[Exclusive], habits: SLOW },
    Lock {
        key: "{slow-semaphore}",
        clients: 3,
        modes: &[Semaphore(2), Semaphore(2), Semaphore(2), Exclusive],
        habits: SLOW,
    },
];
