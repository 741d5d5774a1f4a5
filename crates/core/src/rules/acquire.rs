//! Asking for the transaction's keys, all or none.

use super::deadlock::Search;
use super::transaction::{KeyIndex, Transaction};
use crate::incident::Subject;
use crate::request::{Acquire, Caller, Claim, forbid};
use crate::state::Blocker;
use crate::{
    Cause, Event, Hold, Listener, Mode, Outcome, Refusal, Time, Token, Via, Waiter, WaiterId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acquired {
    Granted(Token),
    Busy,
    /// The outcome will come as a wake.
    Waiting(WaiterId),
}

impl Transaction<'_, '_> {
    #[inline(always)]
    pub fn acquire(&mut self, request: &Acquire<'_>, caller: Caller) -> Result<Acquired, Refusal> {
        self.engine.may_promise(request.terms.span(), caller.can_wait, self.now.time)?;
        if self.engine.abandoned.count() > 0 && self.has_abandoned(request.owner) {
            return Err(Refusal::Abandoned);
        }
        self.restore();
        self.settle_all();
        if self.keys.iter().any(|key| key.lock.is_some())
            && let Some(granted) = self.resend(request, caller)?
        {
            return Ok(granted);
        }
        if self.engine.evictions.is_over(self.engine.memory_share) {
            return Err(Refusal::TooManyEvictions);
        }
        for key in self.all_keys() {
            let has_queue = self.engine.queues.len_of(self.name(key)) > 0;
            if has_queue || !self.admits(key, request.owner, &request.terms) {
                return self.wait_or_give_up(request, caller);
            }
        }
        Ok(self.grant_all(request, caller))
    }

    #[cold]
    fn has_abandoned(&self, owner: &[u8]) -> bool {
        self.all_keys().any(|key| self.engine.abandoned.has(self.name(key), owner, self.now.time))
    }

    #[inline(always)]
    fn grant_all(&mut self, request: &Acquire<'_>, caller: Caller) -> Acquired {
        let token = self.engine.tokens.issue(self.now.date_micros);
        let renewer = request.terms.autorenew.then(|| self.renewer(caller.client, request.owner));
        for key in self.all_keys() {
            self.grant(key, token, request.owner, &request.terms, renewer);
        }
        self.granted(token, request, caller)
    }

    #[inline]
    fn granted(&mut self, token: Token, request: &Acquire<'_>, caller: Caller) -> Acquired {
        let (hold, span) = ((token, request.owner), request.terms.span());
        if !self.engine.is_covered(span, self.now.time) {
            self.effects.promise = self.hold_grant_back(hold, self.names(), span, caller.can_wait);
        }
        Acquired::Granted(token)
    }

    /// The grant, if the owner holds every key under one token and may have it again. `None` if
    /// the request is to be judged as a new one.
    #[inline(never)]
    fn resend(
        &mut self,
        request: &Acquire<'_>,
        caller: Caller,
    ) -> Result<Option<Acquired>, Refusal> {
        let (mut token, mut held) = (None, 0);
        for key in self.all_keys() {
            if let Some((mode, hold)) = self.own_hold(key, request.owner) {
                same_mode(mode, request)?;
                if hold.is_revoked() && request.terms.idempotent {
                    return Err(Refusal::NotHeldRevoked);
                }
                held += usize::from(*token.get_or_insert(hold.token) == hold.token);
            }
        }
        let Some(token) = token else { return Ok(None) };
        if !request.terms.idempotent || held < self.keys.len() {
            return Err(Refusal::Held);
        }
        // The owner may have released that hold on a predecessor, and be asking anew.
        if self.now.time < self.engine.grace_ends_at(self.name(0)) {
            return Ok(None);
        }
        if token <= self.engine.grace.unproved_token().max(self.engine.peers.unproved_token) {
            self.own_waiter(0, request.owner).inspect(|&id| {
                self.engine.dismiss(id, Outcome::Superseded, self.now.time, self.effects)
            });
            return Ok(Some(self.grant_all(request, caller)));
        }
        // Or on a successor, so the members must have a long hold again.
        let ordinary_ends = self.now.time.plus_ms(self.engine.settings.ordinary());
        for key in self.all_keys() {
            if self.lock(key).is_some_and(|lock| ordinary_ends < lock.last_end()) {
                self.keep(key, request.owner);
            }
        }
        let claim = Claim { owner: request.owner, token: Some(token) };
        self.prolong(claim, request.terms.lease, request.terms.autorenew, caller)?;
        Ok(Some(Acquired::Granted(token)))
    }

    fn own_hold(&mut self, key: KeyIndex, owner: &[u8]) -> Option<(Mode, Hold)> {
        let lock = self.lock(key)?;
        let (mode, hold) = (lock.mode(), lock.get(owner)?);
        if hold.is_live(self.now.time) {
            return Some((mode, hold));
        }
        if hold.ends_at <= self.now.time {
            // More leases have run out than one transaction removes, and this one was among the rest.
            self.end(key, owner, hold, Event::Expired);
        }
        None
    }

    /// The owner's waiter in this key's queue, unless it went with its connection or session.
    pub(super) fn own_waiter(&mut self, key: KeyIndex, owner: &[u8]) -> Option<WaiterId> {
        let id = self.engine.queues.find(self.name(key), owner)?;
        self.engine.end_if_gone(id, self.now.time);
        self.engine.queues.get(id).map(|_| id)
    }

    #[inline(never)]
    fn wait_or_give_up(
        &mut self,
        request: &Acquire<'_>,
        caller: Caller,
    ) -> Result<Acquired, Refusal> {
        let wants_place = request.wait.is_some() || request.keep.is_some();
        let can_never_fit = request.terms.weight > request.terms.limit;
        let earlier = self.all_keys().find_map(|key| self.own_waiter(key, request.owner));
        if let Some(waiter) = earlier.map(|id| self.engine.waiter(id)) {
            same_mode(waiter.terms.mode, request)?;
            let has_same_keys = waiter.names.len() == self.keys.len()
                && waiter.names.iter().all(|name| self.index_of(name.get().key).is_some());
            forbid(
                wants_place && !has_same_keys,
                "this owner waits already, for some of these keys but not for the same set",
            )?;
            // A mere try leaves the owner's wait alone, but takes up a place that was kept for it.
            if !(wants_place || can_never_fit || (has_same_keys && waiter.listener.is_none())) {
                return self.give_up();
            }
        }
        if can_never_fit {
            return Ok(Acquired::Busy);
        }
        let fits = self.all_keys().all(|key| self.admits(key, request.owner, &request.terms));
        let is_holding = !request.holding.is_empty();
        let is_next = fits
            && (earlier.is_some_and(|id| self.engine.is_first_everywhere(id))
                || (is_holding && Search::new(self, request, earlier).blocks_all_ahead()));
        if is_next {
            return Ok(self.grant_out_of_queue(earlier, request, caller));
        }
        if wants_place
            && is_holding
            && let Some(cycle) = Search::new(self, request, earlier).find_cycle(request)
        {
            let (name, now) = (self.name(0), self.now.time);
            let waited = earlier.map_or(0, |id| now.ms_since(self.engine.waiter(id).since));
            self.engine.stats.deadlocks += 1;
            let subject = Subject { name, owner: request.owner, token: None };
            self.engine.log.add(subject, waited, Cause::Cycle(cycle.into()), now);
            let kept = earlier.filter(|&id| self.engine.waiter(id).listener.is_none());
            kept.map(|id| self.engine.remove_waiter(id));
            return Err(Refusal::Deadlock);
        }
        let id = match earlier {
            _ if !wants_place => {
                earlier.map(|id| self.engine.remove_waiter(id));
                return self.give_up();
            }
            Some(id) => {
                let waiter = self.new_waiter(request, caller);
                self.require_memory(&waiter, self.engine.waiter(id).bytes())?;
                self.take_over(id, waiter)
            }
            None => self.enqueue(request, caller, fits)?,
        };
        Ok(if request.wait.is_some() { Acquired::Waiting(id) } else { Acquired::Busy })
    }

    fn give_up(&self) -> Result<Acquired, Refusal> {
        match self.engine.grace_ends_at(self.name(0)).ms_from(self.now.time) {
            0 => Ok(Acquired::Busy),
            left => Err(Refusal::Grace { left }),
        }
    }

    fn new_waiter(&self, request: &Acquire<'_>, caller: Caller) -> Waiter {
        let timeout = request.wait.map(|wait| wait.timeout).or(request.keep).unwrap_or(0);
        Waiter {
            names: self.names(),
            owner: request.owner.into(),
            terms: request.terms,
            listener: request.wait.map(|wait| Listener {
                client: caller.client,
                via: match (wait.channel, caller.ticket(self.now.time)) {
                    (Some(channel), _) => Via::Channel(channel.into()),
                    (_, Some(ticket)) => Via::Session(ticket),
                    _ => Via::Reply,
                },
            }),
            keep: request.keep,
            holding: request.holding.as_slice().into(),
            blocker: Blocker::Unknown,
            since: self.now.time,
            deadline: self.now.time.plus_ms(timeout),
        }
    }

    fn enqueue(
        &mut self,
        request: &Acquire<'_>,
        caller: Caller,
        fits: bool,
    ) -> Result<WaiterId, Refusal> {
        let most = self.engine.settings.max_waiters;
        if (self.engine.queues.position_count() + self.keys.len()) as u64 > most {
            return Err(Refusal::QueueFull { most });
        }
        if caller.lacks_memory {
            return Err(Refusal::NoMemoryToWait);
        }
        let waiter = self.new_waiter(request, caller);
        self.require_memory(&waiter, 0)?;
        // Only a resend that must wait out a grace can be a holder's.
        let is_holder = self
            .lock(0)
            .and_then(|it| it.get(request.owner))
            .is_some_and(|it| it.is_live(self.now.time));
        let id = self.engine.queues.push(waiter, is_holder, &mut self.engine.schedule);
        self.all_keys().for_each(|key| self.schedule_queue(key));
        if fits && self.engine.is_first_everywhere(id) {
            // Those ahead of it have just gone with their connection.
            self.engine.serve_no_later_than(self.name(0), Time::AT_ONCE);
        }
        Ok(id)
    }

    /// The waiter takes the place of one that had `replaced` bytes.
    fn require_memory(&self, waiter: &Waiter, replaced: usize) -> Result<(), Refusal> {
        let spare = self.engine.memory_share.saturating_sub(self.engine.queues.bytes());
        if waiter.bytes().saturating_sub(replaced) <= spare {
            Ok(())
        } else {
            Err(Refusal::NoMemoryToWait)
        }
    }

    /// Gives the owner's positions to its new request, which may bring other terms.
    fn take_over(&mut self, id: WaiterId, new: Waiter) -> WaiterId {
        let request = |waiter: &Waiter| waiter.ticket().map(|it| (it.session, it.number));
        let is_resend = request(&new).is_some() && request(&new) == request(self.engine.waiter(id));
        let old = self.engine.queues.edit(id, &mut self.engine.schedule, |waiter| {
            std::mem::replace(waiter, Waiter { since: waiter.since, ..new })
        });
        if !is_resend {
            self.engine.wake(id, (old, None), Outcome::Superseded, self.now.time, self.effects);
        }
        id
    }

    /// Grants a request although its keys have queues, in which it may have an `earlier` place.
    fn grant_out_of_queue(
        &mut self,
        earlier: Option<WaiterId>,
        request: &Acquire<'_>,
        caller: Caller,
    ) -> Acquired {
        let granted = match earlier {
            Some(id) => {
                self.take_over(id, self.new_waiter(request, caller));
                let (token, _) = self.grant_waiter(id, caller.client);
                self.granted(token, request, caller)
            }
            None => self.grant_all(request, caller),
        };
        self.settle_all();
        granted
    }

    /// Ends the owner's wait, on all of its keys. Says whether there was one.
    pub fn cancel(&mut self, owner: &[u8]) -> bool {
        let Some(id) = self.own_waiter(0, owner) else { return false };
        self.engine.cancel_wait(id, self.now.time, self.effects);
        self.settle(0);
        true
    }
}

fn same_mode(actual: Mode, request: &Acquire<'_>) -> Result<(), Refusal> {
    if actual == request.terms.mode { Ok(()) } else { Err(Refusal::WrongMode { actual }) }
}
