//! The driver for callers that block. They send their own commands, so a lock that is free costs no
//! other thread any work.

use super::handle::{Handle, Ticket};
use super::reactor::{Reactor, State};
use crate::error::Result;
use crate::machine::{Engine, Id, Outcome, Transmit};
use std::sync::{Arc, MutexGuard};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Each needs a connection. The commands of further callers are pipelined by the sender threads.
const MAX_DIRECT_SENDS: usize = 4;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn unparker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

impl Handle {
    /// Starts a session, and waits for its outcome.
    pub fn run(
        self: &Arc<Self>,
        start: impl FnOnce(&mut Engine, Instant) -> Result<Id>,
    ) -> Result<(Ticket, Outcome)> {
        let handle = self.current();
        let mut state = handle.reactor.lock_to_start()?;
        let id = start(&mut state.engine, Instant::now())?;
        Ok((Ticket { handle: handle.clone(), id }, drive(&handle.reactor, state, id)))
    }
}

impl Ticket {
    /// Calls the engine, and waits for the outcome.
    pub fn run(&self, call: impl FnOnce(&mut Engine, Instant, Id)) -> Result<()> {
        let reactor = self.reactor()?;
        let mut state = reactor.lock();
        call(&mut state.engine, Instant::now(), self.id);
        drive(reactor, state, self.id).map(drop)
    }

    /// Sleeps until `probe` has a value, or for `limit`.
    pub fn wait_for<T>(
        &self,
        limit: Duration,
        probe: impl Fn(&mut Engine, Instant, Id) -> Option<T>,
    ) -> Result<Option<T>> {
        let (reactor, start, waker) = (self.reactor()?, Instant::now(), unparker());
        loop {
            let mut state = reactor.lock();
            state.unregister(self.id, &waker);
            let found = probe(&mut state.engine, Instant::now(), self.id);
            let left = limit.saturating_sub(start.elapsed());
            if found.is_some() || left.is_zero() {
                reactor.flush(state, None);
                return Ok(found);
            }
            state.register(self.id, &waker);
            drop(state);
            thread::park_timeout(left);
        }
    }
}

fn drive<'a>(reactor: &'a Arc<Reactor>, mut state: MutexGuard<'a, State>, id: Id) -> Outcome {
    let mut waker = None;
    loop {
        if let Some(outcome) = state.engine.take_outcome(id) {
            reactor.flush(state, None);
            return outcome;
        }
        // With several peers the commands must go out side by side.
        let may_send = reactor.deployments.len() == 1 && state.direct_sends < MAX_DIRECT_SENDS;
        let will_send = may_send && state.engine.has_transmit(id);
        if !will_send {
            state.register(id, waker.get_or_insert_with(unparker));
        }
        let Some(transmit) = reactor.flush(state, will_send.then_some(id)) else {
            thread::park();
            state = reactor.lock();
            continue;
        };
        let Transmit { request, slot, command, deadline } = transmit;
        let deployment = &reactor.deployments[request.server];
        let reply = deployment.send((slot, &command), deadline);
        let epoch = deployment.topology.epoch();
        state = reactor.lock();
        state.direct_sends -= 1;
        state.engine.handle_reply(Instant::now(), request, reply, epoch);
    }
}
