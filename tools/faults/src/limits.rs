//! The times that keep a run inside the conditions of the guarantee.

use std::time::Duration;

/// No client asks for more.
pub const LONGEST_LEASE: Duration = Duration::from_millis(1_500);

/// How long an old primary may go on after a promotion before the suite demotes it.
pub const SPLIT_BRAIN: Duration = Duration::from_millis(700);

/// The failover and restart grace. What it has beyond the two above is for a stalled machine.
pub const GRACE: Duration = Duration::from_millis(4_000);

/// Sentinel's `down-after-milliseconds` and the `cluster-node-timeout`. It outlasts every lease,
/// so that a frozen primary cannot wake up and end a hold that its successor has renewed.
pub const FAILURE_DETECTION: Duration = Duration::from_millis(2_000);

/// Time without any fault after which a waiter counts as stranded. The grace and the longest
/// queue of the workload together take less.
pub const STRANDED_AFTER: Duration = Duration::from_secs(15);

const _: () = {
    assert!(GRACE.as_millis() > LONGEST_LEASE.as_millis() + SPLIT_BRAIN.as_millis());
    assert!(FAILURE_DETECTION.as_millis() > LONGEST_LEASE.as_millis());
};
