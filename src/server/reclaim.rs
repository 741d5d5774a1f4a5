//! Giving back the memory of locks that the server has freed.

use super::clock;
use super::state::state;
use crate::ffi::on_main_thread;
use dlock_core::LockId;
use std::sync::{Mutex, MutexGuard, PoisonError};

const LOCKS_AT_ONCE: usize = 256;

/// Locks that a background thread has freed. It is all that such threads touch.
static FREED: Mutex<Vec<LockId>> = Mutex::new(Vec::new());

fn freed() -> MutexGuard<'static, Vec<LockId>> {
    FREED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn on_freed(id: LockId) {
    // At once where possible, since eviction goes on until it sees memory come back.
    if on_main_thread() { forget(id) } else { freed().push(id) }
}

pub fn is_pending() -> bool {
    !freed().is_empty()
}

/// Takes back a few of the locks that background threads freed.
pub fn some() {
    let batch = {
        let mut freed = freed();
        match freed.len().checked_sub(LOCKS_AT_ONCE) {
            Some(keep @ 1..) => freed.split_off(keep),
            _ => std::mem::take(&mut *freed),
        }
    };
    batch.into_iter().for_each(forget);
}

fn forget(id: LockId) {
    state().engine.freed(id, clock::time());
}
