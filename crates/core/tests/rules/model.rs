//! The contract for one key, written for plainness: lists, milliseconds and linear searches.

use dlock_core::{Event, Outcome};
use std::collections::BTreeSet;

#[derive(Clone, Debug)]
pub struct Request {
    pub owner: String,
    pub client: u64,
    pub shared: bool,
    pub limit: Option<usize>,
    pub lease: u64,
    pub cap: Option<u64>,
    pub autorenew: bool,
    pub idempotent: bool,
    pub wait: Option<u64>,
}

#[derive(Debug)]
pub struct Holder {
    pub owner: String,
    pub shared: bool,
    pub depth: u32,
    pub ends: u64,
    lease: u64,
    never_past: Option<u64>,
    renewed_for: Option<u64>,
    /// It is from before a promotion, so its owner may have released it unseen.
    is_unproved: bool,
}

impl Holder {
    fn extend(&mut self, lease: u64, now: u64) {
        self.lease = lease;
        self.last(lease, now);
    }

    fn last(&mut self, span: u64, now: u64) {
        self.ends = self.ends.max((now + span).min(self.never_past.unwrap_or(u64::MAX)));
    }

    fn watchdog_lease(&self) -> u64 {
        self.lease.max(100)
    }

    fn watch(&mut self, client: Option<u64>, now: u64) {
        if client.is_some() {
            self.renewed_for = client;
            self.last(self.watchdog_lease(), now);
        }
    }
}

/// Replies are rendered as the host renders them, but with `token` for any token.
#[derive(Debug, Default)]
pub struct Model {
    pub now: u64,
    grace_ends: u64,
    pub holders: Vec<Holder>,
    /// Each with its deadline.
    pub queue: Vec<(Request, u64)>,
    /// The owners that held the lock when they last joined the queue.
    resenders: BTreeSet<String>,
    pub events: Vec<Event>,
    pub wakes: Vec<(String, Outcome)>,
    /// When the name is to be announced as free, after it lost its lock from outside.
    free_at: Option<u64>,
}

impl Model {
    fn fits(&self, request: &Request) -> bool {
        let has_room = match self.live(&request.owner) {
            Some(own) => request.idempotent && self.holders[own].shared == request.shared,
            None => {
                self.holders.iter().all(|holder| holder.shared && request.shared)
                    && request.limit.is_none_or(|limit| self.holders.len() < limit)
            }
        };
        self.now >= self.grace_ends && self.free_at.is_none() && has_room
    }

    pub fn promote(&mut self, grace: u64) {
        self.grace_ends = self.now + grace;
        self.holders.iter_mut().for_each(|holder| holder.is_unproved = true);
    }

    fn grant(&mut self, request: Request) {
        self.events.push(Event::Acquired);
        let mut holder = Holder {
            owner: request.owner,
            shared: request.shared,
            depth: 1,
            ends: self.now + request.lease,
            lease: request.lease,
            never_past: request.cap.map(|cap| self.now + cap),
            renewed_for: None,
            is_unproved: false,
        };
        if let Some(old) = self.live(&holder.owner).map(|index| self.holders.remove(index)) {
            (holder.depth, holder.ends) = (old.depth, holder.ends.max(old.ends));
            holder.never_past = holder.never_past.map(|cap| cap.max(old.ends));
        }
        holder.watch(request.autorenew.then_some(request.client), self.now);
        self.holders.push(holder);
    }

    fn end(&mut self, index: usize, cause: Event) {
        self.holders.remove(index);
        self.events.push(cause);
        if self.holders.is_empty() {
            self.events.push(Event::Free);
        }
    }

    fn dismiss(&mut self, index: usize, outcome: Outcome) -> Request {
        let (request, _) = self.queue.remove(index);
        self.wakes.push((request.owner.clone(), outcome));
        request
    }

    fn settle(&mut self) {
        if self.free_at.take_if(|at| *at <= self.now).is_some() {
            self.events.push(Event::Free);
        }
        while let Some(index) = self.holders.iter().position(|holder| holder.ends <= self.now) {
            self.end(index, Event::Expired);
        }
        while let Some((request, deadline)) = self.queue.first() {
            if *deadline <= self.now {
                self.dismiss(0, Outcome::TimedOut);
            } else if self.fits(request) {
                let request = self.dismiss(0, Outcome::Granted(0));
                self.grant(request);
            } else {
                break;
            }
        }
    }

    pub fn run_timer(&mut self) {
        let now = self.now;
        while let Some(index) = self.queue.iter().position(|(_, deadline)| *deadline <= now) {
            self.dismiss(index, Outcome::TimedOut);
        }
        for holder in self.holders.iter_mut().filter(|holder| holder.renewed_for.is_some()) {
            if holder.ends > now
                && (holder.ends - now) * 3 <= holder.watchdog_lease() * 2
                && Some(holder.ends) != holder.never_past
            {
                holder.last(holder.watchdog_lease(), now);
            }
        }
        self.settle();
    }

    pub fn acquire(&mut self, request: Request) -> &'static str {
        self.settle();
        let place = self.queue.iter().position(|(waiter, _)| waiter.owner == request.owner);
        if let Some(holder) = self.holders.iter_mut().find(|holder| holder.owner == request.owner) {
            match () {
                _ if holder.shared != request.shared => return "WRONGMODE",
                _ if !request.idempotent => return "HELD",
                _ if self.now < self.grace_ends => {}
                _ if holder.is_unproved => {
                    place.map(|index| self.dismiss(index, Outcome::Superseded));
                    self.grant(request);
                    return "token";
                }
                _ if request.autorenew && holder.never_past.is_none() => return "ERR",
                _ => {
                    holder.extend(request.lease, self.now);
                    holder.watch(request.autorenew.then_some(request.client), self.now);
                    return "token";
                }
            }
        }
        match (place, request.wait) {
            (Some(index), _) if self.queue[index].0.shared != request.shared => "WRONGMODE",
            _ if request.limit == Some(0) => "busy",
            _ if self.queue.is_empty() && self.fits(&request) => {
                self.grant(request);
                "token"
            }
            (_, None) if self.now < self.grace_ends => "GRACE",
            (_, None) => "busy",
            (None, Some(wait)) => {
                let mut index = self.queue.len();
                self.resenders.remove(&request.owner);
                if self.live(&request.owner).is_some() {
                    index =
                        self.queue.iter().filter(|it| self.resenders.contains(&it.0.owner)).count();
                    self.resenders.insert(request.owner.clone());
                }
                self.queue.insert(index, (request, self.now + wait));
                "waiting"
            }
            (Some(index), Some(wait)) => {
                self.dismiss(index, Outcome::Superseded);
                if index == 0 && self.fits(&request) {
                    self.grant(request);
                    self.settle();
                    return "token";
                }
                self.queue.insert(index, (request, self.now + wait));
                "waiting"
            }
        }
    }

    pub fn live(&self, owner: &str) -> Option<usize> {
        self.holders.iter().position(|holder| holder.owner == owner && holder.ends > self.now)
    }

    pub fn doubt(&self, index: usize) -> Option<String> {
        // The grace is shorter than the lag that is always assumed.
        (self.holders[index].ends < self.grace_ends).then(|| "GRACE".into())
    }

    pub fn check(&self, index: usize) -> String {
        (self.holders[index].ends - self.now).to_string()
    }

    pub fn renew(&mut self, index: usize, lease: u64, autorenew_for: Option<u64>) -> String {
        if autorenew_for.is_some() && self.holders[index].never_past.is_none() {
            return "ERR".into();
        }
        if let Some(refusal) = self.doubt(index) {
            return refusal;
        }
        let holder = &mut self.holders[index];
        holder.extend(lease, self.now);
        holder.watch(autorenew_for, self.now);
        self.check(index)
    }

    pub fn reenter(&mut self, index: usize, lease: Option<u64>, depth: Option<u32>) -> String {
        if let Some(refusal) = self.doubt(index) {
            return refusal;
        }
        let holder = &mut self.holders[index];
        let depth = depth.unwrap_or(holder.depth + 1);
        if !(holder.depth..=holder.depth + 1).contains(&depth) {
            return "WRONGDEPTH".into();
        }
        holder.depth = depth;
        holder.extend(lease.unwrap_or(holder.lease), self.now);
        depth.to_string()
    }

    pub fn release(&mut self, index: usize, depth: Option<u32>) -> String {
        let holder = &mut self.holders[index];
        let depth = depth.unwrap_or(holder.depth - 1);
        if !(holder.depth - 1..=holder.depth).contains(&depth) {
            return "WRONGDEPTH".into();
        }
        holder.depth = depth;
        if depth == 0 {
            self.end(index, Event::Released);
            self.settle();
        }
        depth.to_string()
    }

    pub fn cancel(&mut self, owner: &str) -> bool {
        let Some(index) = self.queue.iter().position(|(waiter, _)| waiter.owner == owner) else {
            return false;
        };
        self.dismiss(index, Outcome::Cancelled);
        self.settle();
        true
    }

    pub fn close(&mut self, client: u64) {
        self.queue.retain(|(waiter, _)| waiter.client != client);
        for holder in &mut self.holders {
            holder.renewed_for.take_if(|renewed_for| *renewed_for == client);
        }
    }

    pub fn delete(&mut self, evicted: bool) {
        if let Some(last_end) = self.holders.drain(..).map(|holder| holder.ends).max() {
            self.free_at = Some(if evicted { last_end } else { self.now });
        }
    }
}
