//! The evidence of a failover: who stopped where, and who follows from where.

use super::state::state;
use super::{BRIEFING, access, clock, confirmation, grace_file};
use crate::ffi::{CommandWatcher, Context, RoleChange, log_notice, log_warning, server_info};
use dlock_core::{Cause, Millis, Resync, StreamPosition, Time, codec};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The latest command, if it was `PSYNC`. It counts only if a replica comes online before the next.
static PSYNC: Mutex<Option<Resync>> = Mutex::new(None);

fn psync() -> MutexGuard<'static, Option<Resync>> {
    PSYNC.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Psync;

impl CommandWatcher for Psync {
    fn on_command<'a>(word: impl Fn(u8) -> Option<&'a [u8]>) {
        let is = |index, name: &[u8]| word(index).is_some_and(|it| it.eq_ignore_ascii_case(name));
        let request = || {
            let next_byte: u64 = std::str::from_utf8(word(2)?).ok()?.parse().ok()?;
            let (history, offset) = (word(1)?.try_into().ok()?, next_byte.checked_sub(1)?);
            Some(Resync {
                from: StreamPosition { history, offset },
                hands_over: is(3, b"failover"),
            })
        };
        *psync() = is(0, b"psync").then(request).flatten();
    }
}

/// A primary watches commands only while that could end its grace.
pub fn watch_for_psync(context: &Context) {
    *psync() = None;
    let is_needed = !context.flags().is_primary() || state().engine.awaits_proof(clock::time());
    context.watch_commands::<Psync>(is_needed);
}

pub fn promoted(context: &Context, change: &RoleChange) {
    let end = StreamPosition { history: change.old_history, offset: change.old_offset };
    let (overlap, now) = (access::cluster_overlap(context).unwrap_or(0), clock::time());
    {
        let mut state = state();
        state.engine.promoted(end, overlap, now);
        (state.is_primary, state.writes_from) = (true, Time::AT_ONCE);
        log_notice(&format!(
            "promoted: no lock is granted for {} ms (dlock.failover-grace-ms), or until it is \
             proved that no hold was missed",
            state.engine.grace_ms_left(now)
        ));
    }
    grace_file::save();
}

/// The server also reports this when a replica changes its primary.
pub fn demoted(context: &Context, change: &RoleChange) {
    let was_primary = std::mem::replace(&mut state().is_primary, false);
    state().engine.demoted();
    context.watch_commands::<Psync>(true);
    // A plain CLUSTER FAILOVER has paused it. Seeing that command would be no proof.
    if was_primary && context.writes_are_paused() {
        context.tell_cluster(&[&change.history[..], &change.offset.to_le_bytes()].concat());
    }
}

pub fn on_cluster_message(message: &[u8]) {
    if let Some((&history, offset)) = message.split_first_chunk()
        && let Ok(offset) = offset.try_into().map(u64::from_le_bytes)
    {
        state().engine.primary_stopped_at(StreamPosition { history, offset }, clock::time());
    }
}

pub fn replicas_changed(context: &Context, one_came_online: bool) {
    let resync = psync().take().filter(|_| one_came_online);
    if let Some((_, replicas)) = confirmation::replicas(context) {
        state().engine.replicas_changed(&replicas, resync, clock::time());
        grace_file::save();
    }
}

pub fn brief(context: &Context) {
    let history = server_info(c"replication", c"master_replid");
    if let Some(history) = history.and_then(|text| text.as_bytes().try_into().ok()) {
        let briefing = state().engine.briefing(history, clock::now());
        context.tell_replicas(BRIEFING, &codec::write_briefing(&briefing));
    }
}

pub fn briefed(record: &[u8]) {
    state().engine.briefed(codec::read_briefing(record).ok(), clock::now());
}

/// For an operator. Returns the milliseconds that were left.
pub fn end_grace() -> Millis {
    let left = state().engine.end_grace(Cause::GraceCutByOperator, clock::time());
    log_warning(&format!("DLOCK.GRACE END has cut {left} ms from the grace"));
    grace_file::save();
    left
}
