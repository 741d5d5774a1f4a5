//! All the sessions of one client, and their one timer queue.

use super::context::{Context, Id, Request, Transmit};
use super::peer::{Peer, Subscribe};
use super::session::{Outcome, Session};
use super::terms::Terms;
use crate::error::{Error, ErrorKind, Result};
use redis::Value;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After any call that takes `now`, a driver must drain the `poll_` methods.
pub(crate) struct Engine {
    cx: Context,
    sessions: HashMap<Id, Box<Session>>,
    timers: BTreeSet<(Instant, Id)>,
    /// Sessions that have an outcome, have lost their hold or are gone.
    events: Vec<Id>,
}

impl Engine {
    /// `origin` is `HOST:PID`, and `uuid` is random.
    pub fn new(now: Instant, peers: Vec<Peer>, needed: usize, origin: &str, uuid: u128) -> Self {
        let cx = Context::new(now, peers, needed, origin, uuid);
        Self { cx, sessions: HashMap::new(), timers: BTreeSet::new(), events: Vec::new() }
    }

    /// Starts to take a lock. A `wait` of zero is a single try.
    pub fn acquire(&mut self, now: Instant, terms: Arc<Terms>, wait: Duration) -> Result<Id> {
        terms.validate(self.cx.needed, self.cx.peers.len())?;
        Ok(self.start(now, |cx| Session::acquire(cx, terms, wait)))
    }

    /// Starts to take over a hold that exists.
    pub fn resume(
        &mut self,
        now: Instant,
        terms: Arc<Terms>,
        owner: &str,
        token: u64,
    ) -> Result<Id> {
        terms.validate(self.cx.needed, self.cx.peers.len())?;
        if self.cx.peers.len() > 1 {
            return Err(Error::invalid("a lock over several servers cannot be resumed"));
        }
        Ok(self.start(now, |cx| Session::resume(cx, terms, owner.into(), token)))
    }

    /// Starts to take a hold's depth one step, to a depth above 0.
    pub fn nest(&mut self, now: Instant, id: Id, from: u32, to: u32) {
        self.update(now, id, |session, cx| session.nest(cx, from, to));
    }

    /// Starts to release a hold, or to give up an acquisition.
    pub fn end(&mut self, now: Instant, id: Id) {
        self.update(now, id, Session::end);
    }

    /// The same, with nobody to collect the outcome.
    #[cfg(feature = "tokio")]
    pub fn abandon(&mut self, now: Instant, id: Id) {
        self.update(now, id, |session, cx| {
            session.is_abandoned = true;
            session.end(cx);
        });
    }

    /// Forgets a session, and leaves what it has on the servers.
    pub fn detach(&mut self, id: Id) {
        if let Some(session) = self.sessions.remove(&id) {
            session.timer.inspect(|&timer| _ = self.timers.remove(&(timer, id)));
            self.events.push(id);
        }
    }

    /// How the call that was last started on this session ended, if it has.
    pub fn take_outcome(&mut self, id: Id) -> Option<Outcome> {
        let Some(session) = self.sessions.get_mut(&id) else { return Some(Err(detached())) };
        let outcome = session.outcome.take()?;
        if session.is_finished() {
            self.detach(id);
        }
        Some(outcome)
    }

    /// Until when a hold can be relied on.
    pub fn valid_until(&mut self, now: Instant, id: Id) -> Result<Instant> {
        let hold = self.sessions.get_mut(&id).and_then(|session| session.hold());
        hold.ok_or_else(detached)?.valid_until(now)
    }

    /// Why a hold will end at [`Self::valid_until`], if nothing changes.
    #[cfg(feature = "cli")]
    pub fn prognosis(&mut self, id: Id) -> Error {
        let hold = self.sessions.get_mut(&id).and_then(|session| session.hold());
        hold.map_or_else(detached, |hold| hold.cause_of_loss())
    }

    #[cfg(feature = "cli")]
    pub fn has_session(&self, id: Id) -> bool {
        self.sessions.contains_key(&id)
    }

    /// `epoch` counts the changes of primary that the driver has seen on that peer.
    pub fn handle_reply(
        &mut self,
        now: Instant,
        request: Request,
        reply: Result<Value>,
        epoch: u64,
    ) {
        self.cx.peers[request.server].observe(epoch, reply.as_ref().err());
        self.update(now, request.session, |session, _| {
            if let Some(link) = session.link(request.link) {
                link.deliver(now, request, reply);
            }
        });
        self.resend_if_disturbed(now);
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.timers.first().filter(|(timer, _)| *timer <= now) {
            self.update(now, id, |_, _| {});
        }
        self.resend_if_disturbed(now);
    }

    /// Takes `<token> <outcome> <owner> <key>` from the channel.
    pub fn handle_message(&mut self, now: Instant, from: Subscribe, message: &[u8]) {
        let peer = &mut self.cx.peers[from.server];
        if peer.serial == from.serial {
            peer.message_due = None;
        }
        let mut words = message.split(|&byte| byte == b' ').map(|word| str::from_utf8(word).ok());
        let mut word = || words.next().flatten().unwrap_or_default();
        let (token, outcome, owner) = (word(), word(), word());
        let token = token.parse().ok().filter(|_| outcome == "granted");
        if let Some(id) = self.cx.id_of(owner) {
            self.update(now, id, |session, _| session.notify(token));
        }
    }

    /// Takes the epoch of a subscription that has been confirmed, or the error that ended it.
    pub fn handle_subscription(&mut self, now: Instant, order: Subscribe, state: Result<u64>) {
        let peer = &mut self.cx.peers[order.server];
        match state {
            _ if peer.serial != order.serial => {}
            Ok(epoch) => peer.open(epoch),
            Err(error) if error.is_transient() => peer.close(),
            Err(_) => peer.forbid(now),
        }
        self.resend_if_disturbed(now);
    }

    /// False once a subscription has been given up.
    pub fn wants(&self, order: Subscribe) -> bool {
        self.cx.peers[order.server].serial == order.serial
    }

    pub fn channel(&self) -> &str {
        &self.cx.channel
    }

    /// Whether a command of this session is waiting to be sent.
    pub fn has_transmit(&self, id: Id) -> bool {
        self.cx.transmits.iter().any(|it| it.request.session == id)
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.cx.transmits.pop_front()
    }

    pub fn poll_subscribe(&mut self) -> Option<Subscribe> {
        let mut peers = self.cx.peers.iter_mut().enumerate();
        let (server, peer) = peers.find(|(_, peer)| peer.must_subscribe)?;
        peer.must_subscribe = false;
        Some(Subscribe { server, serial: peer.serial })
    }

    /// A session whose callers should look at it again.
    pub fn poll_event(&mut self) -> Option<Id> {
        self.events.pop()
    }

    /// When to call [`Self::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.timers.first().map(|&(timer, _)| timer)
    }

    fn start(&mut self, now: Instant, create: impl FnOnce(&mut Context) -> Session) -> Id {
        let id = self.cx.new_id();
        (self.cx.now, self.cx.session) = (now, id);
        self.sessions.insert(id, Box::new(create(&mut self.cx)));
        self.update(now, id, |_, _| {});
        self.resend_if_disturbed(now);
        id
    }

    /// Every change to a session goes through here, so its timer and its callers never miss one.
    fn update(&mut self, now: Instant, id: Id, change: impl FnOnce(&mut Session, &mut Context)) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        (self.cx.now, self.cx.session, self.cx.wake) = (now, id, None);
        change(session, &mut self.cx);
        session.advance(&mut self.cx);
        if session.is_finished() {
            return self.detach(id);
        }
        if session.timer != self.cx.wake {
            let old = std::mem::replace(&mut session.timer, self.cx.wake);
            old.inspect(|&timer| _ = self.timers.remove(&(timer, id)));
            self.timers.extend(session.timer.map(|timer| (timer, id)));
        }
        if session.outcome.is_some() || session.hold().is_some_and(|hold| hold.is_lost()) {
            self.events.push(id);
        }
    }

    /// In the order in which they came, which is the order that they will have in a new queue.
    fn resend_if_disturbed(&mut self, now: Instant) {
        // Only a client with one peer has waiters.
        while std::mem::take(&mut self.cx.peers[0].is_disturbed) {
            for id in std::mem::take(&mut self.cx.peers[0].parked) {
                self.update(now, id, |session, _| session.notify(None));
            }
        }
    }
}

fn detached() -> Error {
    Error::new(ErrorKind::Lost, "the hold has been detached")
}
