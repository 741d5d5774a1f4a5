//! What clients have been told, and the promises that must follow from it.

use super::{KEYS, LONGEST_LEASE};
use crate::host::{Host, at};
use dlock_core::{Mode, Outcome, Token};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub keys: Vec<&'static str>,
    pub owner: String,
    pub client: u64,
    /// `None` for an exclusive hold.
    pub limit: Option<usize>,
    pub weight: usize,
    pub minimum: Option<u64>,
    pub holding: Option<Token>,
    pub lease: u64,
    pub autorenew: bool,
    pub wait: Option<u64>,
    pub keep: Option<u64>,
}

impl Request {
    pub fn line(&self) -> String {
        let mut line = format!("ACQUIRE {} {} {}", self.keys.join(","), self.owner, self.lease);
        line.extend(
            self.limit.map(|limit| format!(" SHARED LIMIT {limit} WEIGHT {}", self.weight)),
        );
        line.extend(self.minimum.map(|minimum| format!(" MINHOLD {minimum}")));
        line.extend(self.keep.map(|keep| format!(" KEEP {keep}")));
        line.extend(self.holding.map(|token| format!(" HOLDING 1 {token}")));
        line.extend(self.wait.map(|wait| format!(" QUEUE {wait} channel")));
        line.extend(self.autorenew.then(|| format!(" MAXHOLD {} AUTORENEW", 3 * LONGEST_LEASE)));
        line
    }
}

/// A client's belief that it holds a key.
#[derive(Debug)]
struct Belief {
    key: &'static str,
    owner: String,
    shared: bool,
    weight: usize,
    token: Token,
    until: u64,
    /// Its room stays taken until then, whatever becomes of it.
    minimum_ends: u64,
    /// An eviction or a failover may have taken the hold, though nobody else may have the lock.
    may_be_denied: bool,
}

#[derive(Debug)]
struct Place {
    request: Request,
    /// When a kept place runs out. `None` while its client listens.
    absent_until: Option<u64>,
}

#[derive(Default)]
pub struct Audit {
    beliefs: Vec<Belief>,
    /// In order of arrival.
    places: Vec<Place>,
    /// Until when a key may be free and still not granted.
    closed_until: BTreeMap<&'static str, u64>,
    latest_token: Token,
    pub waits_granted: usize,
}

impl Audit {
    pub fn any_waiting(&self, rng: &mut Rng) -> Option<Request> {
        rng.choice(&self.places).map(|place| place.request.clone())
    }

    pub fn any_holder(&self, rng: &mut Rng) -> Option<(&'static str, String)> {
        rng.choice(&self.beliefs).map(|belief| (belief.key, belief.owner.clone()))
    }

    pub fn any_token(&self, rng: &mut Rng) -> Option<Token> {
        rng.choice(&self.beliefs).map(|belief| belief.token)
    }

    pub fn keys_of(&self, owner: &str) -> Vec<&'static str> {
        let keys = self.beliefs.iter().filter(|it| it.owner == owner).map(|it| it.key);
        Vec::from_iter(BTreeSet::from_iter(keys))
    }

    fn position(&self, owner: &str) -> Option<usize> {
        self.places.iter().position(|place| place.request.owner == owner)
    }

    pub fn asked(&mut self, request: Request, reply: &str, host: &mut Host) {
        let (now, token) = (host.ms, reply.strip_prefix("token ").map(|it| it.parse().unwrap()));
        // Waits that ended before the request was judged, and not because of it.
        let is_earlier = |wake: &&(_, _, Outcome)| match wake.2 {
            Outcome::Granted(other) => token.is_none_or(|token| other < token),
            _ => true,
        };
        let later = host.wakes.split_off(host.wakes.iter().take_while(is_earlier).count());
        self.hear(host);
        host.wakes = later;
        // A kept place may outlast its time a little, until the timer runs.
        let has_place = waits(host, &request);
        let position = self.position(&request.owner);
        match (token, position) {
            (Some(token), _) => self.granted(&request, token, request.holding.is_some(), now),
            (None, Some(index)) if !has_place => {
                let place = self.places.remove(index);
                assert!(place.absent_until.is_some(), "{place:?} was lost");
            }
            _ if reply == "HELD"
                || reply == "DEADLOCK"
                || (request.wait.is_none() && request.keep.is_none()) => {}
            (None, _) => {
                assert!(has_place, "{request:?} got no place");
                let absent_until =
                    request.keep.filter(|_| request.wait.is_none()).map(|it| now + it);
                let mut index = position.unwrap_or(self.places.len());
                let old = position.map(|index| self.places.remove(index));
                let is_new = host.view(request.keys[0]).waiters().any(|waiter| {
                    *waiter.owner == *request.owner.as_bytes() && waiter.since == at(now).time
                });
                if is_new && old.is_some_and(|old| old.absent_until.is_some_and(|it| it <= now)) {
                    index = self.places.len();
                }
                self.places.insert(index, Place { request, absent_until });
            }
        }
    }

    /// Takes in how waits have ended.
    pub fn hear(&mut self, host: &mut Host) {
        for (key, owner, outcome) in std::mem::take(&mut host.wakes) {
            let index = self.position(&owner).expect("a wake for a wait that has ended");
            let place = &mut self.places[index];
            assert_eq!((key.as_str(), place.absent_until), (place.request.keys[0], None));
            match (outcome, place.request.keep) {
                (Outcome::Granted(token), _) => {
                    let request = place.request.clone();
                    self.granted(&request, token, false, host.ms);
                    self.waits_granted += 1;
                }
                (Outcome::Superseded, _) => {}
                (Outcome::TimedOut, Some(keep)) => place.absent_until = Some(host.ms + keep),
                _ => drop(self.places.remove(index)),
            }
        }
        host.events.clear();
    }

    /// Whether a request with `HOLDING` was right to go ahead is for the tests of deadlocks.
    fn granted(&mut self, request: &Request, token: Token, may_overtake: bool, now: u64) {
        assert!(self.latest_token < token, "tokens rise");
        self.latest_token = token;
        if !may_overtake {
            self.check_order(request, now);
        }
        self.places.retain(|place| place.request.owner != request.owner);
        for &key in &request.keys {
            let others = self
                .beliefs
                .iter()
                .filter(|it| it.key == key && now < it.until.max(it.minimum_ends));
            let others: Vec<_> = others.collect();
            let fits = others.iter().map(|it| it.weight).sum::<usize>() + request.weight
                <= request.limit.unwrap_or(1)
                && others.iter().all(|it| it.shared);
            assert!(fits, "exclusion: {request:?} was granted beside {others:?}");
            let (owner, shared) = (request.owner.clone(), request.limit.is_some());
            let (weight, until) = (request.weight, now + request.lease);
            let minimum_ends = now + request.minimum.unwrap_or(0);
            self.beliefs.push(Belief {
                key,
                owner,
                shared,
                weight,
                token,
                until,
                minimum_ends,
                may_be_denied: false,
            });
        }
    }

    fn check_order(&self, request: &Request, now: u64) {
        let ahead = self.places.iter().take_while(|place| place.request.owner != request.owner);
        for place in ahead.filter(|place| place.absent_until.is_none_or(|until| now < until)) {
            let meets = place.request.keys.iter().any(|key| request.keys.contains(key));
            assert!(!meets, "order: {request:?} overtook {place:?}");
        }
    }

    fn belief(&mut self, key: &str, owner: &str) -> &mut Belief {
        self.beliefs.iter_mut().rfind(|it| it.key == key && it.owner == owner).unwrap()
    }

    /// The reply is the time left on each of these keys, or a refusal that one of them explains.
    pub fn told(&mut self, keys: &[&str], owner: &str, reply: &str, now: u64) {
        let mut is_explained = false;
        for key in keys {
            let belief = self.belief(key, owner);
            is_explained |=
                reply.parse::<u64>().is_ok() || belief.until <= now || belief.may_be_denied;
            belief.until = belief.until.max(reply.parse().map_or(0, |left: u64| now + left));
        }
        assert!(is_explained, "{owner}'s hold on {keys:?} ended early");
    }

    pub fn downgraded(&mut self, key: &str, owner: &str, succeeded: bool) {
        self.belief(key, owner).shared |= succeeded;
    }

    pub fn released(&mut self, key: &str, owner: &str, was_held: bool, now: u64) {
        let belief = self.belief(key, owner);
        assert!(was_held || belief.until <= now || belief.may_be_denied, "{belief:?} ended early");
        // A client that is denied may not notice at once.
        belief.until = if was_held { now } else { belief.until };
        self.beliefs
            .retain(|it| now < it.until.max(it.minimum_ends) || it.owner != owner || it.key != key);
    }

    pub fn cancelled(&mut self, owner: &str) {
        // One that listens hears of it.
        self.places.retain(|place| place.request.owner != owner || place.absent_until.is_none());
    }

    pub fn closed(&mut self, client: u64, now: u64) {
        self.places.retain_mut(|place| {
            if place.request.client != client || place.absent_until.is_some() {
                return true;
            }
            place.absent_until = place.request.keep.map(|keep| now + keep);
            place.absent_until.is_some()
        });
    }

    /// An operator has broken the lock, which ends the promise to its holders, and its kept places.
    pub fn broken(&mut self, key: &str, host: &Host) {
        self.beliefs.retain(|belief| belief.key != key);
        let had_lock = host.keys.contains_key(key);
        for place in self.places.iter_mut().filter(|it| had_lock && it.request.keys.contains(&key))
        {
            place.absent_until = place.absent_until.map(|_| host.ms);
        }
    }

    pub fn evicted(&mut self, key: &'static str, host: &Host) {
        let ends = host
            .view(key)
            .holders()
            .map(|(_, hold)| {
                hold.ends_at.max(hold.granted_at.plus_ms(hold.minimum)).ms_since(host.now().time)
            })
            .max();
        self.close(key, host.ms + ends.unwrap_or(0));
    }

    pub fn failed_over(&mut self, grace_ends: u64) {
        self.places.retain(|place| place.absent_until.is_none());
        assert!(self.places.is_empty(), "{:?} never heard of the failover", self.places);
        KEYS.into_iter().for_each(|key| self.close(key, grace_ends));
    }

    fn close(&mut self, key: &'static str, until: u64) {
        let closed_until = self.closed_until.entry(key).or_default();
        *closed_until = until.max(*closed_until);
        self.beliefs.iter_mut().filter(|it| it.key == key).for_each(|it| it.may_be_denied = true);
    }

    /// Once the timer has nothing left to do, no waiter may be first in its queues and fit.
    pub fn check_nobody_is_left_waiting(&mut self, host: &Host) {
        self.places.retain(|place| place.absent_until.is_none_or(|until| host.ms < until));
        assert_eq!(host.engine.waiter_count(), self.places.len(), "{:?}", self.places);
        let mut taken: Vec<&str> = Vec::new();
        for Place { request, absent_until } in &self.places {
            let has_room = |key: &&str| {
                let view = host.view(key);
                !taken.contains(key)
                    && self.closed_until.get(key).is_none_or(|&until| until <= host.ms)
                    && view.holders().all(|it| it.0 != request.owner.as_bytes())
                    && view.holders().map(|it| it.1.weight as usize).sum::<usize>() + request.weight
                        <= request.limit.unwrap_or(1)
                    && view.mode() != Some(Mode::Exclusive)
            };
            let is_grantable = absent_until.is_none() && request.keys.iter().all(has_room);
            assert!(!is_grantable, "left waiting: {request:?}");
            taken.extend(&request.keys);
        }
    }
}

fn waits(host: &Host, request: &Request) -> bool {
    host.view(request.keys[0]).waiters().any(|waiter| *waiter.owner == *request.owner.as_bytes())
}

/// A replica that has the whole stream has the same holds, and ends none of them sooner.
pub fn check_replica(primary: &Host, replica: &Host) {
    for key in KEYS {
        let [ours, theirs] = [primary, replica].map(|host| {
            let lock = host.keys.get(key).map(|&id| host.engine.lock(id).unwrap());
            let holds =
                lock.iter().flat_map(|lock| lock.holds().map(|it| (it.0, (lock.mode(), it.1))));
            holds.collect::<BTreeMap<_, _>>()
        });
        assert!(ours.keys().eq(theirs.keys()), "replica: {key} has {theirs:?}, not {ours:?}");
        for ((mode, hold), (copy_mode, copy)) in ours.values().zip(theirs.values()) {
            let timeless =
                dlock_core::Hold { granted_at: hold.granted_at, ends_at: hold.ends_at, ..*copy };
            assert_eq!((copy_mode, &timeless), (mode, hold), "replica: {key}");
            assert!(hold.ends_at <= copy.ends_at, "replica: {key} ends sooner");
        }
    }
}
