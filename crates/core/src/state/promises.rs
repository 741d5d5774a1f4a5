//! Replies that tell a client how long it holds, and wait for replicas to have the same.

use crate::name::Names;
use crate::{PromiseId, Time, Token};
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

pub struct Promises {
    pub pending: BTreeMap<PromiseId, Promise>,
    pub untold: BTreeMap<Token, Untold>,
    pub latest: PromiseId,
    /// The last promise of each batch, and the offset that replicas must reach for it.
    pub batches: VecDeque<(PromiseId, u64)>,
    /// When the oldest is looked at.
    pub due: Time,
}

impl Default for Promises {
    fn default() -> Self {
        let (pending, untold, batches) = Default::default();
        Self { pending, untold, latest: PromiseId(0), batches, due: Time::NEVER }
    }
}
