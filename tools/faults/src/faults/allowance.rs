//! What the guarantees let a fault cost.

use super::Fault;
use crate::limits::{GRACE, NO_PAUSE, ORDINARY_LEASE, REPLICA_WAIT};
use crate::plan::Plan;
use std::time::Duration;

pub struct Allowance {
    /// For ordinary leases and for long ones.
    pub pauses: [Duration; 2],
    /// Whether ordinary holds may be forgotten. Long ones never may.
    pub forgets_holds: bool,
}

impl Allowance {
    pub fn of(fault: Fault, failed_over: bool, plan: &Plan) -> Self {
        // A primary that was away has to learn that it was not replaced.
        let doubt = if plan.topology.replicas() > 0 { REPLICA_WAIT } else { Duration::ZERO };
        let (wait, forgets_holds) = match fault {
            Fault::PlannedFailover => (Duration::ZERO, false),
            // On a busy machine any fault can bring about a failover.
            _ if failed_over => (GRACE, true),
            Fault::Crash | Fault::CrashAndClockStep if plan.synced => (doubt, false),
            // The server rounds the leases that are in use up by a quarter.
            Fault::Crash | Fault::CrashAndClockStep | Fault::DeadPrimary | Fault::LostWrites => {
                (doubt.max(ORDINARY_LEASE.min(plan.lease * 5 / 4)), true)
            }
            Fault::CleanRestart | Fault::BriefFreeze | Fault::FrozenPrimary => (doubt, false),
            Fault::BriefPartition | Fault::Partition | Fault::OneWayCut => (doubt, false),
            _ => (Duration::ZERO, false),
        };
        let long = match fault {
            Fault::Backup | Fault::SlotMove => wait,
            _ => wait.max(doubt),
        };
        Self { pauses: [wait + NO_PAUSE, long + NO_PAUSE], forgets_holds }
    }
}
