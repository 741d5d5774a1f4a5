//! Whether the timer may write. The server checks this for commands, and not for timers.

use super::PROBE;
use super::state::GLOBAL;
use crate::ffi::{CallError, Context, OwnedStr, Str};
use dlock_core::Found;
use std::sync::atomic::Ordering::Relaxed;

pub fn is_probing() -> bool {
    GLOBAL.probing.load(Relaxed)
}

fn probe<T>(call: impl FnOnce() -> T) -> T {
    GLOBAL.probing.store(true, Relaxed);
    let result = call();
    GLOBAL.probing.store(false, Relaxed);
    result
}

/// False in a pause, with too few replicas, and after a failed write to disk.
pub fn server_takes_writes(context: &Context) -> bool {
    !context.writes_are_paused() && probe(|| context.call_as_script(PROBE))
}

/// Why this node of a cluster may not write `key`, if it may not. A key that `MIGRATE` took
/// looks deleted, and granting it again would put the lock on two nodes.
pub fn cluster_objection(context: &Context, key: Str<'_>) -> Option<Found> {
    if !context.flags().is_cluster() {
        return None;
    }
    match probe(|| context.call_on_key(PROBE, key, &[])) {
        Ok(()) => None,
        Err(CallError::Redirected) => (!is_importing(context, key)).then_some(Found::Elsewhere),
        Err(CallError::Other) => Some(Found::Unknown),
    }
}

/// Whether clients reach `key` here by `ASKING`, half way through a classic migration.
///
/// A module cannot send `ASKING`, but this command implies it. Its negative TTL makes it fail
/// once the cluster has let it through, so it changes nothing.
fn is_importing(context: &Context, key: Str<'_>) -> bool {
    let (ttl, payload) = (OwnedStr::new(b"-1"), OwnedStr::new(b""));
    context.call_on_key(c"restore-asking", key, &[ttl.get(), payload.get()]).is_ok()
}
