//! The engine behind a mutex, and the threads that carry out what it asks for.

use super::batches::Batches;
use super::subscriber::{self, Notice};
use crate::error::{Error, Result};
use crate::machine::{Engine, Id, Peer, Request, Subscribe, Transmit};
use crate::net::Deployment;
use crate::settings::{Address, Settings};
use crate::threads::{locked, spawn};
use redis::Value;
use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

/// A peer, and the node in it if that is known. Each has its own senders, so that one that is
/// silent delays no other.
type Destination = (usize, Option<Address>);

pub(super) struct Reactor {
    pub deployments: Vec<Deployment>,
    state: Mutex<State>,
    /// Wakes the scheduler.
    alarm_moved: Condvar,
    outboxes: Mutex<HashMap<Destination, Arc<Batches<Transmit>>>>,
}

pub(super) struct State {
    pub engine: Engine,
    /// Who waits for news of a session.
    wakers: HashMap<Id, Vec<Waker>>,
    /// How many callers are sending a command themselves.
    pub direct_sends: usize,
    has_scheduler: bool,
    /// When the scheduler wakes next. It is not put off when a timer goes away, so the timers of a
    /// stream of short holds all fall behind it and wake nobody.
    alarm: Option<Instant>,
    /// The program has dropped the client and all its guards.
    is_closed: bool,
}

impl State {
    pub fn register(&mut self, id: Id, waker: &Waker) {
        self.wakers.entry(id).or_default().push(waker.clone());
    }

    /// Takes back one registration: two futures of one task have the same waker.
    pub fn unregister(&mut self, id: Id, waker: &Waker) {
        if let Some(wakers) = self.wakers.get_mut(&id)
            && let Some(index) = wakers.iter().position(|known| known.will_wake(waker))
        {
            wakers.swap_remove(index);
        }
    }
}

impl Reactor {
    /// Starts no thread, and opens no connection.
    pub fn new(servers: &[Settings], needed: usize) -> Arc<Self> {
        // An owner with a space cannot be told apart in a message.
        let host = gethostname::gethostname().to_string_lossy().replace(char::is_whitespace, "_");
        let origin = format!("{host}:{}", std::process::id());
        let peers = servers.iter().map(|it| Peer::new(it.timeout, it.foreign_is_busy)).collect();
        let uuid = uuid::Uuid::new_v4().as_u128();
        let state = State {
            engine: Engine::new(Instant::now(), peers, needed, &origin, uuid),
            wakers: HashMap::new(),
            direct_sends: 0,
            has_scheduler: false,
            alarm: None,
            is_closed: false,
        };
        Arc::new(Self {
            deployments: servers.iter().map(Deployment::new).collect(),
            state: Mutex::new(state),
            alarm_moved: Condvar::new(),
            outboxes: Mutex::default(),
        })
    }

    /// Whoever changes the engine must then give the guard to [`Self::flush`].
    pub fn lock(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Locks for the start of a session, which must have a scheduler.
    pub fn lock_to_start(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        let mut state = self.lock();
        if !state.has_scheduler {
            let reactor = self.clone();
            spawn("dlock-timer", move || reactor.schedule())?;
            state.has_scheduler = true;
        }
        Ok(state)
    }

    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state.engine, Instant::now());
        self.flush(state, None);
        result
    }

    /// Lets the threads end, once they have cleaned up.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.alarm_moved.notify_one();
    }

    /// Unlocks, and does what the engine asks for. A command of the session `caller` is not sent but
    /// returned, and counted in `direct_sends`.
    pub fn flush(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        caller: Option<Id>,
    ) -> Option<Transmit> {
        let (mut own, mut transmits, mut wakers) = (None, Vec::new(), Vec::new());
        while let Some(transmit) = state.engine.poll_transmit() {
            if own.is_none() && caller == Some(transmit.request.session) {
                state.direct_sends += 1;
                own = Some(transmit);
            } else {
                transmits.push(transmit);
            }
        }
        while let Some(id) = state.engine.poll_event() {
            wakers.extend(state.wakers.remove(&id).into_iter().flatten());
        }
        let order = state.engine.poll_subscribe().map(|it| (it, state.engine.channel().to_owned()));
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
        if let Some((order, channel)) = order {
            self.subscribe(order, channel);
        }
        own
    }

    fn schedule(self: &Arc<Self>) {
        let mut state = self.lock();
        while !state.is_closed || state.engine.poll_timeout().is_some() {
            let now = Instant::now();
            let left = state.alarm.map_or(Duration::MAX, |it| it.saturating_duration_since(now));
            if left.is_zero() {
                state.engine.handle_timeout(now);
                state.alarm = state.engine.poll_timeout();
                self.flush(state, None);
                state = self.lock();
            } else {
                let woken = self.alarm_moved.wait_timeout(state, left);
                state = woken.unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }

    fn dispatch(self: &Arc<Self>, transmit: Transmit) {
        let (reactor, request) = (self.clone(), transmit.request);
        let node = self.deployments[request.server].topology.owner_of(transmit.slot);
        let mut outboxes = locked(&self.outboxes);
        let outbox = outboxes.entry((request.server, node)).or_insert_with(Batches::new);
        outbox.push(transmit, move |batch| reactor.send_batch(request.server, batch));
    }

    fn send_batch(self: &Arc<Self>, server: usize, batch: Vec<Transmit>) {
        let now = Instant::now();
        let (batch, expired): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|it| it.deadline > now);
        let unsent = || Err(Error::silence("the server").unsent());
        let mut replies: Vec<_> = expired.iter().map(|it| (it.request, unsent())).collect();
        // The engine keeps the earlier deadlines itself.
        if let Some(deadline) = batch.iter().map(|transmit| transmit.deadline).max() {
            let commands: Vec<_> = batch.iter().map(|it| (it.slot, &it.command[..])).collect();
            self.deployments[server].send_batch(&commands, deadline, |index, reply| {
                replies.push((batch[index].request, reply));
            });
        }
        self.report(server, replies);
    }

    fn report(
        self: &Arc<Self>,
        server: usize,
        replies: impl IntoIterator<Item = (Request, Result<Value>)>,
    ) {
        let epoch = self.deployments[server].topology.epoch();
        self.update(|engine, now| {
            for (request, reply) in replies {
                engine.handle_reply(now, request, reply, epoch);
            }
        });
    }

    fn subscribe(self: &Arc<Self>, order: Subscribe, channel: String) {
        let fail = move |reactor: &Arc<Self>, error| {
            reactor.update(|engine, now| engine.handle_subscription(now, order, Err(error)));
        };
        let reactor = self.clone();
        let listen = move || {
            let deployment = &reactor.deployments[order.server];
            let result = subscriber::listen(deployment, &channel, |it| reactor.hear(order, it));
            result.unwrap_or_else(|error| fail(&reactor, error));
        };
        spawn("dlock-listen", listen).unwrap_or_else(|error| fail(self, error));
    }

    /// Returns whether the subscription is still wanted.
    fn hear(self: &Arc<Self>, order: Subscribe, notice: Notice<'_>) -> bool {
        let mut state = self.lock();
        let (engine, now) = (&mut state.engine, Instant::now());
        match notice {
            Notice::Subscribed(epoch) => engine.handle_subscription(now, order, Ok(epoch)),
            Notice::Message(message) => engine.handle_message(now, order, message),
            Notice::Idle => {}
        }
        let is_wanted = engine.wants(order) && !state.is_closed;
        self.flush(state, None);
        is_wanted
    }
}
