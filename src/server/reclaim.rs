//! Giving back the memory of locks that the server has freed.

use super::state::{GLOBAL, state};
use crate::ffi::on_main_thread;
use dlock_core::LockId;
use std::sync::{MutexGuard, PoisonError};

const LOCKS_AT_ONCE: usize = 256;
/// More entries than this take about a millisecond to drop.
const LARGE: usize = 10_000;

fn freed() -> MutexGuard<'static, Vec<LockId>> {
    GLOBAL.freed.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn on_freed(id: LockId) {
    // At once where possible, since eviction goes on until it sees memory come back.
    if on_main_thread() { forget(id) } else { freed().push(id) }
}

pub fn is_pending() -> bool {
    !freed().is_empty()
}

/// Takes back a few of the locks that background threads freed. Says whether there were any.
pub fn some() -> bool {
    let batch = {
        let mut freed = freed();
        match freed.len().checked_sub(LOCKS_AT_ONCE) {
            Some(keep @ 1..) => freed.split_off(keep),
            _ => std::mem::take(&mut *freed),
        }
    };
    batch.iter().copied().for_each(forget);
    !batch.is_empty()
}

fn forget(id: LockId) {
    let lock = state().engine.freed(id);
    if let Some(lock) = lock {
        let holds = lock.hold_count();
        drop_without_stalling(lock, holds);
    }
}

pub fn drop_without_stalling(garbage: impl Send + 'static, entries: usize) {
    if entries > LARGE {
        // If no thread can be had, the closure is dropped here, which does the same job.
        let _ = std::thread::Builder::new().name("dlock_free".into()).spawn(move || drop(garbage));
    }
}
