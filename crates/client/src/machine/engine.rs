//! All the acquisitions and sessions of one client, and their timers.

use super::acquisition::Acquisition;
use super::asking::TimeLimit;
use super::claim::Claim;
use super::context::{Context, Id, Request, Transmit};
use super::reply;
use super::session::Session;
use crate::error::{Error, Result};
use redis::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After any call that takes `now`, a driver must drain the `poll_` methods.
pub(crate) struct Engine {
    cx: Context,
    acquisitions: BTreeMap<Id, Box<Acquisition>>,
    /// The acquisition that listens for each request.
    listeners: BTreeMap<Id, Id>,
    sessions: BTreeMap<u64, Session>,
    timers: BTreeSet<(Instant, Id)>,
    events: Vec<Id>,
    /// How many acquisitions are about to end, which is worth delaying an exit for.
    pub endings: usize,
}

/// Where the engine has an acquisition on record.
#[derive(Clone, Copy, Default)]
struct Entries {
    numbers: [Option<Id>; 2],
    session: Option<u64>,
    timer: Option<Instant>,
    is_about_to_end: bool,
}

impl Entries {
    fn of(acquisition: &Acquisition) -> Self {
        let (link, is_about_to_end) = (&acquisition.link, acquisition.is_about_to_end());
        let numbers = [link.attempt.map(|attempt| attempt.number), link.followed];
        Self { numbers, session: link.session, timer: acquisition.timer, is_about_to_end }
    }
}

impl Engine {
    pub fn new(now: Instant, timeout: Duration, foreign_is_busy: bool, random: u128) -> Self {
        let cx = Context {
            now,
            timeout,
            foreign_is_busy,
            session_name: format!("{random:032x}"),
            transmits: Vec::new(),
            rng: fastrand::Rng::with_seed(random as u64),
            last_id: 0,
            wake: None,
            has_news: false,
        };
        let (acquisitions, listeners, sessions, timers, events) = Default::default();
        Self { cx, acquisitions, listeners, sessions, timers, events, endings: 0 }
    }

    /// Starts to take a lock, or to take over the hold that has the token `resumed`.
    pub fn start(
        &mut self,
        now: Instant,
        claim: Arc<Claim>,
        limit: TimeLimit,
        resumed: Option<u64>,
    ) -> Id {
        let id = self.cx.new_id();
        self.acquisitions.insert(id, Box::new(Acquisition::new(claim, limit, resumed)));
        self.update(now, id, |_, _| {});
        id
    }

    /// The acquisition as it stands at `now`, unless it has been detached.
    pub fn look(&mut self, now: Instant, id: Id) -> Option<&Acquisition> {
        if self.acquisitions.get(&id)?.timer.is_some_and(|timer| timer <= now) {
            self.update(now, id, |_, _| {});
        }
        self.acquisitions.get(&id).map(|acquisition| &**acquisition)
    }

    /// Has a claim that was not granted go on asking, with a new limit.
    pub fn ask_until(&mut self, now: Instant, id: Id, limit: TimeLimit) {
        self.update(now, id, |acquisition, _| acquisition.ask_until(limit));
    }

    pub fn remind(&mut self, now: Instant, id: Id, moment: Instant) {
        self.update(now, id, |acquisition, _| acquisition.reminder = Some(moment));
    }

    /// Starts to make a hold shared. A claim that is not held gives up, as it asks for more.
    pub fn downgrade(&mut self, now: Instant, id: Id) {
        self.update(now, id, |acquisition, cx| match acquisition.hold() {
            Some((hold, _)) => hold.start_downgrade(cx),
            None => acquisition.leave(cx),
        });
    }

    /// Stops renewing a hold, or asking for one.
    pub fn lose(&mut self, now: Instant, id: Id, cause: Error) {
        self.update(now, id, |acquisition, cx| match acquisition.hold() {
            Some((hold, link)) => hold.lose(cx, link, cause),
            None => acquisition.leave(cx),
        });
    }

    /// Starts to release a hold, or to give up asking.
    pub fn leave(&mut self, now: Instant, id: Id) {
        self.update(now, id, Acquisition::leave);
    }

    /// The same, with nobody to hear how it goes.
    pub fn forget(&mut self, now: Instant, id: Id) {
        self.update(now, id, |acquisition, cx| {
            acquisition.is_forgotten = true;
            acquisition.leave(cx);
        });
    }

    /// Drops an acquisition, and leaves what it has on the server.
    pub fn detach(&mut self, _now: Instant, id: Id) {
        if let Some(acquisition) = self.acquisitions.remove(&id) {
            self.record(id, Entries::of(&acquisition), Entries::default());
            self.events.push(id);
        }
    }

    pub fn handle_reply(&mut self, now: Instant, request: Request, reply: Result<Value>) {
        self.cx.now = now;
        match request {
            Request::Numbered(number) => {
                let Some(&id) = self.listeners.get(&number) else { return };
                self.update(now, id, |acquisition, cx| acquisition.take_reply(cx, number, reply));
            }
            Request::Poll(session) => {
                let delivered = reply.and_then(|reply| self.deliver(now, session, &reply));
                delivered.unwrap_or_else(|error| self.handle_failed_poll(now, session, &error));
            }
        }
        self.poll_sessions(now);
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.timers.first().filter(|(timer, _)| *timer <= now) {
            self.update(now, id, |_, _| {});
        }
        self.poll_sessions(now);
    }

    pub fn poll_transmits(&mut self) -> Vec<Transmit> {
        std::mem::take(&mut self.cx.transmits)
    }

    /// An acquisition whose callers should look at it again.
    pub fn poll_event(&mut self) -> Option<Id> {
        self.events.pop()
    }

    /// When to call [`Self::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Instant> {
        let polls = self.sessions.values().filter_map(|session| session.next_poll);
        polls.chain(self.timers.first().map(|&(timer, _)| timer)).min()
    }

    fn deliver(&mut self, now: Instant, session: u64, reply: &Value) -> Result<()> {
        let (cursor, outcomes) = reply::news(reply)?;
        for outcome in outcomes {
            if let (number, Some(result)) = reply::outcome(outcome)?
                && let Some(&id) = self.listeners.get(&number)
            {
                self.update(now, id, |it, cx| it.take_outcome(cx, session, number, result));
            }
        }
        self.sessions.entry(session).and_modify(|session| session.acknowledge(now, cursor));
        Ok(())
    }

    fn handle_failed_poll(&mut self, now: Instant, session: u64, error: &Error) {
        // A server that has become a replica has ended its sessions.
        if error.is_transient() && !matches!(error.code(), Some("NOSESSION" | "READONLY")) {
            self.sessions.entry(session).and_modify(|session| session.back_off(&mut self.cx));
        } else if let Some(session) = self.sessions.remove(&session) {
            for id in session.members {
                self.update(now, id, |acquisition, cx| acquisition.lose_session(cx, error));
            }
        }
    }

    /// Sends the polls that are due, and drops the sessions that nobody listens to.
    fn poll_sessions(&mut self, now: Instant) {
        self.cx.now = now;
        self.sessions.retain(|&id, session| {
            if session.next_poll.is_some_and(|moment| moment <= now) {
                let Some(member) = session.members.first() else { return false };
                session.poll(&mut self.cx, id, &self.acquisitions[member].link.claim.terms.keys[0]);
            }
            true
        });
    }

    /// Every change to an acquisition goes through here, so its records and callers never miss one.
    fn update(
        &mut self,
        now: Instant,
        id: Id,
        change: impl FnOnce(&mut Acquisition, &mut Context),
    ) {
        let Some(acquisition) = self.acquisitions.get_mut(&id) else { return };
        let (cx, before) = (&mut self.cx, Entries::of(acquisition));
        (cx.now, cx.wake, cx.has_news) = (now, None, false);
        if let Some((hold, link)) = acquisition.hold() {
            hold.note_lapse(cx, link);
        }
        change(acquisition, cx);
        acquisition.advance(cx);
        acquisition.timer = cx.wake;
        let is_pending = acquisition.link.attempt.is_some_and(|attempt| attempt.is_pending);
        let mut after = Entries::of(acquisition);
        if acquisition.is_over() {
            self.acquisitions.remove(&id);
            after = Entries::default();
        } else if cx.has_news {
            self.events.push(id);
        }
        self.record(id, before, after);
        if let Some(session) = after.session.filter(|_| is_pending) {
            self.sessions.entry(session).and_modify(|session| session.hurry(now));
        }
    }

    fn record(&mut self, id: Id, before: Entries, after: Entries) {
        if before.numbers != after.numbers {
            before.numbers.iter().flatten().for_each(|number| _ = self.listeners.remove(number));
            self.listeners.extend(after.numbers.iter().flatten().map(|&number| (number, id)));
        }
        if before.timer != after.timer {
            before.timer.inspect(|&timer| _ = self.timers.remove(&(timer, id)));
            self.timers.extend(after.timer.map(|timer| (timer, id)));
        }
        if before.session != after.session {
            if let Some(session) = before.session.and_then(|it| self.sessions.get_mut(&it)) {
                session.members.remove(&id);
            }
            if let Some(session) = after.session {
                let new = || Session::new(self.cx.now, session);
                self.sessions.entry(session).or_insert_with(new).members.insert(id);
            }
        }
        self.endings += usize::from(after.is_about_to_end);
        self.endings -= usize::from(before.is_about_to_end);
    }
}
