//! Roles, loading, flushes, evictions and closed connections.

use super::state::state;
use super::{access, clock, confirmation, doctor, failover, grace_file, reclaim};
use crate::ffi::{Context, EventHandler, LoadSource, ServerEvent, server_info};
use dlock_core::{Cause, Hazard, Name, Time};
use std::sync::Once;

pub struct Lifecycle;

impl Lifecycle {
    /// The last step of loading the module.
    pub fn start(context: &Context) {
        state().is_primary = context.flags().is_primary();
        grace_file::load();
        follow_settings(context);
        let (now, engine) = (clock::now(), &mut state().engine);
        engine.log.set_clock(now);
        engine.log_grace(now.time);
    }
}

impl EventHandler for Lifecycle {
    fn on_event(context: &Context, event: ServerEvent<'_>) {
        match event {
            ServerEvent::BeforeSleep => confirmation::poll(context),
            ServerEvent::Cron => on_cron(context, clock::time()),
            ServerEvent::ConfigChanged => {
                read_max_memory();
                follow_settings(context);
            }
            ServerEvent::ClientClosed(client) => {
                state().engine.client_closed(client, clock::time())
            }
            ServerEvent::Promoted(change) => failover::promoted(context, &change),
            ServerEvent::Demoted(change) => failover::demoted(context, &change),
            ServerEvent::ReplicaChanged { online } => failover::replicas_changed(context, online),
            ServerEvent::ClusterMessage(message) => failover::on_cluster_message(message),
            ServerEvent::LinkUp => {
                state().engine.end_grace(Cause::GraceCutBySync, clock::time());
                failover::watch_for_psync(context);
            }
            ServerEvent::LoadingStarted(source) => {
                let mut state = state();
                state.loading = Some(source);
                if source == LoadSource::Primary {
                    state.engine.full_sync_started();
                }
            }
            ServerEvent::KeyLoaded => state().engine.loaded_from_snapshot(),
            ServerEvent::LoadingEnded { succeeded } => {
                let mut state = state();
                // With repl-diskless-load swapdb, the old keys go without a flush.
                if state.loading.take() == Some(LoadSource::Primary) && succeeded {
                    state.engine.flushed(None, clock::time());
                }
            }
            ServerEvent::Flushed(db) => state().engine.flushed(db, clock::time()),
            ServerEvent::KeysMoved => state().engine.serve_all(),
            ServerEvent::Expired { db, key } => {
                let mut state = state();
                if state.pace.one_write_a_timer {
                    state.engine.key_expired(Name { db, key });
                }
            }
            ServerEvent::Evicted { db, key } => {
                state().engine.evicted(Name { db, key }, clock::time())
            }
        }
    }
}

fn follow_settings(context: &Context) {
    if state().engine.confirms() {
        context.subscribe_to_sleep::<Lifecycle>();
    }
    grace_file::save();
}

fn read_max_memory() {
    let max_memory = server_info(c"memory", c"maxmemory").and_then(|text| text.parse().ok());
    state().engine.set_max_memory(max_memory.unwrap_or(0));
}

/// Looks at what changes without an event.
fn on_cron(context: &Context, now: Time) {
    static FIRST_TICK: Once = Once::new();
    FIRST_TICK.call_once_force(|_| {
        // `MODULE LOAD` may have found replicas there already.
        failover::replicas_changed(context, false);
        // The part below reports that one, whenever it arises.
        let hazards = doctor::hazards(context).into_iter();
        hazards.filter(|&it| it != Hazard::AofDropsTransactions).for_each(doctor::warn);
        read_max_memory();
    });
    grace_file::save();
    failover::watch_for_psync(context);
    doctor::warn_of_unprotected_leases(now);
    let drops_transactions = access::aof_may_drop_transactions();
    let mut state = state();
    if drops_transactions && !state.pace.one_write_a_timer {
        doctor::warn(Hazard::AofDropsTransactions);
        context.subscribe_to_expiry::<Lifecycle>();
        context.subscribe_to_sleep::<Lifecycle>();
    }
    state.engine.take_expired_key();
    state.pace.one_write_a_timer = drops_transactions;
    state.engine.log.set_clock(clock::now());
    state.alarm.on_cron(now);
    if reclaim::is_pending() {
        state.alarm.keep_ahead_of(Time::AT_ONCE);
    }
}
