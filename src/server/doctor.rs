//! Finding what leaves locks unsafe, for `DLOCK.DOCTOR` and for the server's log.

use super::state::state;
use super::{access, clock};
use crate::ffi::{Context, log_warning};
use dlock_core::{Hazard, Millis, ServerFacts, Time};

const LEASE_WARNING_REST: Millis = 60_000;
/// How long the old primary takes writes after `SENTINEL FAILOVER`.
const SENTINEL_OVERLAP: Millis = 11_000;

pub fn hazards(context: &Context) -> Vec<Hazard> {
    let flags = context.flags();
    let is = |name, value: &str| context.config(name).is_some_and(|it| it.starts_with(value));
    let positive = |name| context.config(name)?.parse().ok().filter(|&number: &u64| number > 0);
    let facts = ServerFacts {
        is_primary: flags.is_primary(),
        is_cluster: flags.is_cluster(),
        shows_settings: context.config("port").is_some() && context.try_call(c"role", &[]).is_ok(),
        syncs_each_write: flags.has_aof()
            && is("appendfsync", "always")
            && is("no-appendfsync-on-rewrite", "no"),
        aof_drops_transactions: access::aof_may_drop_transactions(),
        evicts_any_key: positive("maxmemory").is_some() && is("maxmemory-policy", "allkeys"),
        stops_when_cut_off: positive("min-replicas-to-write").and(positive("min-replicas-max-lag")),
        overlap: access::cluster_overlap(context).unwrap_or(SENTINEL_OVERLAP),
    };
    state().engine.hazards(&facts, clock::now())
}

pub fn warn(hazard: Hazard) {
    log_warning(&hazard.to_string());
}

pub fn warn_of_unprotected_leases(now: Time) {
    let mut state = state();
    let (count, (warned_of, quiet_until)) =
        (state.engine.stats().unprotected_leases, state.lease_warning);
    if count > warned_of && quiet_until <= now {
        state.lease_warning = (count, now.plus_ms(LEASE_WARNING_REST));
        log_warning(&format!(
            "leases longer than dlock.failover-grace-ms ({}) could get a second holder in a failover, \
             and {count} have been given: set dlock.confirm-replicas, raise the grace, or shorten the leases",
            state.engine.settings().failover_grace
        ));
    }
}
