//! The times that the guarantees name, for the default settings.

use std::time::Duration;

/// Any longer lease is long.
pub const ORDINARY_LEASE: Duration = Duration::from_secs(30);

pub const GRACE: Duration = Duration::from_secs(45);

/// For this long a primary may wait for a replica that has fallen silent.
pub const REPLICA_WAIT: Duration = Duration::from_secs(10);

/// Less counts as no pause. The other limits get it on top, for the probe and a busy machine.
pub const NO_PAUSE: Duration = Duration::from_secs(1);
