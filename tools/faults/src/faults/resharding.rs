//! Moves the slots of locks that are in use.

use super::Injector;
use dlock_harness::Cluster;

const SLOTS_PER_FAULT: usize = 3;

impl Injector<'_> {
    pub(super) fn reshard(&mut self, migrate: fn(&mut Self, i64, usize)) {
        for lock in self.rng.choose_multiple(self.workload.style().locks(), SLOTS_PER_FAULT) {
            let primaries = self.deployment.await_health().into_iter().map(|shard| shard.primary);
            let slot = self.cluster().slot_of(lock.key);
            let owner = self.cluster().owner_of(slot);
            let target = self.pick(&primaries.filter(|&node| node != owner).collect::<Vec<_>>());
            migrate(self, slot, target);
        }
        self.discard_snapshots();
    }

    /// Clients get to see each of the half-way states.
    pub(super) fn migrate_in_steps(&mut self, slot: i64, to: usize) {
        let from = self.cluster().owner_of(slot);
        self.cluster().open_slot(slot, from, to);
        self.linger(0..150);
        self.cluster().move_keys(slot, from, to);
        self.linger(0..150);
        self.cluster().close_slot(slot, from, to);
    }

    pub(super) fn migrate_atomically(&mut self, slot: i64, to: usize) {
        self.cluster().migrate_atomically(slot, to);
    }

    /// Brings the slots of some locks to this primary.
    pub(super) fn gather_locks(&mut self, to: usize) {
        for lock in self.rng.choose_multiple(self.workload.style().locks(), SLOTS_PER_FAULT) {
            let slot = self.cluster().slot_of(lock.key);
            if self.cluster().owner_of(slot) != to {
                self.migrate_in_steps(slot, to);
            }
        }
        self.discard_snapshots();
    }

    /// A full sync leaves one behind. A node that restarts with keys of a slot that has moved marks
    /// it as importing, and then misses the next failover of that slot until an operator steps in.
    fn discard_snapshots(&self) {
        for server in self.deployment.servers() {
            let _ = std::fs::remove_file(server.dir().join("dump.rdb"));
        }
    }

    fn cluster(&self) -> &Cluster {
        self.deployment.cluster().expect("a cluster")
    }
}
