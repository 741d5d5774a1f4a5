//! What the rules decided, for the server to carry out.

use crate::format::{self, Buffer};
use crate::{Hold, Lock, LockId, Mode, Now, Token, Waiter};
use smallvec::SmallVec;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Acquired,
    Released,
    Expired,
    Free,
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Granted(Token),
    TimedOut,
    Cancelled,
    /// A later wait by the same owner has the place now.
    Superseded,
    WrongType,
    /// Another node of the cluster serves the key.
    Moved,
    Demoted,
}

/// What goes to the replicas and the AOF.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    /// A record in the stored format.
    Record(&'a [u8]),
    /// The command as it was sent, which costs the server far less.
    Verbatim,
}

/// Concerns one key, but for `wakes`. The usual command fills it without allocating.
#[derive(Default)]
pub struct Journal {
    /// The lock that the key held is gone.
    pub deleted: bool,
    /// The key is to hold this lock, after any deletion.
    pub created: Option<LockId>,
    /// A hold has changed, which `WATCH` and client-side caches must hear.
    pub modified: bool,
    /// Set beforehand if nobody would read the effects. Each is then [`Effect::Verbatim`].
    pub skip_records: bool,
    pub events: SmallVec<[Event; 16]>,
    pub wakes: Vec<(Box<Waiter>, Outcome)>,
    /// Parts of `records`; `None` stands for the command itself.
    effects: SmallVec<[Option<Range<usize>>; 2]>,
    records: Buffer,
}

impl Journal {
    pub fn effects(&self) -> impl Iterator<Item = Effect<'_>> {
        let effect = |part: &Option<Range<usize>>| match part {
            Some(part) => Effect::Record(&self.records[part.clone()]),
            None => Effect::Verbatim,
        };
        self.effects.iter().map(effect)
    }

    pub(crate) fn replicate_command(&mut self) {
        self.effects.push(None);
    }

    pub(crate) fn replicate_hold(&mut self, mode: Mode, owner: &[u8], hold: Hold, now: Now) {
        self.replicate(|out| format::write_holds(out, mode, [(owner, hold)], now));
    }

    pub(crate) fn replicate_lock(&mut self, lock: &Lock, now: Now) {
        for record in format::records_of(lock, now) {
            self.replicate(|out| out.extend_from_slice(&record));
        }
    }

    pub(crate) fn replicate_end(&mut self, owner: &[u8]) {
        self.replicate(|out| format::write_end(out, owner));
    }

    fn replicate(&mut self, write: impl FnOnce(&mut Buffer)) {
        if self.skip_records {
            return self.replicate_command();
        }
        let start = self.records.len();
        write(&mut self.records);
        self.effects.push(Some(start..self.records.len()));
    }
}
