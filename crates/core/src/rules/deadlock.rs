//! The search for a cycle of waits. It only reads, and granting is left to its callers.
//!
//! A waiter waits for each hold that it cannot be granted beside, and for the waiters ahead of it.
//! A hold waits for each waiter that has named its token in `HOLDING`. Every edge is certain, so a
//! cycle is a deadlock. What is uncertain is left out: absent waiters, and a `LIMIT` that only
//! several holds together use up.

use super::transaction::Transaction;
use crate::limits::DEADLOCK_SEARCH_STEPS;
use crate::request::{Acquire, Terms};
use crate::{Hold, Lock, Mode, Name, Token, Waiter, WaiterId};
use std::collections::BTreeSet;

pub(super) struct Search<'a, 't, 'k> {
    transaction: &'a Transaction<'t, 'k>,
    /// The requester's holds, in order. The search ends when it reaches one.
    holding: &'a [Token],
    /// The place that the request takes over. It has no edges but the request's own.
    own: Option<WaiterId>,
    /// Whether to stand behind that place counts as reaching the requester.
    own_counts: bool,
    seen: BTreeSet<WaiterId>,
    unvisited: Vec<WaiterId>,
    steps_left: usize,
}

/// The requester has been reached, or the steps are used up.
enum Stop {
    Reached,
    GaveUp,
}

impl<'a, 't, 'k> Search<'a, 't, 'k> {
    pub fn new(
        transaction: &'a Transaction<'t, 'k>,
        request: &'a Acquire<'_>,
        own: Option<WaiterId>,
    ) -> Self {
        let (seen, unvisited, steps_left) = (BTreeSet::new(), Vec::new(), DEADLOCK_SEARCH_STEPS);
        Self {
            transaction,
            holding: &request.holding,
            own,
            own_counts: false,
            seen,
            unvisited,
            steps_left,
        }
    }

    /// Whether the requester's holds block everyone who is ahead of it.
    pub fn blocks_all_ahead(mut self) -> bool {
        let (transaction, own) = (self.transaction, self.own);
        let mut blocked = BTreeSet::new();
        for key in transaction.all_keys() {
            let queue = transaction.engine.queues.ids(transaction.name(key));
            for id in queue.take_while(|&id| Some(id) != own) {
                if blocked.insert(id) {
                    (self.seen, self.unvisited) = (BTreeSet::from([id]), vec![id]);
                    if !matches!(self.visit_all(), Err(Stop::Reached)) {
                        return false;
                    }
                }
                // The rest wait for this one.
                if self.is_present(transaction.engine.waiter(id)) {
                    break;
                }
            }
        }
        true
    }

    /// Whether to wait on these terms would close a cycle.
    pub fn finds_cycle(mut self, terms: &Terms) -> bool {
        let (transaction, own) = (self.transaction, self.own);
        self.own_counts = true;
        let start = transaction
            .all_keys()
            .try_for_each(|key| self.follow(transaction.name(key), terms, own));
        matches!(start.and_then(|()| self.visit_all()), Err(Stop::Reached))
    }

    fn visit_all(&mut self) -> Result<(), Stop> {
        while let Some(id) = self.unvisited.pop() {
            let waiter = self.transaction.engine.waiter(id);
            for name in &waiter.names {
                let is_behind = self.own_counts && self.own.is_some_and(|own| own < id);
                if is_behind && self.transaction.open_index(name.get()).is_some() {
                    return Err(Stop::Reached);
                }
                self.follow(name.get(), &waiter.terms, Some(id))?;
            }
        }
        Ok(())
    }

    /// Follows the edges from one position in a queue. `None` is the end of the queue.
    fn follow(
        &mut self,
        name: Name<'_>,
        terms: &Terms,
        position: Option<WaiterId>,
    ) -> Result<(), Stop> {
        self.step()?;
        let engine = &*self.transaction.engine;
        if let Some(lock) = self.lock_at(name) {
            // Waiters with one key have no other edges, so they count only through their mode.
            let waits_for_all = lock.mode() == Mode::Exclusive
                || terms.mode == Mode::Exclusive
                || self.is_behind_a_writer(name, position)?;
            if waits_for_all || terms.limit < terms.weight.saturating_add(lock.weight()) {
                self.follow_holds(lock, |weight| {
                    waits_for_all || terms.limit - terms.weight < weight
                })?;
            }
        }
        // The nearest stands for those ahead of it.
        for id in engine.queues.spanning_ahead_of(name, position) {
            self.step()?;
            if self.reach(id) {
                break;
            }
        }
        Ok(())
    }

    fn is_behind_a_writer(
        &mut self,
        name: Name<'_>,
        position: Option<WaiterId>,
    ) -> Result<bool, Stop> {
        let engine = &*self.transaction.engine;
        let queue = engine.queues.ids(name).take_while(|_| engine.queues.has_exclusive(name));
        for id in queue.take_while(|&id| Some(id) != position) {
            self.step()?;
            let waiter = engine.waiter(id);
            if waiter.terms.mode == Mode::Exclusive
                && self.is_present(waiter)
                && Some(id) != self.own
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn follow_holds(&mut self, lock: &Lock, blocks: impl Fn(u64) -> bool) -> Result<(), Stop> {
        // Only a hold that somebody has named leads anywhere, so the shorter list will do.
        let (holding, named) = (self.holding, self.transaction.engine.queues.held_tokens());
        let is_shorter = holding.len() + named.len() < lock.hold_count();
        let mut visit = |hold: Option<Hold>| {
            self.step()?;
            let now = self.transaction.now.time;
            let hold = hold.filter(|hold| hold.is_live(now) && blocks(hold.weight));
            hold.map_or(Ok(()), |hold| self.follow_token(hold.token))
        };
        match lock.by_token().filter(|_| is_shorter) {
            Some(find) => holding.iter().copied().chain(named).map(find).try_for_each(&mut visit),
            None => lock.holds_in_any_order().map(Some).try_for_each(&mut visit),
        }
    }

    fn follow_token(&mut self, token: Token) -> Result<(), Stop> {
        if self.holding.binary_search(&token).is_ok() {
            return Err(Stop::Reached);
        }
        for id in self.transaction.engine.queues.holding(token) {
            self.step()?;
            self.reach(id);
        }
        Ok(())
    }

    /// Says whether the waiter is one to be waited for.
    fn reach(&mut self, id: WaiterId) -> bool {
        let counts = Some(id) != self.own && self.is_present(self.transaction.engine.waiter(id));
        if counts && self.seen.insert(id) {
            self.unvisited.push(id);
        }
        counts
    }

    fn is_present(&self, waiter: &Waiter) -> bool {
        let closed = &self.transaction.engine.departures.closed_clients;
        self.transaction.now.time < waiter.deadline
            && waiter.listener.as_ref().is_some_and(|it| !closed.contains(&it.client))
    }

    /// Other keys are not open, so their queues remember what was last seen there.
    fn lock_at(&self, name: Name<'_>) -> Option<&'a Lock> {
        let transaction = self.transaction;
        if let Some(key) = transaction.open_index(name) {
            return transaction.lock(key);
        }
        let engine = &*transaction.engine;
        let id = engine.queues.last_seen(name).filter(|&id| !engine.moved.is_missing(id))?;
        engine.table.get(id).filter(|lock| lock.name() == name)
    }

    fn step(&mut self) -> Result<(), Stop> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(Stop::GaveUp)?;
        Ok(())
    }
}
