//! The search for a cycle of waits. It only reads, and granting is left to its callers.
//!
//! A waiter waits for each hold that it cannot be granted beside, and for the waiters ahead of it.
//! A hold waits for each waiter that has named its token in `HOLDING`. Every edge is certain, so a
//! cycle is a deadlock. What is uncertain is left out: absent waiters, and a `LIMIT` that only
//! several holds together use up.

use super::transaction::Transaction;
use crate::limits::DEADLOCK_SEARCH_STEPS;
use crate::request::{Acquire, Terms};
use crate::{Hold, Lock, Mode, Name, Token, Waiter, WaiterId, shown};
use std::collections::{BTreeMap, BTreeSet};

/// Of a cycle, in the log.
const DESCRIBED_EDGES: usize = 8;

pub(super) struct Search<'a, 't, 'k> {
    transaction: &'a Transaction<'t, 'k>,
    /// The requester's holds, in order. The search ends when it reaches one.
    holding: &'a [Token],
    /// The place that the request takes over. It has no edges but the request's own.
    own: Option<WaiterId>,
    /// Whether to stand behind that place counts as reaching the requester.
    own_counts: bool,
    /// The edge that is being followed.
    edge: Edge<'a>,
    /// The edge by which each waiter was reached.
    seen: BTreeMap<WaiterId, Edge<'a>>,
    unvisited: Vec<WaiterId>,
    steps_left: usize,
}

#[derive(Clone, Copy)]
struct Edge<'a> {
    /// Who waits. It is `own` for the requester.
    from: Option<WaiterId>,
    name: Name<'a>,
    /// The hold that it waits for, or else it waits behind another waiter.
    token: Option<Token>,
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
        let (seen, unvisited, steps_left) = (BTreeMap::new(), Vec::new(), DEADLOCK_SEARCH_STEPS);
        Self {
            transaction,
            holding: &request.holding,
            own,
            own_counts: false,
            edge: Edge { from: own, name: transaction.name(0), token: None },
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
                    (self.seen, self.unvisited) = (BTreeMap::from([(id, self.edge)]), vec![id]);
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

    /// Describes the cycle that the request would close by waiting, if there is one.
    pub fn find_cycle(mut self, request: &Acquire<'_>) -> Option<String> {
        let (transaction, own) = (self.transaction, self.own);
        self.own_counts = true;
        let start = transaction
            .all_keys()
            .try_for_each(|key| self.follow(transaction.name(key), &request.terms, own));
        matches!(start.and_then(|()| self.visit_all()), Err(Stop::Reached))
            .then(|| self.describe_path(request.owner))
    }

    /// From the requester to the edge that led back to it.
    fn describe_path(&self, requester: &[u8]) -> String {
        let waiter = |edge: &Edge<'_>| edge.from.filter(|_| edge.from != self.own);
        let path: Vec<_> =
            std::iter::successors(Some(self.edge), |edge| Some(self.seen[&waiter(edge)?]))
                .collect();
        let describe = |edge: &Edge<'_>| {
            let who =
                waiter(edge).map_or(requester, |id| &self.transaction.engine.waiter(id).owner);
            let obstacle = match edge.token {
                Some(token) => format!("held by {}", self.holder(edge.name, token)),
                None => "behind the next".into(),
            };
            format!("'{}' waits for '{}', {obstacle}", shown(who), shown(edge.name.key))
        };
        let mut steps: Vec<_> = path.iter().rev().take(DESCRIBED_EDGES).map(describe).collect();
        if path.len() > steps.len() {
            steps.push(format!("and {} more", path.len() - steps.len()));
        }
        steps.join("; ")
    }

    fn holder(&self, name: Name<'_>, token: Token) -> String {
        let holds = self.lock_at(name).into_iter().flat_map(Lock::holds);
        let found = holds.take(DEADLOCK_SEARCH_STEPS).find(|(_, hold)| hold.token == token);
        found.map_or_else(|| format!("token {token}"), |(owner, _)| format!("'{}'", shown(owner)))
    }

    fn visit_all(&mut self) -> Result<(), Stop> {
        while let Some(id) = self.unvisited.pop() {
            let waiter = self.transaction.engine.waiter(id);
            for name in &waiter.names {
                let is_behind = self.own_counts && self.own.is_some_and(|own| own < id);
                if is_behind && self.transaction.open_index(name.get()).is_some() {
                    self.edge = Edge { from: Some(id), name: name.get(), token: None };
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
        name: Name<'a>,
        terms: &Terms,
        position: Option<WaiterId>,
    ) -> Result<(), Stop> {
        self.step()?;
        self.edge = Edge { from: position, name, token: None };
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
        self.edge.token = None;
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
        let find = |token| lock.with_token(token).map(|it| it.1);
        match is_shorter && lock.is_crowded() {
            true => holding.iter().copied().chain(named).map(find).try_for_each(&mut visit),
            false => lock.holds_in_any_order().map(Some).try_for_each(&mut visit),
        }
    }

    fn follow_token(&mut self, token: Token) -> Result<(), Stop> {
        self.edge.token = Some(token);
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
        if counts && !self.seen.contains_key(&id) {
            self.seen.insert(id, self.edge);
            self.unvisited.push(id);
        }
        counts
    }

    fn is_present(&self, waiter: &Waiter) -> bool {
        let closed = &self.transaction.engine.departures.closed_clients;
        self.transaction.now.time < waiter.deadline
            && waiter.listener.as_ref().is_some_and(|it| !closed.contains(&it.client))
    }

    fn lock_at(&self, name: Name<'_>) -> Option<&'a Lock> {
        let transaction = self.transaction;
        match transaction.open_index(name) {
            Some(key) => transaction.lock(key),
            None => transaction.engine.table.get(transaction.engine.queued_for(name)?),
        }
    }

    fn step(&mut self) -> Result<(), Stop> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(Stop::GaveUp)?;
        Ok(())
    }
}
