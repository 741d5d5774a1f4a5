//! Whether the worker may write. The server checks this for commands, and not for timers.

use super::{APPLY, PROBE};
use crate::ffi::{CallError, Context, Flags, OwnedStr, Str, default_user_may, log_warning};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static PROBING: AtomicBool = AtomicBool::new(false);

/// The worker is calling its own probe command.
pub fn is_probing() -> bool {
    PROBING.load(Relaxed)
}

fn probe<T>(call: impl FnOnce() -> T) -> T {
    PROBING.store(true, Relaxed);
    let result = call();
    PROBING.store(false, Relaxed);
    result
}

/// False in a pause, with too few replicas, and after a failed write to disk.
pub fn server_takes_writes(context: &Context) -> bool {
    !context.writes_are_paused() && probe(|| context.call_as_script(PROBE))
}

/// Redis 7 and Valkey check each transaction in their AOF against the default user's ACL, and
/// drop what that user may not run.
pub fn aof_may_drop_transactions() -> bool {
    const ANY_KEY: &[u8] = b"\0";
    Flags::of_server().has_aof() && !default_user_may([APPLY.to_bytes(), ANY_KEY, b""])
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Here,
    Elsewhere,
    /// The cluster is down, so this node may have been replaced.
    Unknown,
}

/// Which node of the cluster serves `key`. A key that `MIGRATE` took looks deleted, and granting
/// it again would put the lock on two nodes.
pub fn route(context: &Context, key: Str<'_>) -> Route {
    match probe(|| context.try_call(PROBE, &[key])) {
        Ok(()) => Route::Here,
        Err(CallError::Redirected) if is_importing(context, key) => Route::Here,
        Err(CallError::Redirected) => Route::Elsewhere,
        Err(_) => Route::Unknown,
    }
}

/// Whether clients reach `key` here by `ASKING`, half way through a classic migration.
///
/// A module cannot send `ASKING`, but this command implies it. Its negative TTL makes it fail
/// once the cluster has let it through, so it changes nothing.
fn is_importing(context: &Context, key: Str<'_>) -> bool {
    static WARNING: Once = Once::new();
    let (ttl, payload) = (OwnedStr::new(b"-1"), OwnedStr::new(b""));
    let result = context.try_call(c"restore-asking", &[key, ttl.get(), payload.get()]);
    if result == Err(CallError::NoSuchCommand) {
        WARNING.call_once(|| {
            log_warning(
                "RESTORE-ASKING is renamed or removed, so while this node imports a slot it stops \
                 AUTORENEW there, sends waiters away and ends leases late: deny the command by ACL instead",
            )
        });
    }
    result.is_ok()
}
