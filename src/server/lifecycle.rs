//! Roles, loading, flushes, evictions, closed connections and the stop.

use super::state::state;
use super::{access, clock, doctor, group, hellos, peers, reclaim, restart, waiting};
use crate::ffi::{Context, EventHandler, LoadSource, ServerEvent, log_notice, server_info};
use dlock_core::succession::Reading;
use dlock_core::{Hazard, Name, Now, Time};
use std::sync::Once;

pub struct Lifecycle;

impl Lifecycle {
    /// The last step of loading the module.
    pub fn start(context: &Context) -> Result<(), String> {
        restart::resume(context)?;
        follow_wall_clock();
        state().on_sleep = Some(Context::subscribe_to_sleep::<Self>);
        Ok(())
    }
}

impl EventHandler for Lifecycle {
    fn on_event(context: &Context, event: ServerEvent<'_>) {
        match event {
            ServerEvent::BeforeSleep => group::poll(context),
            ServerEvent::Cron => on_cron(context, clock::time()),
            ServerEvent::ConfigChanged => {
                restart::follow_dir();
                read_settings(context);
                follow_aof(context);
            }
            ServerEvent::ClientClosed(client) => {
                state().engine.client_closed(client, clock::time())
            }
            ServerEvent::Promoted(change) => {
                group::promoted(&change);
                peers::tell_of_promotion(context);
            }
            ServerEvent::Demoted(change) => group::demoted(&change),
            ServerEvent::ReplicaChanged => group::replicas_changed(context),
            ServerEvent::ClusterMessage { sender, message } => {
                peers::on_message(context, sender, message)
            }
            ServerEvent::LinkUp => state().engine.linked(clock::time()),
            ServerEvent::LoadingStarted(source) => {
                let mut state = state();
                state.loading = Some(source);
                if source == LoadSource::Primary {
                    state.engine.full_sync_started();
                }
            }
            ServerEvent::KeyLoaded => state().engine.loaded_from_snapshot(),
            ServerEvent::LoadingEnded { succeeded } => {
                let (mut state, now) = (state(), clock::now());
                match state.loading.take().filter(|_| succeeded) {
                    // With repl-diskless-load swapdb, the old keys go without a flush.
                    Some(LoadSource::Primary) => state.engine.flushed(None, now.time),
                    Some(source) => state.engine.data_loaded(source == LoadSource::Aof, now),
                    None => {}
                }
            }
            ServerEvent::Flushed(db) => {
                let mut state = state();
                state.engine.flushed(db, clock::time());
                // A flush in the AOF is older than the journal.
                if state.loading != Some(LoadSource::Aof) {
                    state.engine.flush_journal(db);
                }
            }
            ServerEvent::KeysMoved => {
                let engine = &mut state().engine;
                engine.serve_all();
                if context.flags().is_cluster() {
                    engine.holds_moved(clock::time());
                    // The worker may not open a key until its import has ended.
                    engine.keep_all_holds();
                }
            }
            ServerEvent::Expired { db, key } => {
                let mut state = state();
                if state.pace.one_write_a_timer {
                    state.engine.key_expired(Name { db, key });
                }
            }
            ServerEvent::Evicted { db, key } => {
                state().engine.evicted(Name { db, key }, clock::time())
            }
            ServerEvent::Shutdown => on_shutdown(context),
        }
    }
}

/// The server has already saved whatever it is going to save.
fn on_shutdown(context: &Context) {
    let changes = server_info(c"persistence", c"rdb_changes_since_last_save");
    let is_saved = match context.flags().has_aof() {
        true => !access::aof_may_drop_transactions(),
        false => changes.is_some_and(|changes| changes == "0"),
    };
    let state = &mut *state();
    if state.loading.is_none() {
        restart::save_now(state, Some(is_saved));
    }
}

fn read_settings(context: &Context) {
    let max_memory = server_info(c"memory", c"maxmemory").and_then(|text| text.parse().ok());
    let is = |name, value: &str| context.config(name).is_some_and(|it| it == value);
    let syncs_each_write = is("appendfsync", "always") && is("no-appendfsync-on-rewrite", "no");
    let mut state = state();
    state.engine.set_max_memory(max_memory.unwrap_or(0));
    state.syncs_each_write = syncs_each_write;
}

fn follow_aof(context: &Context) {
    let drops_transactions = access::aof_may_drop_transactions();
    let state = &mut *state();
    if drops_transactions && !state.pace.one_write_a_timer {
        doctor::warn(Hazard::AofDropsTransactions);
        context.subscribe_to_expiry::<Lifecycle>();
    }
    state.pace.one_write_a_timer = drops_transactions;
    let is_synced = context.flags().has_aof() && state.syncs_each_write && !drops_transactions;
    state.engine.set_synced_aof(is_synced, clock::time());
}

/// Incidents are dated by the wall clock. After a reboot, so is the time since the state file.
fn follow_wall_clock() {
    let (clocks, state) = (clock::reading(), &mut *state());
    state.engine.log.set_clock(Now { time: clocks.time, date_micros: clocks.wall_micros });
    let offset = clocks.wall_micros.cast_signed() - clocks.time.0;
    if offset.abs_diff(state.wall_offset) > Reading::STEP_MICROS {
        state.wall_offset = offset;
        state.engine.save_state();
    }
}

/// Looks at what changes without an event.
fn on_cron(context: &Context, now: Time) {
    static FIRST_TICK: Once = Once::new();
    FIRST_TICK.call_once_force(|_| {
        // `MODULE LOAD` may have found replicas there already.
        group::replicas_changed(context);
        read_settings(context);
        // `follow_aof` reports that one, whenever it arises.
        let hazards = doctor::hazards(context).into_iter();
        hazards.filter(|&it| it != Hazard::AofDropsTransactions).for_each(doctor::warn);
        let engine = &mut state().engine;
        engine.log_grace(now);
        if let left @ 1.. = engine.grace_ms_left(now) {
            log_notice(&format!(
                "no lock is granted for {left} ms, as the last run may have left holds"
            ));
        }
    });
    follow_aof(context);
    follow_wall_clock();
    hellos::on_cron(context, now);
    let mut state = state();
    if context.flags().is_cluster() {
        state.engine.cluster_has(context.cluster_size(), now);
    }
    let is_in_grace = state.engine.grace_ms_left(now) > 0;
    if std::mem::replace(&mut state.is_in_grace, is_in_grace) && !is_in_grace {
        log_notice("the grace has ended");
    }
    let members = state.engine.member_count();
    if std::mem::replace(&mut state.members, members) != members && context.flags().is_primary() {
        log_notice(&format!("replicas that must confirm each long lease: {members}"));
    }
    // The promises of sessions block no connection, so nothing else would subscribe for them.
    waiting::listen_for_replicas(context, &mut state);
    state.engine.take_expired_key();
    state.alarm.on_cron(now);
    if reclaim::is_pending() {
        state.alarm.keep_ahead_of(Time::AT_ONCE);
    }
}
