//! The rules of the commands that write.

use super::Turn;
use crate::limits::MAX_DEPTH;
use crate::request::{Acquire, Reenter, Release, Renew, Wait, forbid};
use crate::{ClientId, Event, Hold, Millis, Mode, Outcome, Refusal, Ticket, Token, Waiter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acquired {
    Granted(Token),
    Busy,
    /// The outcome will come as a wake.
    Waiting(Ticket),
}

impl Turn<'_> {
    pub fn acquire(
        &mut self,
        request: &Acquire<'_>,
        client: ClientId,
    ) -> Result<Acquired, Refusal> {
        self.settle();
        if let Some((mode, hold)) = self.own_hold(request.owner) {
            same_mode(mode, request)?;
            if !request.idempotent {
                return Err(Refusal::Held);
            }
            let hold = hold.extended(request.terms.lease, self.now.time);
            self.prolong(request.owner, hold, request.terms.autorenew.then_some(client))?;
            return Ok(Acquired::Granted(hold.token));
        }
        let has_queue = !self.engine.queues.is_empty() && self.engine.queues.len_of(self.name) > 0;
        if !has_queue && self.fits(&request.terms) {
            return Ok(Acquired::Granted(self.grant(request.owner, &request.terms, client)));
        }
        self.wait_or_give_up(request, client)
    }

    fn own_hold(&mut self, owner: &[u8]) -> Option<(Mode, Hold)> {
        let lock = self.lock()?;
        let (mode, hold) = (lock.mode(), lock.get(owner)?);
        if hold.is_live(self.now.time) {
            return Some((mode, hold));
        }
        // More leases have run out than one turn removes, and this one was among the rest.
        self.expire(owner, hold);
        None
    }

    /// The owner's place and its mode, unless it went with its connection.
    fn own_place(&mut self, owner: &[u8]) -> Option<(Ticket, Mode)> {
        let (ticket, waiter) = self.engine.queues.find(self.name, owner)?;
        if !self.engine.closed_clients.contains(&waiter.client) {
            return Some((ticket, waiter.terms.mode));
        }
        self.engine.leave(ticket);
        None
    }

    fn wait_or_give_up(
        &mut self,
        request: &Acquire<'_>,
        client: ClientId,
    ) -> Result<Acquired, Refusal> {
        let place = self.own_place(request.owner);
        if let Some((_, mode)) = place {
            same_mode(mode, request)?;
        }
        if request.terms.limit == 0 {
            return Ok(Acquired::Busy);
        }
        let Some(Wait { timeout, channel }) = request.wait else {
            let left = self.engine.grace.ms_left(self.now.time);
            return if left > 0 { Err(Refusal::Grace { left }) } else { Ok(Acquired::Busy) };
        };
        let most = self.engine.settings.max_waiters;
        if place.is_none() && self.engine.queues.total() as u64 >= most {
            return Err(Refusal::QueueFull { most });
        }
        let waiter = Waiter {
            name: self.name.into(),
            owner: request.owner.into(),
            terms: request.terms,
            client,
            channel: channel.map(Box::from),
            since: self.now.time,
            deadline: self.now.time.plus_ms(timeout),
        };
        Ok(match place {
            Some((ticket, _)) => self.take_over(ticket, waiter),
            None => Acquired::Waiting(self.engine.queues.push(waiter)),
        })
    }

    fn take_over(&mut self, ticket: Ticket, waiter: Waiter) -> Acquired {
        // The new request may bring a higher LIMIT.
        let fits = self.fits(&waiter.terms)
            && self.engine.queues.head(self.name).is_some_and(|head| head.0 == ticket);
        let superseded = self.engine.queues.replace(ticket, waiter);
        self.journal.wakes.push((superseded, Outcome::Superseded));
        if !fits {
            return Acquired::Waiting(ticket);
        }
        let (_, token) = self.grant_place(ticket);
        self.settle();
        Acquired::Granted(token)
    }

    /// Stores a hold with its new lease, and starts the watchdog on `autorenew_for`.
    fn prolong(
        &mut self,
        owner: &[u8],
        hold: Hold,
        autorenew_for: Option<ClientId>,
    ) -> Result<(), Refusal> {
        if let Some(client) = autorenew_for {
            forbid(hold.cap.is_none(), "AUTORENEW needs a hold that was acquired with MAXHOLD")?;
            self.engine.watchdog.start(self.name, owner, &hold, client);
        }
        self.update(owner, hold);
        Ok(())
    }

    /// Returns the new depth.
    pub fn reenter(&mut self, request: &Reenter<'_>) -> Result<u32, Refusal> {
        let hold = self.view().hold(request.claim)?;
        let depth = step(hold.depth, hold.depth + 1, request.depth)?;
        if depth > MAX_DEPTH {
            return Err(Refusal::TooDeep);
        }
        // A resend extends the lease too, since its sender counts from when it sent it.
        let hold = hold.extended(request.lease.unwrap_or(hold.lease), self.now.time);
        self.update(request.claim.owner, Hold { depth, ..hold });
        Ok(depth)
    }

    /// Returns the time left.
    pub fn renew(&mut self, request: &Renew<'_>, client: ClientId) -> Result<Millis, Refusal> {
        let hold = self.view().hold(request.claim)?.extended(request.lease, self.now.time);
        let left = hold.ms_left(self.now.time);
        if left == 0 {
            // Within a millisecond of its cap. To reply 1 would promise more than there is.
            return Err(Refusal::NotHeldCapped);
        }
        self.prolong(request.claim.owner, hold, request.autorenew.then_some(client))?;
        Ok(left)
    }

    /// Returns the depth left.
    pub fn release(&mut self, request: &Release<'_>) -> Result<u32, Refusal> {
        let owner = request.claim.owner;
        let receipt = request.claim.token.filter(|_| request.depth == Some(0));
        let hold = match self.view().hold(request.claim) {
            Ok(hold) => hold,
            Err(_)
                if receipt
                    .is_some_and(|token| self.engine.receipts.recall(self.name, owner, token)) =>
            {
                return Ok(0);
            }
            Err(refusal) => return Err(refusal),
        };
        let depth = step(hold.depth, hold.depth - 1, request.depth)?;
        if depth == 0 {
            self.note_override();
            self.engine.stats.releases += 1;
            self.journal.replicate_command();
            self.end(owner, hold, Event::Released);
            if let Some(token) = receipt {
                self.engine.receipts.remember(self.name, owner, token);
            }
            self.settle();
        } else if depth < hold.depth {
            self.update(owner, Hold { depth, ..hold });
        }
        Ok(depth)
    }

    /// Says whether the owner had a place.
    pub fn cancel(&mut self, owner: &[u8]) -> bool {
        let Some((ticket, _)) = self.own_place(owner) else { return false };
        self.journal.wakes.push((self.engine.queues.remove(ticket), Outcome::Cancelled));
        self.settle();
        true
    }
}

fn same_mode(actual: Mode, request: &Acquire<'_>) -> Result<(), Refusal> {
    if actual == request.terms.mode { Ok(()) } else { Err(Refusal::WrongMode { actual }) }
}

/// The depth after a command that leads from `actual` to `next`, and may be a resend.
fn step(actual: u32, next: u32, expected: Option<u32>) -> Result<u32, Refusal> {
    match expected.unwrap_or(next) {
        depth if depth == next || depth == actual => Ok(depth),
        _ => Err(Refusal::WrongDepth { actual }),
    }
}
