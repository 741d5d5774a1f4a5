//! Roles, loading, flushes, evictions and closed connections.

use super::state::state;
use super::{access, clock, reclaim};
use crate::ffi::{EventHandler, LoadSource, ServerEvent, log_notice, log_warning, server_info};
use dlock_core::{Name, Time};

pub struct Lifecycle;

impl EventHandler for Lifecycle {
    fn on_event(event: ServerEvent<'_>) {
        let now = clock::time();
        match event {
            ServerEvent::Cron => on_cron(now),
            ServerEvent::ConfigChanged => read_max_memory(),
            ServerEvent::ClientClosed(client) => state().engine.client_closed(client, now),
            ServerEvent::Promoted => {
                let mut state = state();
                state.engine.promoted(now);
                state.writes_from = Time::AT_ONCE;
                let grace = state.engine.settings().failover_grace;
                log_notice(&format!(
                    "promoted: no lock is granted for {grace} ms (dlock.failover-grace-ms)"
                ));
            }
            ServerEvent::Demoted => state().engine.demoted(),
            ServerEvent::LoadingStarted(source) => state().loading = Some(source),
            ServerEvent::KeyLoaded => state().engine.loaded_from_snapshot(),
            ServerEvent::LoadingEnded { succeeded } => {
                let mut state = state();
                // With repl-diskless-load swapdb, the old keys go without a flush.
                if state.loading.take() == Some(LoadSource::Primary) && succeeded {
                    state.engine.flushed(None);
                }
            }
            ServerEvent::Flushed(db) => state().engine.flushed(db),
            ServerEvent::KeysMoved => state().engine.serve_all(),
            ServerEvent::Evicted { db, key } => state().engine.evicted(Name { db, key }),
        }
    }
}

fn read_max_memory() {
    if state().engine.eviction_count() > 0 {
        let [max_memory] = server_info(c"memory", [c"maxmemory"]);
        state().engine.set_max_memory(max_memory.unwrap_or(0).try_into().unwrap_or(0));
    }
}

/// Looks at what changes without an event.
fn on_cron(now: Time) {
    read_max_memory();
    let drops_transactions = access::aof_may_drop_transactions();
    let mut state = state();
    if drops_transactions && !state.pace.one_write_a_timer {
        log_warning(
            "the default user may not run dlock.apply on every key, so Redis 7 and Valkey drop \
             transactions when they load the AOF. A lock that you take inside MULTI or a script \
             could be lost in a restart. To be safe, give that user ~* +@all, and leave it off",
        );
    }
    state.pace.one_write_a_timer = drops_transactions;
    state.alarm.on_cron(now);
    if reclaim::is_pending() {
        state.alarm.keep_ahead_of(Time::AT_ONCE);
    }
}
