//! The program's references to its reactors, which keep a child of `fork` away from its parent's.

use super::ffi;
use super::reactor::{Reactor, Sender};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{Acquisition, Claim, Engine, Id, Standing, Terms, TimeLimit};
use crate::settings::Settings;
use redis::{Cmd, Value};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The threads end when the last one is dropped.
pub(crate) struct Handle {
    pub servers: Arc<[Settings]>,
    /// How many of them must grant a lock.
    pub needed: usize,
    /// The process to which the reactors belong. In any other their threads are missing, their
    /// sockets are shared and their mutexes may be locked for good.
    generation: u64,
    reactors: Vec<Arc<Reactor>>,
    /// `HOST:PID:` and half of a UUID. The other half is counted up, which costs no system call.
    owner_prefix: String,
    owner_count: AtomicU64,
    /// What a child uses in place of this.
    in_child: OnceLock<Arc<Handle>>,
}

impl Handle {
    pub fn new(servers: Arc<[Settings]>, needed: usize) -> Arc<Self> {
        ffi::install_hooks();
        let (host, (high, low)) = (gethostname::gethostname(), uuid::Uuid::new_v4().as_u64_pair());
        Arc::new(Self {
            reactors: servers.iter().map(Reactor::new).collect(),
            servers,
            needed,
            generation: ffi::generation(),
            owner_prefix: format!("{}:{}:{high:016x}", host.display(), std::process::id()),
            owner_count: low.into(),
            in_child: OnceLock::new(),
        })
    }

    /// The handle of this process.
    fn current(self: &Arc<Self>) -> &Arc<Self> {
        if self.generation == ffi::generation() {
            return self;
        }
        self.in_child.get_or_init(|| Self::new(self.servers.clone(), self.needed)).current()
    }

    pub fn new_claim(self: &Arc<Self>, terms: &Arc<Terms>) -> Arc<Claim> {
        let Self { owner_prefix, owner_count, .. } = &**self.current();
        let mut owner = format!("{owner_prefix}{:016x}", owner_count.fetch_add(1, Relaxed));
        if !terms.label.is_empty() {
            owner.extend(["#", &terms.label]);
        }
        Claim::new(terms.clone(), owner)
    }

    /// Sends a command that is safe to repeat to the first of the servers, on the caller's thread.
    pub fn ask(self: &Arc<Self>, key: &[u8], command: &Cmd) -> Result<Value> {
        self.current().reactors[0].deployment.call(key, command)
    }

    /// Starts an acquisition on one of the servers. See [`Engine::start`].
    pub fn start(
        self: &Arc<Self>,
        (server, sender): (usize, Sender),
        claim: &Arc<Claim>,
        limit: TimeLimit,
        resumed: Option<u64>,
    ) -> Result<Ticket> {
        let handle = self.current().clone();
        let reactor = &handle.reactors[server];
        reactor.start_timer()?;
        let id =
            reactor.update(sender, |engine, now| engine.start(now, claim.clone(), limit, resumed));
        Ok(Ticket { handle, server, id, on_drop: Engine::forget })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.generation == ffi::generation() {
            self.reactors.iter().for_each(|reactor| reactor.close());
        }
    }
}

/// Owns an acquisition. So whatever ends its caller also ends the wait or the hold.
pub(crate) struct Ticket {
    handle: Arc<Handle>,
    server: usize,
    pub(super) id: Id,
    pub on_drop: fn(&mut Engine, Instant, Id),
}

impl Ticket {
    /// `None` in a child of the process that started the acquisition.
    pub(super) fn reactor(&self) -> Option<&Arc<Reactor>> {
        (self.handle.generation == ffi::generation()).then(|| &self.handle.reactors[self.server])
    }

    pub fn tell(&self, sender: Sender, change: impl FnOnce(&mut Engine, Instant, Id)) {
        if let Some(reactor) = self.reactor() {
            reactor.update(sender, |engine, now| change(engine, now, self.id));
        }
    }

    pub fn look<T>(&self, read: impl FnOnce(&Acquisition) -> T) -> Result<T> {
        let foreign =
            || Error::new(ErrorKind::Lost, "the lock belongs to the process that took it");
        let look = |engine: &mut Engine, now| engine.look(now, self.id).map(read);
        self.reactor()
            .ok_or_else(foreign)?
            .update(Sender::Background, look)
            .ok_or_else(Error::let_go)
    }

    pub fn standing(&self) -> Standing {
        self.look(Acquisition::standing).unwrap_or_else(Standing::Failed)
    }

    pub fn prognosis(&self) -> Error {
        self.look(Acquisition::prognosis).unwrap_or_else(|error| error)
    }

    pub fn report(&self) -> Option<Result<()>> {
        self.look(Acquisition::report).unwrap_or_else(|error| Some(Err(error)))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.tell(Sender::Background, self.on_drop);
    }
}
