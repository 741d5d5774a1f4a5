//! Roles, loading, flushes, evictions and closed connections.

use super::state::update;
use super::{audience, clock, reclaim, timer};
use crate::ffi::{EventHandler, ServerEvent, log_notice};
use dlock_core::Name;

pub struct Lifecycle;

impl EventHandler for Lifecycle {
    fn on_event(event: ServerEvent<'_>) {
        match event {
            ServerEvent::Cron => audience::on_cron(),
            ServerEvent::Snapshot
            | ServerEvent::Promoted
            | ServerEvent::Demoted
            | ServerEvent::LoadingStarted(_) => audience::may_appear(),
            _ => {}
        }
        update(|state| match event {
            ServerEvent::Snapshot => {}
            ServerEvent::Cron => timer::on_cron(state),
            ServerEvent::ClientClosed(client) => state.engine.client_closed(client),
            ServerEvent::Promoted => {
                state.engine.promoted(clock::time());
                state.alarm.try_writes_again();
                let grace = state.engine.settings().failover_grace;
                log_notice(&format!(
                    "promoted: no lock is granted for {grace} ms (dlock.failover-grace-ms)"
                ));
            }
            ServerEvent::Demoted => state.engine.demoted(),
            ServerEvent::LoadingStarted(source) => state.loading = Some(source),
            ServerEvent::LoadingEnded => state.loading = None,
            ServerEvent::Flushed(db) => {
                let (notes, count) = state.engine.flushed(db);
                reclaim::drop_without_stalling(notes, count);
            }
            ServerEvent::KeysMoved => state.engine.keys_moved(),
            ServerEvent::Evicted { db, key } => state.engine.evicted(Name { db, key }),
        });
    }
}
