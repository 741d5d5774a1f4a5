//! The driver for async callers. They only change the engine and are woken, so they never block.

use super::handle::Ticket;
use crate::error::Result;
use crate::machine::{Engine, Id, Outcome};
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Instant;

/// What becomes of a session whose future is dropped.
#[derive(Clone, Copy)]
pub(crate) enum OnDrop {
    Abandon,
    Detach,
}

/// Carries that out, unless it is emptied first.
struct Unfinished<'a>(Option<(&'a Ticket, OnDrop)>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        match self.0 {
            Some((ticket, OnDrop::Abandon)) => drop(ticket.with(Engine::abandon)),
            Some((ticket, OnDrop::Detach)) => ticket.detach(),
            None => {}
        }
    }
}

/// Takes a waker back, so that futures that are dropped during a long hold do not pile up.
struct Registration<'a>(&'a Ticket, Option<Waker>);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        if let (Ok(reactor), Some(waker)) = (self.0.reactor(), &self.1) {
            reactor.lock().unregister(self.0.id, waker);
        }
    }
}

impl Ticket {
    /// The outcome of the call that was last started.
    pub async fn outcome(&self, on_drop: OnDrop) -> Outcome {
        let mut unfinished = Unfinished(Some((self, on_drop)));
        let outcome = self.until(|engine, _, id| engine.take_outcome(id)).await;
        unfinished.0 = None;
        outcome?
    }

    /// Ready when `probe` has a value.
    pub async fn until<T>(
        &self,
        probe: impl Fn(&mut Engine, Instant, Id) -> Option<T>,
    ) -> Result<T> {
        let mut registration = Registration(self, None);
        poll_fn(|context| {
            let reactor = self.reactor()?;
            let mut state = reactor.lock();
            let former = registration.1.take();
            former.as_ref().inspect(|waker| state.unregister(self.id, waker));
            let found = probe(&mut state.engine, Instant::now(), self.id);
            if found.is_none() {
                state.register(self.id, registration.1.insert(context.waker().clone()));
            }
            reactor.flush(state, None);
            found.map_or(Poll::Pending, |found| Poll::Ready(Ok(found)))
        })
        .await
    }
}
