//! The module's global state.

use super::alarm::Alarm;
use super::clock;
use super::disk::Disk;
use super::outbox::Outbox;
use super::pace::Pace;
use crate::ffi::{Context, Cursor, LoadSource};
use dlock_core::{Engine, Priority, Time};
use lazy_static::lazy_static;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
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
    pub disk: Option<Disk>,
    /// The path of the module's files, but for their endings.
    pub stem: PathBuf,
    /// What the log has last said of the state file, and of the journal.
    pub disk_failures: [Option<Box<str>>; 2],
    /// Release 0.2.0's, until the state file has its grace.
    pub old_grace_file: Option<PathBuf>,
    /// What the settings say, whether or not the AOF is on.
    pub syncs_each_write: bool,
    /// How far the wall clock was from the monotonic one when the state file last heard of it.
    pub wall_offset: i64,
    /// These two are as far as the log knows.
    pub is_in_grace: bool,
    pub members: usize,
    /// Subscribes to the server's sleep. It is taken when a reply first waits for replicas.
    pub on_sleep: Option<fn(&Context)>,
}

impl State {
    /// Lets go of the replies that have all that they waited for.
    pub fn send_kept(&mut self) {
        self.engine
            .take_kept(clock::time())
            .into_iter()
            .for_each(|id| self.outbox.settle(id, Ok(())));
    }

    /// Their replies are made later in this pass of the event loop, so each has all its news.
    #[cold]
    fn answer_polls(&mut self) {
        for client in self.engine.take_ready_polls() {
            if let Some((connection, session)) = self.outbox.polls.remove(&client) {
                connection.unblock(session);
            }
        }
    }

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
        disk: None,
        stem: PathBuf::new(),
        disk_failures: [None, None],
        old_grace_file: None,
        syncs_each_write: false,
        wall_offset: 0,
        is_in_grace: false,
        members: 0,
        on_sleep: None,
    });
}

/// When it is dropped, it answers the polls that have news, and makes sure that the worker runs in
/// time for whatever has changed.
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
        if self.engine.has_ready_polls() {
            self.answer_polls();
        }
        let due = self.next_due();
        self.alarm.keep_ahead_of(due);
    }
}
