//! The module's global state.

use super::{clock, strays, timer, waiting};
use crate::ffi::LoadSource;
use dlock_core::{Engine, LockId};
use lazy_static::lazy_static;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, TryLockError};

pub struct Global {
    state: Mutex<State>,
    /// Locks that a background thread has freed. It is all that such threads touch.
    pub freed: Mutex<Vec<LockId>>,
    /// The timer is calling its own probe command.
    pub probing: AtomicBool,
    /// The last cron tick found no replica and no backlog, and neither can have come since.
    pub no_replication: AtomicBool,
}

pub struct State {
    pub engine: Engine,
    pub alarm: timer::Alarm,
    pub mail: waiting::Mail,
    pub search: strays::Search,
    pub loading: Option<LoadSource>,
}

lazy_static! {
    pub static ref GLOBAL: Global = Global {
        state: Mutex::new(State {
            engine: Engine::new(clock::time()),
            alarm: timer::Alarm::default(),
            mail: waiting::Mail::default(),
            search: strays::Search::default(),
            loading: None,
        }),
        freed: Mutex::default(),
        probing: AtomicBool::new(false),
        no_replication: AtomicBool::new(false),
    };
}

/// Never hold this while opening or deleting a key, notifying, publishing or running a command:
/// each of those can call back into the module.
#[inline]
pub fn state() -> MutexGuard<'static, State> {
    match GLOBAL.state.try_lock() {
        Ok(state) => state,
        // A panic concerns one lock. Refusing all the others would do more harm.
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        // The server runs one callback at a time, so waiting would be waiting for ourselves.
        Err(TryLockError::WouldBlock) => panic!("the module was re-entered"),
    }
}

/// Changes the state, then makes sure that the timer fires in time for it.
#[inline]
pub fn update<T>(change: impl FnOnce(&mut State) -> T) -> T {
    let mut state = state();
    let result = change(&mut state);
    timer::keep_ahead(&mut state);
    result
}
