//! The times that keep a run inside the conditions of the guarantee.

use std::time::Duration;

/// Without confirmed holds, no client asks for more.
pub const SHORT_LEASE: Duration = Duration::from_millis(1_500);

/// Only with confirmed holds. It outlasts the detection of a failure and the grace together.
pub const LONG_LEASE: Duration = Duration::from_millis(8_000);

/// The failover grace. What it has beyond a short lease is for an old primary that still writes.
pub const GRACE: Duration = Duration::from_millis(4_000);

/// Sentinel's `down-after-milliseconds` and the `cluster-node-timeout`. It outlasts a short lease,
/// so that a frozen primary cannot wake up and end a hold that its successor has renewed.
pub const FAILURE_DETECTION: Duration = Duration::from_millis(2_000);

/// Less than the clients wait for a reply, so that they see it run out.
pub const CONFIRM_TIMEOUT: Duration = Duration::from_millis(800);

/// Time without any fault after which a waiter counts as stranded. The longest grace and the
/// longest queue of the workload together take less.
pub const STRANDED_AFTER: Duration = Duration::from_secs(15);

const _: () = {
    assert!(GRACE.as_millis() > SHORT_LEASE.as_millis() + FAILURE_DETECTION.as_millis());
    assert!(FAILURE_DETECTION.as_millis() > SHORT_LEASE.as_millis());
    assert!(LONG_LEASE.as_millis() > GRACE.as_millis() + FAILURE_DETECTION.as_millis());
};
