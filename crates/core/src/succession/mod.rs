//! What a successor must know: the same server after a restart, a promoted replica, or a slot's
//! next owner.
//!
//! A server promises time only if whoever may succeed it will have the hold, or will wait it out.
//! docs/contributing/safety.md has the argument.

// What is written and sent.
mod testament;

// What a server knows. These decide nothing that concerns another of them.
pub(crate) mod grace;
pub(crate) mod heir;
pub(crate) mod journal;
pub(crate) mod members;
pub(crate) mod peers;
pub(crate) mod sentinels;
pub(crate) mod window;

// The rules, for each kind of successor.
mod cluster;
mod failover;
mod heartbeat;
mod restart;
mod saving;

pub use cluster::PeerView;
pub use grace::GraceCause;
pub use heartbeat::Pulse;
pub(crate) use heartbeat::Rhythm;
pub use journal::KeptHolds;
pub use members::Replica;
pub use peers::{NodeId, SlotRange, slot_of};
pub use restart::{Found, Reading};
pub use saving::DiskWork;
pub(crate) use testament::Data;
pub use testament::{
    Address, Heartbeat, History, Message, Notice, Question, Saved, StreamPosition, Testament, Wire,
};
