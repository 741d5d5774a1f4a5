//! Requests in sessions, whose polls are lost, repeated and sent to the wrong server. And the two
//! ways to end a hold early: giving up, and revocation.

use crate::agenda::{MS, Micros};
use crate::audit::Told;
use crate::clients::{key_of, owner_of};
use crate::server::name;
use crate::setup::Flaw;
use crate::world::{World, note};
use dlock_core::request::{Caller, InSession, Poll};
use dlock_core::{ClientId, Millis, PromiseId, Refusal, Report, Token, session_id};

const USER: &[u8] = b"default";

/// A request whose outcome is to come by a poll. Each holder has a session of its own.
#[derive(Clone, Copy)]
pub struct Pending {
    number: u64,
    sent_at: Micros,
    polled_at: Micros,
    cursor: u64,
    /// Of the hold that it renews or checks.
    token: Option<Token>,
}

pub struct BlockedPoll {
    pub server: usize,
    client: ClientId,
    session: ClientId,
    holder: usize,
}

/// One whose reply is being held back.
pub struct Revocation {
    pub server: usize,
    promise: PromiseId,
    key: usize,
    highest: Token,
    free_at: Micros,
}

impl World {
    pub fn enter_session(&mut self, server: usize, holder: usize, caller: Caller) -> Caller {
        let (time, request) =
            (self.moment(server).time, InSession { name: &[holder as u8], number: caller.client });
        self.servers[server].engine.enter_session(USER, request, caller, time).expect("a session")
    }

    /// For a request that has succeeded, with its value and the most that it may promise, or waits.
    pub fn hear_in_session(
        &mut self,
        server: usize,
        (holder, token): (usize, Option<Token>),
        caller: Caller,
        success: Option<(u64, Millis, Option<PromiseId>)>,
    ) {
        let (key, time, it) = (key_of(holder), self.moment(server).time, &mut self.servers[server]);
        let told = success.and_then(|(value, most, promise)| {
            let locks = [(name(key), it.keys[key])].into_iter();
            it.engine.tell_session(caller, locks, (owner_of(holder), value, most), promise, time)
        });
        let (number, cursor) = (caller.number.expect("a session"), session_id(caller.client));
        let pending = Pending { number, sent_at: self.now, polled_at: self.now, cursor, token };
        self.clients.pending[holder] = Some(pending);
        if token.is_none() && told.is_none() {
            // Any hold that it has may get a token that it never hears of.
            self.audit.resent(holder);
            self.clients.tokens[holder] = None;
        }
        match told {
            Some(told) => self.read_report(server, holder, Report { number, result: Ok(told) }),
            None if self.one_in(3) => {}
            None => self.poll(server, holder),
        }
    }

    /// A client with a pending request polls whichever server it finds, or gives up.
    pub fn go_on_in_session(&mut self, server: usize, holder: usize) {
        match self.rng.u32(..16) {
            0 => self.abandon(server, holder),
            1..4 => self.clients.pending[holder] = None,
            _ => self.poll(server, holder),
        }
        self.before_sleep(server);
    }

    fn poll(&mut self, server: usize, holder: usize) {
        let Some(pending) = &mut self.clients.pending[holder] else { return };
        pending.polled_at = self.now;
        self.connections += 1;
        let poll = Poll { name: &[holder as u8], cursor: pending.cursor, timeout: 10_000 };
        let (client, time) = (self.connections, self.moment(server).time);
        let reply = self.servers[server].engine.poll(USER, &poll, client, time);
        note!(self, "{server}: {holder} polls: {reply:?}");
        match reply {
            Ok((session, true)) => {
                self.clients.polls.push(BlockedPoll { server, client, session, holder })
            }
            Ok((session, false)) => self.reply_to_poll(server, session, holder),
            Err(_) => self.clients.pending[holder] = None,
        }
    }

    pub fn answer_polls(&mut self, server: usize) {
        for client in self.servers[server].engine.take_ready_polls() {
            let index = self.clients.polls.iter().position(|it| it.client == client);
            let poll = self.clients.polls.swap_remove(index.expect("a poll that is blocked"));
            self.reply_to_poll(server, poll.session, poll.holder);
        }
    }

    fn reply_to_poll(&mut self, server: usize, session: ClientId, holder: usize) {
        let time = self.moment(server).time;
        let Ok((cursor, reports)) = self.servers[server].engine.collect(session, time) else {
            return;
        };
        if self.one_in(4) {
            return;
        }
        let is_repeated = self.one_in(4);
        for report in reports {
            self.read_report(server, holder, report);
        }
        let is_ours = |it: &&mut Pending| (session_id(session)..=cursor).contains(&it.cursor);
        if let Some(pending) = self.clients.pending[holder].as_mut().filter(is_ours) {
            pending.cursor = if is_repeated { pending.cursor } else { cursor };
        }
    }

    fn read_report(&mut self, server: usize, holder: usize, report: Report) {
        let is_it = |it: &mut Pending| it.number == report.number;
        let Some(pending) = self.clients.pending[holder].take_if(is_it) else { return };
        note!(self, "{server}: {holder} hears {report:?}");
        let Ok(told) = report.result else { return };
        let token = pending.token.unwrap_or(told.value);
        if self.clients.tokens[holder] != Some(token) {
            self.audit.resent(holder);
        }
        let start = match self.setup.has(Flaw::CountsFromPoll) {
            true => pending.polled_at,
            false => pending.sent_at + told.waited as Micros * MS,
        };
        let until = start + told.left as Micros * MS;
        let told = Told { token, since: self.now, until, minimum_until: 0 };
        self.audit.told(holder, told, self.is_leading(server), self.now);
        self.clients.tokens[holder] = Some(token);
    }

    fn abandon(&mut self, server: usize, holder: usize) {
        let (key, owner, time) = (key_of(holder), owner_of(holder), self.moment(server).time);
        self.audit.released(holder);
        (self.clients.pending[holder], self.clients.tokens[holder]) = (None, None);
        let engine = &mut self.servers[server].engine;
        engine.refuse_owner([name(key)].into_iter(), owner, time).expect("room");
        let (reply, _) = self.transact(server, (key, owner), |it| it.abandon(owner));
        note!(self, "{server}: {holder} abandons key {key}: {reply}");
    }

    pub fn revoke(&mut self, server: usize, key: usize, caller: Caller) {
        let (reply, promise) = self.transact(server, (key, b""), |it| it.revoke(None, caller));
        note!(self, "{server}: {key} revokes: {reply:?} {promise:?}");
        let ms = match reply {
            Ok(Some(ms)) => ms,
            Ok(None) => return,
            Err(Refusal::MayBeReplaced | Refusal::TooFewReplicas { .. } | Refusal::Disk(_)) => {
                return;
            }
            Err(refusal) => panic!("an unexpected refusal: {refusal}"),
        };
        let it = &self.servers[server];
        let holds = it.engine.lock(it.keys[key].expect("a lock")).expect("a lock").holds();
        let highest = holds.map(|it| it.1.token).max().expect("a hold");
        let free_at = self.now + ms as Micros * MS;
        match promise.filter(|_| !self.setup.has(Flaw::HastyRevocation)) {
            Some(promise) => {
                self.clients.revocations.push(Revocation { server, promise, key, highest, free_at })
            }
            None => self.audit.revoked(key, highest, free_at),
        }
    }

    pub fn answer_revocation(&mut self, server: usize, promise: PromiseId, is_kept: bool) {
        let is_it = |it: &Revocation| (it.server, it.promise) == (server, promise);
        let Some(index) = self.clients.revocations.iter().position(is_it) else { return };
        let Revocation { key, highest, free_at, .. } = self.clients.revocations.swap_remove(index);
        if is_kept && self.is_leading(server) {
            note!(self, "{server}: {key} hears that the revocation stands");
            self.audit.revoked(key, highest, free_at);
        }
    }
}
