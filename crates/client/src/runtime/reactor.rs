//! An engine behind a mutex, and the threads that carry out what it asks for.

use super::batches::Batches;
use super::ffi::ENDINGS;
use crate::error::{Error, Result};
use crate::machine::{Engine, Id, Request, Transmit};
use crate::net::Deployment;
use crate::settings::{Address, Settings};
use crate::threads::{locked, spawn};
use redis::Value;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

/// With this many commands in flight and callers waiting, the sender threads pipeline the commands.
const CROWD: usize = 4;

/// Who sends the command that a change calls for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    /// The calling thread if it can, so that a lock that is free costs no other thread any work.
    Caller,
    Background,
}

pub(super) struct Reactor {
    pub deployment: Deployment,
    state: Mutex<State>,
    /// Wakes the timer thread.
    alarm_moved: Condvar,
    /// Each node that is known has its own senders, so that one that is silent delays no other.
    outboxes: Mutex<HashMap<Option<Address>, Arc<Batches<Transmit>>>>,
}

struct State {
    engine: Engine,
    /// Who waits for news of an acquisition.
    wakers: BTreeMap<Id, Vec<Waker>>,
    /// How many commands have no reply yet, besides polls.
    in_flight: usize,
    /// This engine's share of [`ENDINGS`].
    endings: usize,
    has_timer: bool,
    /// When the timer thread wakes next. It is not put off when a timer goes away, so the timers of
    /// a stream of short holds all fall behind it and wake nobody.
    alarm: Option<Instant>,
    /// The program has dropped the client and all its guards.
    is_closed: bool,
}

impl Reactor {
    /// Starts no thread, and opens no connection.
    pub fn new(settings: &Settings) -> Arc<Self> {
        let random = uuid::Uuid::new_v4().as_u128();
        let state = Mutex::new(State {
            engine: Engine::new(Instant::now(), settings.timeout, settings.foreign_is_busy, random),
            wakers: BTreeMap::new(),
            in_flight: 0,
            endings: 0,
            has_timer: false,
            alarm: None,
            is_closed: false,
        });
        let (deployment, alarm_moved) = (Deployment::new(settings), Condvar::new());
        Arc::new(Self { deployment, state, alarm_moved, outboxes: Mutex::default() })
    }

    pub fn start_timer(self: &Arc<Self>) -> Result<()> {
        let mut state = locked(&self.state);
        if !state.has_timer {
            let reactor = self.clone();
            spawn("dlock-timer", move || reactor.keep_time())?;
            state.has_timer = true;
        }
        Ok(())
    }

    /// Lets the threads end, once they have cleaned up.
    pub fn close(&self) {
        locked(&self.state).is_closed = true;
        self.alarm_moved.notify_one();
    }

    pub fn register(&self, id: Id, waker: &Waker) {
        locked(&self.state).wakers.entry(id).or_default().push(waker.clone());
    }

    /// Takes back one registration: two futures of one task have the same waker.
    pub fn unregister(&self, id: Id, waker: &Waker) {
        let all = &mut locked(&self.state).wakers;
        let Some(wakers) = all.get_mut(&id) else { return };
        wakers.iter().position(|known| known.will_wake(waker)).map(|it| wakers.swap_remove(it));
        if wakers.is_empty() {
            all.remove(&id);
        }
    }

    pub fn update<T>(
        self: &Arc<Self>,
        sender: Sender,
        change: impl FnOnce(&mut Engine, Instant) -> T,
    ) -> T {
        let mut state = locked(&self.state);
        let result = change(&mut state.engine, Instant::now());
        let mut transmits = state.engine.poll_transmits();
        // The holder of a hot lock is alone in sending, and everybody waits for its release.
        let is_quiet = state.in_flight == 0 || state.in_flight + state.wakers.len() < CROWD;
        let own = transmits.pop_if(|_| sender == Sender::Caller && is_quiet);
        state.in_flight += usize::from(own.is_some());
        self.flush(state, transmits);
        if let Some(transmit) = own {
            let mut state = self.exchange(&transmit);
            state.in_flight -= 1;
            self.flush(state, Vec::new());
        }
        result
    }

    /// Sends a command on this thread, and gives the engine its reply.
    fn exchange(&self, transmit: &Transmit) -> MutexGuard<'_, State> {
        let reply = self.deployment.send((transmit.slot, &transmit.command), transmit.deadline);
        let mut state = locked(&self.state);
        state.engine.handle_reply(Instant::now(), transmit.request, reply);
        state
    }

    /// Unlocks, and does what the engine asks for, beginning with `transmits`.
    fn flush(self: &Arc<Self>, mut state: MutexGuard<'_, State>, mut transmits: Vec<Transmit>) {
        transmits.append(&mut state.engine.poll_transmits());
        state.in_flight += transmits.iter().filter(|it| !it.request.is_poll()).count();
        let mut wakers = Vec::new();
        while let Some(id) = state.engine.poll_event() {
            wakers.extend(state.wakers.get(&id).into_iter().flatten().cloned());
        }
        if state.endings != state.engine.endings {
            ENDINGS.fetch_add(state.engine.endings.wrapping_sub(state.endings), Relaxed);
            state.endings = state.engine.endings;
        }
        let timer = state.engine.poll_timeout();
        if timer.is_some_and(|timer| state.alarm.is_none_or(|alarm| timer < alarm)) {
            state.alarm = timer;
            self.alarm_moved.notify_one();
        } else if timer.is_none() && state.is_closed {
            self.alarm_moved.notify_one();
        }
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        transmits.into_iter().for_each(|transmit| self.dispatch(transmit));
    }

    fn keep_time(self: &Arc<Self>) {
        let mut state = locked(&self.state);
        while !state.is_closed || state.engine.poll_timeout().is_some() {
            let now = Instant::now();
            let left = state.alarm.map_or(Duration::MAX, |it| it.saturating_duration_since(now));
            if left.is_zero() {
                state.engine.handle_timeout(now);
                state.alarm = state.engine.poll_timeout();
                self.flush(state, Vec::new());
                state = locked(&self.state);
            } else {
                let woken = self.alarm_moved.wait_timeout(state, left);
                state = woken.unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }

    fn dispatch(self: &Arc<Self>, transmit: Transmit) {
        let (reactor, request) = (self.clone(), transmit.request);
        if !request.is_poll() {
            let node = self.deployment.topology.owner_of(transmit.slot);
            let outbox = locked(&self.outboxes).entry(node).or_insert_with(Batches::new).clone();
            outbox.push(transmit, move |batch| reactor.send_batch(batch));
        } else if let Err(error) = spawn("dlock-poll", move || reactor.keep_polling(transmit)) {
            self.report([(request, Err(Error::unavailable(error.to_string())))]);
        }
    }

    /// Sends one poll after another, for as long as each reply calls for the next.
    fn keep_polling(self: &Arc<Self>, first: Transmit) {
        let mut next = Some(first);
        while let Some(poll) = next {
            let mut state = self.exchange(&poll);
            let mut transmits = state.engine.poll_transmits();
            next = transmits.pop_if(|it| it.request.is_poll());
            self.flush(state, transmits);
        }
    }

    fn send_batch(self: &Arc<Self>, mut batch: Vec<Transmit>) {
        let now = Instant::now();
        let unsent = |it: Transmit| (it.request, Err(Error::silence("the server").unsent()));
        let mut replies: Vec<_> =
            batch.extract_if(.., |it| it.deadline <= now).map(unsent).collect();
        // The engine keeps the earlier deadlines itself.
        if let Some(deadline) = batch.iter().map(|transmit| transmit.deadline).max() {
            let commands: Vec<_> = batch.iter().map(|it| (it.slot, &it.command[..])).collect();
            self.deployment.send_batch(&commands, deadline, |index, reply| {
                replies.push((batch[index].request, reply));
            });
        }
        self.report(replies);
    }

    fn report(self: &Arc<Self>, replies: impl IntoIterator<Item = (Request, Result<Value>)>) {
        let (mut state, now) = (locked(&self.state), Instant::now());
        for (request, reply) in replies {
            state.in_flight -= usize::from(!request.is_poll());
            state.engine.handle_reply(now, request, reply);
        }
        self.flush(state, Vec::new());
    }
}
