//! Everyone who waits, in order. It stores them and decides nothing.
//!
//! The trees span all locks, so that a queue of one costs no tree of its own.

use crate::name::ByName;
use crate::request::Terms;
use crate::{ClientId, Name, OwnedName, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A place in a queue. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    queue: u64,
    turn: u64,
}

impl Ticket {
    const FIRST: Self = Self { queue: 0, turn: 0 };
}

#[derive(Debug)]
pub struct Waiter {
    pub name: OwnedName,
    pub owner: Arc<[u8]>,
    pub terms: Terms,
    pub client: ClientId,
    /// Where `QUEUE` wants the outcome. `None` for a connection that `WAIT` has blocked.
    pub channel: Option<Box<[u8]>>,
    pub since: Time,
    pub deadline: Time,
}

#[derive(Clone, Copy)]
struct Queue {
    id: u64,
    len: usize,
}

#[derive(Default)]
pub struct Queues {
    by_name: ByName<Queue>,
    in_order: BTreeMap<Ticket, Box<Waiter>>,
    by_owner: BTreeMap<(u64, Arc<[u8]>), Ticket>,
    by_deadline: BTreeSet<(Time, Ticket)>,
    by_client: BTreeSet<(ClientId, Ticket)>,
    turns_given: u64,
}

impl Queues {
    pub fn is_empty(&self) -> bool {
        self.in_order.is_empty()
    }

    pub fn total(&self) -> usize {
        self.in_order.len()
    }

    pub fn len_of(&self, name: Name<'_>) -> usize {
        self.by_name.get(name).map_or(0, |queue| queue.len)
    }

    pub fn get(&self, ticket: Ticket) -> Option<&Waiter> {
        self.in_order.get(&ticket).map(|waiter| &**waiter)
    }

    pub fn waiters(&self, name: Name<'_>) -> impl Iterator<Item = (Ticket, &Waiter)> {
        self.by_name.get(name).into_iter().flat_map(|queue| {
            let tickets =
                Ticket { queue: queue.id, turn: 0 }..Ticket { queue: queue.id + 1, turn: 0 };
            self.in_order.range(tickets).map(|(&ticket, waiter)| (ticket, &**waiter))
        })
    }

    pub fn head(&self, name: Name<'_>) -> Option<(Ticket, &Waiter)> {
        self.waiters(name).next()
    }

    pub fn find(&self, name: Name<'_>, owner: &[u8]) -> Option<(Ticket, &Waiter)> {
        let &ticket = self.by_owner.get(&(self.by_name.get(name)?.id, owner.into()))?;
        Some((ticket, self.get(ticket)?))
    }

    pub fn any_of_client(&self, client: ClientId) -> Option<Ticket> {
        let &(found, ticket) = self.by_client.range((client, Ticket::FIRST)..).next()?;
        (found == client).then_some(ticket)
    }

    /// The first of some queue.
    pub fn any_head(&self) -> Option<Ticket> {
        self.in_order.keys().next().copied()
    }

    pub fn next_deadline(&self) -> Option<(Time, Ticket)> {
        self.by_deadline.first().copied()
    }

    pub fn name_after(&self, cursor: Option<Name<'_>>) -> Option<OwnedName> {
        self.by_name.name_after(cursor)
    }

    pub fn push(&mut self, waiter: Waiter) -> Ticket {
        self.turns_given += 1;
        let turn = self.turns_given;
        let queue = self.by_name.get(waiter.name.get()).map_or(turn, |queue| queue.id);
        let ticket = Ticket { queue, turn };
        self.insert(ticket, waiter);
        ticket
    }

    /// Gives the place to a newer request, and returns the one that had it.
    pub fn replace(&mut self, ticket: Ticket, waiter: Waiter) -> Box<Waiter> {
        let old = self.remove(ticket);
        self.insert(ticket, Waiter { since: old.since, ..waiter });
        old
    }

    fn insert(&mut self, ticket: Ticket, waiter: Waiter) {
        match self.by_name.get_mut(waiter.name.get()) {
            Some(queue) => queue.len += 1,
            None => self.by_name.insert(waiter.name.clone(), Queue { id: ticket.queue, len: 1 }),
        }
        self.by_owner.insert((ticket.queue, waiter.owner.clone()), ticket);
        self.by_deadline.insert((waiter.deadline, ticket));
        self.by_client.insert((waiter.client, ticket));
        self.in_order.insert(ticket, Box::new(waiter));
    }

    pub fn remove(&mut self, ticket: Ticket) -> Box<Waiter> {
        let waiter = self.in_order.remove(&ticket).expect("a ticket in use");
        self.by_owner.remove(&(ticket.queue, waiter.owner.clone()));
        self.by_deadline.remove(&(waiter.deadline, ticket));
        self.by_client.remove(&(waiter.client, ticket));
        match self.by_name.get_mut(waiter.name.get()) {
            Some(queue) if queue.len > 1 => queue.len -= 1,
            _ => drop(self.by_name.remove(waiter.name.get())),
        }
        waiter
    }
}
