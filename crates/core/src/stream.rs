//! What the server can see of replication.

use crate::{Millis, OwnedName};

/// A replication id. Each promotion starts a new one.
pub type History = [u8; 40];

/// A replica's host and port, as its primary sees them.
pub type Address = Box<[u8]>;

/// So many bytes into a replication stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamPosition {
    pub history: History,
    pub offset: u64,
}

/// A replica that is online.
#[derive(Clone, Debug)]
pub struct Replica {
    pub address: Address,
    /// How much of the stream it has acknowledged.
    pub offset: u64,
}

/// A partial resync that the server has just accepted.
#[derive(Clone, Copy, Debug)]
pub struct Resync {
    /// All that the replica had.
    pub from: StreamPosition,
    /// It was the primary, and this request is what promoted us.
    pub hands_over: bool,
}

/// What a primary tells its replicas, in case one of them has to take over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Briefing {
    pub history: History,
    pub wall_micros: u64,
    pub confirm_replicas: u64,
    pub grace_left: Millis,
    /// The longest lease that it has confirmed of late, if that is longer than its failover grace.
    pub longest_lease: Millis,
    pub replicas: Vec<Address>,
    /// Each with the time for which it is still withheld.
    pub evicted: Vec<(OwnedName, Millis)>,
}
