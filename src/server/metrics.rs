//! `INFO dlock`.

use super::state::state;
use super::{clock, reclaim};
use crate::ffi::{InfoSection, InfoSource};

pub struct Metrics;

impl InfoSource for Metrics {
    fn fill(section: &InfoSection) {
        // So that the count of holds is right at once after a small flush.
        reclaim::some();
        let engine = &state().engine;
        let stats = engine.stats();
        let millis = |micros: u128| (micros / 1_000).try_into().unwrap_or(u64::MAX);
        for (name, value) in [
            (c"holds", engine.hold_count() as u64),
            (c"waiters", engine.waiter_count() as u64),
            (c"evicted_locks", engine.eviction_count() as u64),
            (c"evicted_bytes", engine.eviction_bytes() as u64),
            (c"grace_left_ms", engine.grace_ms_left(clock::time())),
            (c"grants", stats.grants),
            (c"contended_grants", stats.contended_grants),
            (c"releases", stats.releases),
            (c"expiries", stats.expiries),
            (c"timeouts", stats.timeouts),
            (c"overrides", stats.overrides),
            (c"unprotected_leases", stats.unprotected_leases),
            (c"wait_time_ms", millis(stats.wait_micros)),
            (c"hold_time_ms", millis(stats.hold_micros)),
        ] {
            section.field(name, value);
        }
    }
}
