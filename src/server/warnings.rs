//! What the log says of settings that leave locks unsafe.

use super::state::state;
use crate::ffi::{Context, log_warning};
use dlock_core::{Millis, Time};

const LEASE_WARNING_REST: Millis = 60_000;

pub fn at_start(context: &Context) {
    let syncs_each_write =
        context.flags().has_aof() && context.config("appendfsync").as_deref() == Some("always");
    if !syncs_each_write && state().engine.settings().restart_grace == 0 {
        log_warning(
            "a restart could forget a lock and grant it twice: set dlock.restart-grace-ms above \
             your longest lease, or set appendonly yes and appendfsync always",
        );
    }
}

pub fn on_unprotected_leases(now: Time) {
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

pub fn on_aof_that_drops_transactions() {
    log_warning(
        "the default user may not run dlock.apply on every key, so Redis 7 and Valkey drop \
         transactions when they load the AOF. A lock that you take inside MULTI or a script \
         could be lost in a restart. To be safe, give that user ~* +@all, and leave it off",
    );
}
