//! `INFO dlock`.

use super::state::state;
use super::{clock, reclaim};
use crate::ffi::{InfoSection, InfoSource};

pub struct Metrics;

impl InfoSource for Metrics {
    fn fill(section: &InfoSection) {
        // So that the count of holds is right at once after a small flush.
        reclaim::some();
        let (engine, now) = (&mut state().engine, clock::time());
        let (oldest_hold, stats, settings) =
            (engine.oldest_hold_ms(now), engine.stats(), engine.settings());
        for (name, value) in [
            ("holds", engine.hold_count() as u64),
            ("waiters", engine.waiter_count() as u64),
            ("autorenewed_holds", engine.watch_count() as u64),
            ("sessions", engine.session_count() as u64),
            ("outcomes", engine.outcome_count() as u64),
            ("abandoned_owners", engine.abandoned_count() as u64),
            ("contended_locks", engine.contended(now).len() as u64),
            ("longest_wait_ms", engine.longest_wait(now)),
            ("oldest_hold_ms", oldest_hold),
            ("evicted_locks", engine.eviction_count() as u64),
            ("evicted_bytes", engine.eviction_bytes() as u64),
            ("grace_left_ms", engine.grace_ms_left(now)),
            ("may_promise", engine.may_promise_now(now).into()),
            ("members", engine.member_count() as u64),
            ("confirmers", engine.confirmer_count() as u64),
            ("sentinels", engine.sentinel_count().into()),
            ("failover_grace_ms", settings.failover_grace),
            ("confirm_replicas", settings.confirm_replicas),
            ("grants", stats.grants),
            ("contended_grants", stats.contended_grants),
            ("releases", stats.releases),
            ("expiries", stats.expiries),
            ("timeouts", stats.timeouts),
            ("overrides", stats.overrides),
            ("revocations", stats.revocations),
            ("deadlocks", stats.deadlocks),
            ("confirmations", stats.confirmations),
            ("confirmation_timeouts", stats.confirmation_timeouts),
            ("wait_time_ms", stats.waits.total_ms()),
            ("hold_time_ms", stats.holds.total_ms()),
        ] {
            section.field(name, value);
        }
        for (name, histogram) in [("wait", &stats.waits), ("hold", &stats.holds)] {
            for (bound, count) in histogram.cumulative() {
                let bound = bound.map_or("inf".into(), |ms| ms.to_string());
                section.field(&format!("{name}_ms_le_{bound}"), count);
            }
        }
    }
}
