//! The module's global state.

use super::alarm::Alarm;
use super::clock;
use super::outbox::Outbox;
use super::pace::Pace;
use crate::ffi::{Cursor, LoadSource};
use dlock_core::{Engine, KeptGrace, Priority, Time};
use lazy_static::lazy_static;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, TryLockError};

pub struct State {
    pub engine: Engine,
    pub outbox: Outbox,
    pub alarm: Alarm,
    pub pace: Pace,
    /// Work on keys waits until then: for a pause to end, or on a replica for ever.
    pub writes_from: Time,
    /// The database and the cursor of the scan for moved locks.
    pub scan: Option<(u32, Cursor)>,
    pub loading: Option<LoadSource>,
    /// The role before the event that reports a new one.
    pub is_primary: bool,
    pub saved_grace: Option<KeptGrace>,
    /// How many unprotected leases the log knows of, and until when it hears of no more.
    pub lease_warning: (u64, Time),
}

impl State {
    #[inline]
    pub fn due(&self, priority: Priority) -> Time {
        match priority {
            Priority::Keyless if self.outbox.has_messages() => Time::AT_ONCE,
            Priority::Keyless => self.engine.next_due(priority),
            _ => self.engine.next_due(priority).max(self.writes_from),
        }
    }

    #[inline]
    pub fn next_due(&self) -> Time {
        self.due(Priority::Keyless).min(self.engine.next_due_with_keys().max(self.writes_from))
    }
}

lazy_static! {
    static ref STATE: Mutex<State> = Mutex::new(State {
        engine: Engine::new(clock::time()),
        outbox: Outbox::default(),
        alarm: Alarm::default(),
        pace: Pace::default(),
        writes_from: Time::AT_ONCE,
        scan: None,
        loading: None,
        is_primary: true,
        saved_grace: None,
        lease_warning: (0, Time::AT_ONCE),
    });
}

/// When it is dropped, it makes sure that the worker runs in time for whatever has changed.
pub struct StateGuard(MutexGuard<'static, State>);

/// Never hold this while opening or deleting a key, notifying, publishing or running a command:
/// each of those can call back into the module.
#[inline]
pub fn state() -> StateGuard {
    StateGuard(match STATE.try_lock() {
        Ok(state) => state,
        // A panic concerns one lock. Refusing all the others would do more harm.
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        // The server runs one callback at a time, so waiting would be waiting for ourselves.
        Err(TryLockError::WouldBlock) => panic!("the module was re-entered"),
    })
}

impl Deref for StateGuard {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl DerefMut for StateGuard {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.0
    }
}

impl Drop for StateGuard {
    #[inline(always)]
    fn drop(&mut self) {
        let due = self.next_due();
        self.alarm.keep_ahead_of(due);
    }
}
