//! Moves the slot of a lock that is in use.

use super::Injector;
use crate::patience::wait_until;
use dlock_harness::Cluster;

impl Injector<'_> {
    /// Clients get to see each of the half-way states.
    pub(super) fn move_slot(&mut self, key: &str, from: usize, to: usize) {
        let slot = self.cluster().slot_of(key);
        // As redis-cli does, since a failover may have just happened.
        wait_until("the nodes to agree", || self.cluster().owner_of(slot) == from);
        if self.cluster().migrates_atomically() && self.rng.bool() {
            return self.cluster().migrate_atomically(slot, to);
        }
        self.cluster().open_slot(slot, from, to);
        self.linger(0..1_000);
        self.cluster().move_keys(slot, from, to);
        self.linger(0..1_000);
        self.cluster().close_slot(slot, from, to);
    }

    fn cluster(&self) -> &Cluster {
        self.deployment.cluster().expect("a cluster")
    }
}
