//! Replies that tell a client how long it holds, and wait until a successor would know as much.

use crate::name::Names;
use crate::{Millis, OwnedName, PromiseId, Time, Token};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

/// Who acknowledges a promise. Each counts up, and a promise waits for them in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// `dlock.confirm-replicas` replicas, by batches of the stream.
    Quorum,
    /// By versions of that file.
    StateFile,
    /// By batches of that file.
    Journal,
    /// Every member, by batches of the stream.
    Members,
}

pub type Counts = [u64; 4];

pub struct Promise {
    pub made_at: Time,
    /// When it is looked at, to see whether its time is up.
    pub due: Time,
    /// The count that it needs of each stage.
    pub needs: Counts,
    /// The untold holds that it would tell of.
    pub tokens: SmallVec<[Token; 1]>,
}

/// What can be promised with no further question. It is worked out whenever an answer changes.
#[derive(Clone, Copy)]
pub struct Gate {
    pub lease: Millis,
    pub until: Time,
    /// Until when anything at all may be promised.
    pub right_until: Time,
}

/// A new hold that nobody has been told of.
pub struct Untold {
    pub names: Names,
    pub owner: Arc<[u8]>,
    /// How many pending promises and unsent outcomes would tell of it.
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
    /// The latest grant that took the place of its owner's earlier hold, and so is never taken back.
    pub continued: Token,
    pub sequels: BTreeMap<PromiseId, Sequel>,
    /// The key whose TTL ran out last, on a server whose AOF may drop transactions.
    pub expired: Option<OwnedName>,
    pub latest: PromiseId,
    /// For each stage, how far it has got, and the promises that wait for it with their needs.
    pub reached: Counts,
    pub waiting: [BTreeSet<(u64, PromiseId)>; 4],
    /// Those that have passed every stage, for the server to send.
    pub kept: Vec<PromiseId>,
    /// The batch of the stream that is being written, and whether any promise needs it.
    pub open_batch: u64,
    pub needs_open_batch: bool,
    /// The batch with the latest long hold.
    pub long_batch: u64,
    /// Where each batch ends that a promise may still need.
    pub batches: VecDeque<(u64, u64)>,
    pub gate: Gate,
}

impl Default for Promises {
    fn default() -> Self {
        let (pending, untold, sequels, expired, reached, waiting, kept, batches) =
            Default::default();
        Self {
            pending,
            untold,
            sequels,
            expired,
            continued: 0,
            latest: PromiseId(0),
            reached,
            waiting,
            kept,
            open_batch: 1,
            needs_open_batch: false,
            long_batch: 0,
            batches,
            gate: Gate { lease: 0, until: Time::AT_ONCE, right_until: Time::NEVER },
        }
    }
}

impl Promises {
    /// The first stage that has yet to reach these counts.
    pub fn stage_of(&self, needs: &Counts) -> Option<usize> {
        (0..needs.len()).find(|&stage| self.reached[stage] < needs[stage])
    }
}
