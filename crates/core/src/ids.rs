//! The numbers that stand for things.

/// A connection, as the server numbers them, or a session.
pub type ClientId = u64;

/// A fencing token.
pub type Token = u64;

/// What a key stores in place of a pointer. It is reused once its lock is removed, so whatever
/// keeps one is told of the removal, or checks it against the key before use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LockId(pub usize);

/// Rises in order of arrival, and is never reused. Every queue is sorted by it, so two waiters
/// stand in the same order wherever they meet, and cannot wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaiterId(pub(crate) u64);

/// A hold, by its token and a keyed hash of its lock's name. One token can be under two names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HoldId(pub Token, pub u64);

/// A reply that waits for replicas. It rises, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PromiseId(pub(crate) u64);

pub(crate) type QueueId = u64;

/// A waiter's position, with the database of its queue.
pub(crate) type Place = (u32, QueueId, WaiterId);

/// The places in a range whose waiters were absent at a certain moment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Places {
    pub first: Place,
    pub last: Place,
    /// The number of the latest request at that moment.
    pub as_of: u64,
}
