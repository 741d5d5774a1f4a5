//! Memory pressure.

use super::Injector;
use crate::deployment::Shard;
use crate::deployment::admin::{ask, info_int, order};
use crate::limits::SHORT_LEASE;
use dlock_harness::wait_until;
use std::thread::sleep;

pub const VOLATILE: [&str; 4] = ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"];
pub const ALLKEYS: [&str; 3] = ["allkeys-lru", "allkeys-lfu", "allkeys-random"];

const FILLER_BYTES: usize = 16 * 1024;
/// Room for few fillers only, so that a lock is a likely victim.
const HEADROOM_BYTES: u64 = 256 * 1024;
const BATCH: usize = 10;
const EVICTIONS: u64 = 150;

impl Injector<'_> {
    pub(super) fn evict(&mut self, shard: &Shard, key: &str, policies: &[&str]) {
        let policy = self.pick(policies);
        let primary = self.server(shard.primary);
        let limit = info_int(primary, "used_memory") + HEADROOM_BYTES;
        let goal = info_int(primary, "evicted_keys") + EVICTIONS;
        let (filler, mut numbers) = ("x".repeat(FILLER_BYTES), 0..);
        order(primary, &format!("CONFIG SET maxmemory-policy {policy} maxmemory {limit}"));
        wait_until("keys to be evicted", || {
            let mut replies = numbers
                .by_ref()
                .take(BATCH)
                .filter_map(|number| ask(primary, &format!("SET {key}:{number} {filler} PX 1000")));
            if replies.any(|reply| reply.code() == Some("OOM")) {
                // Buffers have grown into the room, and nothing is left to evict.
                let limit = info_int(primary, "used_memory") + HEADROOM_BYTES;
                order(primary, &format!("CONFIG SET maxmemory {limit}"));
            }
            info_int(primary, "evicted_keys") >= goal
        });
        order(primary, "CONFIG SET maxmemory 0 maxmemory-policy noeviction");
        // Only this process remembers an evicted hold. A restart or a slot move has to wait.
        sleep(SHORT_LEASE);
    }
}
