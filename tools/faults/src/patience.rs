//! Waiting at the pace of stock settings. The harness polls too often for dozens of groups, and
//! gives up before a failover is over.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// After this a group counts as stuck.
pub const PATIENCE: Duration = Duration::from_secs(150);

const PERIOD: Duration = Duration::from_millis(300);

pub fn within<T>(limit: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match look() {
            None if start.elapsed() < limit => sleep(PERIOD),
            found => return found,
        }
    }
}

pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, look).unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
