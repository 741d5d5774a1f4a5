//! Works out from an owner's operations for how long it could assume that it held the lock.

use crate::history::{Call, Mode, Moment, Op, Outcome, Request};
use crate::limits::ORDINARY_LEASE;
use std::collections::BTreeMap;
use std::time::Duration;

pub struct Hold<'a> {
    /// The owner's operations, less those that were refused without effect.
    pub ops: Vec<&'a Op>,
    pub mode: Mode,
    pub weight: usize,
    pub token: u64,
    /// The grant cannot have been made before this.
    pub asked: Moment,
    /// When the client learnt of the grant.
    pub start: Moment,
    /// The latest end that a reply promised. A later `NOTHELD` does not take it back, since the
    /// client need not have asked.
    pub promised: Moment,
    /// The same among the promises of a long lease, which no fault may undo.
    pub promised_as_long: Moment,
    /// `promised`, or when the final release was first sent if that is sooner.
    pub end: Moment,
    /// `end`, or later if its minimum time keeps its room taken.
    pub frees_at: Moment,
    /// When `DOWNGRADE` was first sent.
    pub downgraded_at: Option<Moment>,
}

impl<'a> Hold<'a> {
    /// The holds among one lock's operations.
    pub fn all(ops: &[&'a Op]) -> Vec<Self> {
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        // A downgrade that the replicas did not confirm has happened all the same.
        let counts =
            |op: &&&Op| op.call == Call::Downgrade || !matches!(op.outcome, Outcome::Retry(_));
        for op in ops.iter().filter(counts) {
            owners.entry(op.owner).or_default().push(*op);
        }
        owners.into_values().filter_map(Self::of_owner).collect()
    }

    fn of_owner(ops: Vec<&'a Op>) -> Option<Self> {
        let (request, token, start) = ops.iter().find_map(|op| match (op.call, &op.outcome) {
            (Call::Acquire(request), Outcome::Granted(token)) => {
                Some((request, *token, op.answered))
            }
            _ => None,
        })?;
        let asked = ops[0].sent;
        let cap = request.autorenew.map_or(Moment::MAX, |cap| asked + cap);
        let promises = ops.iter().filter_map(|op| {
            let end = match (op.call, &op.outcome) {
                (Call::Acquire(_), Outcome::Granted(_)) => cap.min(op.sent + request.lease),
                (Call::Reenter { lease }, Outcome::Number(_)) => cap.min(op.sent + lease),
                (Call::Renew { .. } | Call::Check | Call::Downgrade, Outcome::Number(left)) => {
                    op.sent + Duration::from_millis(*left)
                }
                _ => return None,
            };
            Some((end, end > op.sent + ORDINARY_LEASE))
        });
        let (promised, _) = promises.clone().max()?;
        let (promised_as_long, _) = promises.filter(|&(_, long)| long).max().unwrap_or_default();
        let release = ops.iter().find(|op| op.call == Call::Release { depth: 0 });
        let end = release.map_or(promised, |release| promised.min(release.sent));
        let frees_at = request.minimum.map_or(end, |minimum| end.max(asked + minimum));
        let downgraded_at = ops.iter().find(|op| op.call == Call::Downgrade).map(|op| op.sent);
        let Request { mode, weight, .. } = request;
        Some(Self {
            ops,
            mode,
            weight,
            token,
            asked,
            start,
            promised,
            promised_as_long,
            end,
            frees_at,
            downgraded_at,
        })
    }

    pub fn is_exclusive_at(&self, moment: Moment) -> bool {
        self.mode == Mode::Exclusive && self.downgraded_at.is_none_or(|at| moment < at)
    }

    /// False for a grant that arrived too late to be of use.
    pub fn was_usable(&self) -> bool {
        self.start < self.end
    }
}
