//! Asking for the transaction's keys, all or none.

use super::transaction::{KeyIndex, Transaction};
use crate::request::{Acquire, Claim, forbid};
use crate::{
    ClientId, Event, Hold, Listener, Mode, Outcome, Refusal, Time, Token, Waiter, WaiterId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acquired {
    Granted(Token),
    Busy,
    /// The outcome will come as a wake.
    Waiting(WaiterId),
}

impl Transaction<'_, '_> {
    #[inline]
    pub fn acquire(
        &mut self,
        request: &Acquire<'_>,
        client: ClientId,
    ) -> Result<Acquired, Refusal> {
        self.engine.may_promise(request.terms.lease)?;
        self.settle_all();
        if self.keys.iter().any(|key| key.lock.is_some())
            && let Some(token) = self.resend(request, client)?
        {
            return Ok(Acquired::Granted(token));
        }
        if self.engine.evictions.is_over_budget() {
            return Err(Refusal::TooManyEvictions);
        }
        let is_free = |key| {
            self.engine.queues.len_of(self.name(key)) == 0 && self.admits(key, &request.terms)
        };
        if !self.all_keys().all(is_free) {
            return self.wait_or_give_up(request, client);
        }
        let token = self.engine.tokens.issue(self.now.wall_micros);
        for key in self.all_keys() {
            self.grant(key, token, request.owner, &request.terms, Some(client));
        }
        Ok(self.granted(token, request.owner))
    }

    #[inline]
    fn granted(&mut self, token: Token, owner: &[u8]) -> Acquired {
        if self.engine.confirms() {
            let promise =
                self.engine.promise_grant(token, self.names(), owner.into(), self.now.time);
            self.effects.promise = Some(promise);
        }
        Acquired::Granted(token)
    }

    /// The token, if the owner holds every key under it and may have it again. `None` if the owner
    /// holds none of them.
    #[inline(never)]
    fn resend(
        &mut self,
        request: &Acquire<'_>,
        client: ClientId,
    ) -> Result<Option<Token>, Refusal> {
        let (mut token, mut held) = (None, 0);
        for key in self.all_keys() {
            if let Some((mode, hold)) = self.own_hold(key, request.owner) {
                same_mode(mode, request)?;
                held += usize::from(*token.get_or_insert(hold.token) == hold.token);
            }
        }
        if token.is_some() {
            if !request.idempotent || held < self.keys.len() {
                return Err(Refusal::Held);
            }
            let (claim, terms) = (Claim { owner: request.owner, token }, request.terms);
            self.prolong(claim, terms.lease, terms.autorenew.then_some(client))?;
        }
        Ok(token)
    }

    fn own_hold(&mut self, key: KeyIndex, owner: &[u8]) -> Option<(Mode, Hold)> {
        let lock = self.lock(key)?;
        let (mode, hold) = (lock.mode(), lock.get(owner)?);
        if hold.is_live(self.now.time) {
            return Some((mode, hold));
        }
        // More leases have run out than one transaction removes, and this one was among the rest.
        self.end(key, owner, hold, Event::Expired);
        None
    }

    /// The owner's waiter in this key's queue, unless it went with its connection.
    fn own_waiter(&mut self, key: KeyIndex, owner: &[u8]) -> Option<WaiterId> {
        let id = self.engine.queues.find(self.name(key), owner)?;
        self.engine.end_if_gone(id, self.now.time);
        self.engine.queues.get(id).map(|_| id)
    }

    #[inline(never)]
    fn wait_or_give_up(
        &mut self,
        request: &Acquire<'_>,
        client: ClientId,
    ) -> Result<Acquired, Refusal> {
        let wants_place = request.wait.is_some() || request.keep.is_some();
        let mut earlier = self.all_keys().find_map(|key| self.own_waiter(key, request.owner));
        if let Some(waiter) = earlier.map(|id| self.engine.waiter(id)) {
            same_mode(waiter.terms.mode, request)?;
            let has_same_keys = waiter.names.len() == self.keys.len()
                && waiter.names.iter().all(|name| self.index_of(name.get().key).is_some());
            forbid(
                wants_place && !has_same_keys,
                "this owner waits already, for some of these keys but not for the same set",
            )?;
            // A mere try leaves the owner's wait alone, but takes up a place that was kept for it.
            let takes_over = wants_place || (has_same_keys && waiter.listener.is_none());
            earlier = earlier.filter(|_| takes_over);
        }
        if request.terms.limit == 0 {
            return Ok(Acquired::Busy);
        }
        let acquired = match earlier {
            Some(id) => self.take_over(id, request, client),
            None if wants_place => self.enqueue(request, client)?,
            None => Acquired::Busy,
        };
        match self.engine.grace.ms_left(self.now.time) {
            left @ 1.. if !wants_place => Err(Refusal::Grace { left }),
            _ => Ok(acquired),
        }
    }

    fn new_waiter(&self, request: &Acquire<'_>, client: ClientId) -> Waiter {
        let timeout = request.wait.map(|wait| wait.timeout).or(request.keep).unwrap_or(0);
        Waiter {
            names: self.names(),
            owner: request.owner.into(),
            terms: request.terms,
            listener: request
                .wait
                .map(|wait| Listener { client, channel: wait.channel.map(Box::from) }),
            keep: request.keep,
            since: self.now.time,
            deadline: self.now.time.plus_ms(timeout),
        }
    }

    fn enqueue(&mut self, request: &Acquire<'_>, client: ClientId) -> Result<Acquired, Refusal> {
        let most = self.engine.settings.max_waiters;
        if self.engine.queues.total() as u64 >= most {
            return Err(Refusal::QueueFull { most });
        }
        let waiter = self.new_waiter(request, client);
        let id = self.engine.queues.push(waiter, &mut self.engine.schedule);
        self.all_keys().for_each(|key| self.schedule_queue(key));
        if self.all_keys().all(|key| self.admits(key, &request.terms)) {
            // Those ahead of it may just have gone with their connection.
            self.engine.serve_no_later_than(self.name(0), Time::AT_ONCE);
        }
        Ok(if request.wait.is_some() { Acquired::Waiting(id) } else { Acquired::Busy })
    }

    /// Gives the owner's positions to its new request, which may bring a higher `LIMIT`.
    fn take_over(&mut self, id: WaiterId, request: &Acquire<'_>, client: ClientId) -> Acquired {
        let new = self.new_waiter(request, client);
        let old = self.engine.queues.edit(id, &mut self.engine.schedule, |waiter| {
            std::mem::replace(waiter, Waiter { since: waiter.since, ..new })
        });
        self.effects.wake(id, old, Outcome::Superseded);
        if self.engine.is_first_everywhere(id)
            && self.all_keys().all(|key| self.admits(key, &request.terms))
        {
            let (token, _) = self.grant_waiter(id, Some(client));
            let granted = self.granted(token, request.owner);
            self.settle_all();
            return granted;
        }
        if request.wait.is_some() {
            return Acquired::Waiting(id);
        }
        if request.keep.is_none() {
            self.engine.remove_waiter(id);
        }
        Acquired::Busy
    }

    /// Ends the owner's wait, on all of its keys. Says whether there was one.
    pub fn cancel(&mut self, owner: &[u8]) -> bool {
        let Some(id) = self.own_waiter(0, owner) else { return false };
        self.engine.dismiss(id, Outcome::Cancelled, self.effects);
        self.settle(0);
        true
    }
}

fn same_mode(actual: Mode, request: &Acquire<'_>) -> Result<(), Refusal> {
    if actual == request.terms.mode { Ok(()) } else { Err(Refusal::WrongMode { actual }) }
}
