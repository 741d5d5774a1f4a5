//! Replies that tell a client how long it holds, and wait for replicas to have the same.

use crate::name::Names;
use crate::{OwnedName, PromiseId, Time, Token};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub struct Promise {
    pub made_at: Time,
    /// The untold holds that it would tell of.
    pub tokens: SmallVec<[Token; 1]>,
}

/// A new hold that nobody has been told of.
pub struct Untold {
    pub names: Names,
    pub owner: Arc<[u8]>,
    /// How many pending promises would tell of it: the grant, and any resends and renewals.
    pub promises: usize,
}

/// A change to a hold that waits for the outcome of a promise.
pub struct Sequel {
    pub names: Names,
    pub owner: Arc<[u8]>,
    pub token: Token,
    pub then: Then,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    /// Once it is confirmed, and before the reply.
    Downgrade,
    /// Likewise, write the hold again, since the AOF may not load its first record.
    Rewrite,
    /// If it is not confirmed, take back the re-entry that led to this depth.
    Leave { depth: u32 },
}

impl Then {
    pub fn precedes_reply(self) -> bool {
        !matches!(self, Self::Leave { .. })
    }
}

pub struct Promises {
    pub pending: BTreeMap<PromiseId, Promise>,
    pub untold: BTreeMap<Token, Untold>,
    pub sequels: BTreeMap<PromiseId, Sequel>,
    /// The key whose TTL ran out last, on a server whose AOF may drop transactions.
    pub expired: Option<OwnedName>,
    pub latest: PromiseId,
    /// The last promise of each batch, and the offset that replicas must reach for it.
    pub batches: VecDeque<(PromiseId, u64)>,
    /// When the oldest is looked at.
    pub due: Time,
}

impl Default for Promises {
    fn default() -> Self {
        let (pending, untold, sequels, expired, batches) = Default::default();
        Self { pending, untold, sequels, expired, latest: PromiseId(0), batches, due: Time::NEVER }
    }
}
