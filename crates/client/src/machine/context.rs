//! What all sessions share, and what they put out.

use super::peer::Peer;
use fastrand::Rng;
use redis::cluster_routing::Slot;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Names a session, a link or a request. None is used twice.
pub(crate) type Id = u64;

/// What a command may leave on a server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    /// An acquire that takes no place in the queue.
    Try,
    /// An acquire that takes a place and replies at once.
    Enqueue,
    /// Any command that cannot make a hold.
    Other,
}

/// Comes back with a command's reply.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub session: Id,
    pub server: usize,
    pub(super) link: Id,
    pub(super) id: Id,
    pub(super) verb: Verb,
    /// A lease counts from here, which is no later than the real moment of sending.
    pub(super) sent: Instant,
}

/// A command to send once. The driver must report a reply or a failure for each.
pub(crate) struct Transmit {
    pub request: Request,
    pub slot: Slot,
    pub command: Vec<u8>,
    pub deadline: Instant,
}

pub(super) struct Context {
    pub now: Instant,
    /// The session that is being advanced.
    pub session: Id,
    /// When that session next has something to do.
    pub wake: Option<Instant>,
    pub peers: Vec<Peer>,
    /// How many peers must grant a lock.
    pub needed: usize,
    pub transmits: VecDeque<Transmit>,
    pub rng: Rng,
    pub channel: String,
    /// `HOST:PID:` and the half of the UUID that all owners share.
    owner_prefix: String,
    /// Mixed with an id, it is the other half. So an owner costs no system call.
    owner_mask: u64,
    last_id: Id,
}

impl Context {
    pub fn new(now: Instant, peers: Vec<Peer>, needed: usize, origin: &str, uuid: u128) -> Self {
        Self {
            now,
            session: 0,
            wake: None,
            peers,
            needed,
            transmits: VecDeque::new(),
            rng: Rng::with_seed(uuid as u64),
            channel: format!("dlock:{uuid:032x}"),
            owner_prefix: format!("{origin}:{:016x}", uuid >> 64),
            owner_mask: uuid as u64,
            last_id: 0,
        }
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn owner(&self, id: Id) -> String {
        let mut owner = String::with_capacity(self.owner_prefix.len() + 16);
        owner.push_str(&self.owner_prefix);
        let digit = |place: u32| ((id ^ self.owner_mask) >> (place * 4)) as u32 % 16;
        owner.extend((0..16).rev().filter_map(|place| char::from_digit(digit(place), 16)));
        owner
    }

    /// The inverse of [`Self::owner`].
    pub fn id_of(&self, owner: &str) -> Option<Id> {
        let digits = owner.strip_prefix(&self.owner_prefix)?;
        Some(u64::from_str_radix(digits, 16).ok()? ^ self.owner_mask)
    }

    /// The longest `timeout` of any peer.
    pub fn timeout(&self) -> Duration {
        self.peers.iter().map(|peer| peer.timeout).max().unwrap_or_default()
    }

    /// Whether it is `moment` yet. If not, the session is woken then.
    pub fn has_come(&mut self, moment: Instant) -> bool {
        if moment > self.now {
            self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
        }
        moment <= self.now
    }
}
