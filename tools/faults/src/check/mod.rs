//! Judges a history. No fault excuses a breach of exclusion, of token order or of the counter.

mod exclusion;
mod hold;
mod service;
#[cfg(test)]
mod tests;
mod tokens;

use crate::history::{History, Moment, Op};
use hold::Hold;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// An exclusive hold and another, both within the time that their clients may assume.
    Overlap,
    /// Holders that weigh more than the semaphore's limit.
    OverLimit,
    /// A token is out of range, repeats, or is below that of an earlier grant.
    TokenOrder,
    /// The counter took a write and then lost it.
    LostWrite,
    /// The counter refused a client that could assume that it held the lock.
    HolderFenced,
    /// A server denied a hold before its time, and it was long or no fault may have lost it.
    EndedEarly,
    /// A primary granted nothing for longer than the fault allows, or more than once.
    Pause,
    /// A reply that the command must not give.
    BadReply,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub at: Moment,
    pub ops: Vec<Op>,
}

impl Violation {
    fn new<'a>(rule: Rule, ops: impl IntoIterator<Item = &'a Op>) -> Self {
        let mut ops: Vec<Op> = ops.into_iter().cloned().collect();
        ops.sort_by_key(|op| op.sent);
        Self { rule, at: ops.iter().map(|op| op.answered).max().unwrap_or_default(), ops }
    }

    fn among(rule: Rule, holds: &[&Hold]) -> Self {
        Self::new(rule, holds.iter().flat_map(|hold| hold.ops.iter().copied()))
    }
}

pub fn check(history: &History) -> Vec<Violation> {
    let mut locks = BTreeMap::<_, Vec<&Op>>::new();
    for op in &history.ops {
        locks.entry(&op.lock).or_default().push(op);
    }
    let mut found: Vec<_> = history.outages.iter().filter_map(service::long_pause).collect();
    for ops in locks.values() {
        let holds = Hold::all(ops);
        found.extend(exclusion::conflicts(&holds));
        found.extend(tokens::out_of_order(&holds));
        found.extend(tokens::lost_writes(ops));
        found.extend(holds.iter().filter_map(tokens::holder_fenced));
        found.extend(holds.iter().filter_map(|hold| service::ended_early(hold, &history.outages)));
        found.extend(ops.iter().filter_map(|op| service::bad_reply(op)));
    }
    found.sort_by_key(|violation| (violation.rule, violation.at));
    found
}
