//! The program's references to a reactor, which keep a child of `fork` away from its parent's.

use super::ffi;
use super::reactor::Reactor;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{Engine, Id};
use crate::settings::Settings;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The threads end when the last one is dropped.
pub(crate) struct Handle {
    pub servers: Arc<[Settings]>,
    /// How many of them must grant a lock.
    pub needed: usize,
    /// The process to which the reactor belongs. In any other its threads are missing, its sockets
    /// are shared and its mutexes may be locked for good.
    generation: u64,
    pub(super) reactor: Arc<Reactor>,
    /// What a child uses in place of this.
    in_child: OnceLock<Arc<Handle>>,
}

impl Handle {
    pub fn new(servers: Arc<[Settings]>, needed: usize) -> Arc<Self> {
        ffi::watch_forks();
        let (generation, reactor) = (ffi::generation(), Reactor::new(&servers, needed));
        Arc::new(Self { servers, needed, generation, reactor, in_child: OnceLock::new() })
    }

    /// The handle of this process.
    pub(super) fn current(self: &Arc<Self>) -> &Arc<Self> {
        if self.generation == ffi::generation() {
            return self;
        }
        self.in_child.get_or_init(|| Self::new(self.servers.clone(), self.needed)).current()
    }

    /// Starts a session, and does not wait for its outcome.
    #[cfg(any(feature = "cli", feature = "tokio"))]
    pub fn start(
        self: &Arc<Self>,
        start: impl FnOnce(&mut Engine, Instant) -> Result<Id>,
    ) -> Result<Ticket> {
        let handle = self.current();
        let mut state = handle.reactor.lock_to_start()?;
        let id = start(&mut state.engine, Instant::now())?;
        handle.reactor.flush(state, None);
        Ok(Ticket { handle: handle.clone(), id })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.generation == ffi::generation() {
            self.reactor.close();
        }
    }
}

/// Names a session.
#[derive(Clone)]
pub(crate) struct Ticket {
    pub(super) handle: Arc<Handle>,
    pub(super) id: Id,
}

impl Ticket {
    /// An error in a child of the process that started the session.
    pub fn check_process(&self) -> Result<()> {
        if self.handle.generation == ffi::generation() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Lost, "the lock belongs to the process that took it"))
    }

    pub(super) fn reactor(&self) -> Result<&Arc<Reactor>> {
        self.check_process().map(|()| &self.handle.reactor)
    }

    /// Calls the engine, and does not wait for what that starts.
    pub fn with<T>(&self, call: impl FnOnce(&mut Engine, Instant, Id) -> T) -> Result<T> {
        Ok(self.reactor()?.update(|engine, now| call(engine, now, self.id)))
    }

    pub fn valid_until(&self) -> Result<Instant> {
        self.with(Engine::valid_until)?
    }

    pub fn detach(&self) {
        let _ = self.with(|engine, _, id| engine.detach(id));
    }
}
