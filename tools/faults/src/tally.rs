//! How much happened in a run. A history in which little did proves nothing.

use crate::history::{Call, History, Mode, Op, Outcome, Place, Waiting};
use crate::limits::ORDINARY_LEASE;
use std::collections::BTreeMap;
use std::fmt;

/// What a sound run must have seen at least once.
const ESSENTIAL: [&str; 21] = [
    "grants of long leases",
    "grants, exclusive",
    "grants, shared",
    "grants, semaphore",
    "grants by try",
    "grants by WAIT",
    "grants by QUEUE",
    "grants with AUTORENEW",
    "grants to a shipped client",
    "grants of several locks",
    "grants with WEIGHT",
    "grants with MINHOLD",
    "grants with KEEP",
    "grants with HOLDING",
    "downgrades",
    "re-entries",
    "renewals",
    "checks",
    "releases",
    "counter writes",
    "commands without an answer",
];

const LEAST_OPERATIONS_PER_FAULT: usize = 100;

#[derive(Default)]
pub struct Tally {
    pub faults: usize,
    /// Faults after which the shard had another primary.
    pub failovers: usize,
    pub partitions: usize,
    /// Lock commands that got a verdict. Redirections, lost replies, the counter and the Rust
    /// client are left out.
    pub operations: usize,
    pub violations: usize,
    pub details: BTreeMap<&'static str, usize>,
}

impl Tally {
    pub(crate) fn of(history: &History, violations: usize) -> Self {
        let mut details = BTreeMap::new();
        for label in history.ops.iter().flat_map(labels_of) {
            *details.entry(label).or_default() += 1;
        }
        let commands = history.ops.iter().filter(|op| matches!(op.place, Place::Server(_)));
        Self {
            faults: history.outages.len(),
            failovers: history.outages.iter().filter(|it| it.failed_over).count(),
            partitions: history.outages.iter().filter(|it| it.fault.is_partition()).count(),
            operations: commands.filter(|op| op.outcome.is_verdict()).count(),
            violations,
            details,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.faults += other.faults;
        self.failovers += other.failovers;
        self.partitions += other.partitions;
        self.operations += other.operations;
        self.violations += other.violations;
        for (label, count) in &other.details {
            *self.details.entry(label).or_default() += count;
        }
    }

    /// What is missing for the run to count.
    pub fn gaps(&self) -> Vec<&'static str> {
        let mut gaps: Vec<_> =
            ESSENTIAL.into_iter().filter(|label| !self.details.contains_key(*label)).collect();
        if self.faults == 0 {
            gaps.push("faults");
        }
        if self.operations < self.faults * LEAST_OPERATIONS_PER_FAULT {
            gaps.push("operations");
        }
        gaps
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, failovers, partitions, operations, violations, .. } = self;
        write!(out, "{faults} faults ({failovers} failovers, {partitions} partitions), ")?;
        write!(out, "{operations} operations, {violations} violations")
    }
}

fn labels_of(op: &Op) -> Vec<&'static str> {
    vec![match (op.call, &op.outcome) {
        (_, Outcome::Granted(_)) if op.place == Place::Library => "grants to a shipped client",
        _ if op.place == Place::Library => return Vec::new(),
        (Call::Acquire(request), Outcome::Granted(_)) => {
            let mode = match request.mode {
                Mode::Exclusive => "grants, exclusive",
                Mode::Shared => "grants, shared",
                Mode::Semaphore(_) => "grants, semaphore",
            };
            let waiting = match request.waiting {
                Waiting::Try => "grants by try",
                Waiting::Wait(_) => "grants by WAIT",
                Waiting::Queue(_) => "grants by QUEUE",
            };
            let others = [
                (request.autorenew.is_some(), "grants with AUTORENEW"),
                (request.lease > ORDINARY_LEASE, "grants of long leases"),
                (request.spans_locks, "grants of several locks"),
                (request.weight > 1, "grants with WEIGHT"),
                (request.minimum.is_some(), "grants with MINHOLD"),
                (request.keep.is_some(), "grants with KEEP"),
                (request.holding.is_some(), "grants with HOLDING"),
            ];
            let others = others.into_iter().filter_map(|(applies, label)| applies.then_some(label));
            return [mode, waiting].into_iter().chain(others).collect();
        }
        (Call::Reenter { .. }, Outcome::Number(_)) => "re-entries",
        (Call::Renew { .. }, Outcome::Number(_)) => "renewals",
        (Call::Check, Outcome::Number(_)) => "checks",
        (Call::Downgrade, Outcome::Number(_)) => "downgrades",
        (_, Outcome::Deadlock) => "deadlocks",
        (Call::Release { .. }, Outcome::Number(_)) => "releases",
        (Call::Write(_), Outcome::Number(_)) => "counter writes",
        (Call::Write(_), Outcome::Fenced) => "counter writes stopped by their token",
        (_, Outcome::NotHeld) => "holds found gone",
        (_, Outcome::NoAnswer) => "commands without an answer",
        (_, Outcome::Retry("GRACE")) => "refusals during a grace",
        (_, Outcome::Retry("NOREPLICAS")) => "refusals for want of replicas",
        (_, Outcome::Retry("MOVED" | "ASK")) => "redirections",
        _ => return Vec::new(),
    }]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_counts_only_with_faults_enough_operations_and_every_kind_of_call() {
        let details = ESSENTIAL.iter().map(|label| (*label, 1)).collect();
        let mut tally = Tally { faults: 2, operations: 200, details, ..Tally::default() };
        assert_eq!(tally.gaps(), [""; 0]);
        tally.operations -= 1;
        tally.details.remove("grants by QUEUE");
        assert_eq!(tally.gaps(), ["grants by QUEUE", "operations"]);
        assert!(Tally::of(&History::default(), 0).gaps().contains(&"faults"));
    }
}
