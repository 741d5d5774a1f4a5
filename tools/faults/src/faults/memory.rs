//! Memory pressure.

use super::Injector;
use crate::deployment::Shard;
use crate::deployment::admin::{info_int, order};
use crate::limits::SHORT_LEASE;
use dlock_harness::{Conn, Server, wait_until};
use std::io;
use std::thread::sleep;

pub const VOLATILE: [&str; 4] = ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"];
pub const ALLKEYS: [&str; 3] = ["allkeys-lru", "allkeys-lfu", "allkeys-random"];

const FILLER_BYTES: usize = 16 * 1024;
/// Room for few fillers only, so that a lock is a likely victim.
const HEADROOM_BYTES: u64 = 256 * 1024;
const BATCH: usize = 40;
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
            let batch = numbers.by_ref().take(BATCH);
            let lines: Vec<_> =
                batch.map(|at| format!("SET {key}:{at} {filler} PX 1000")).collect();
            if runs_out_of_memory(primary, &lines).unwrap_or(false) {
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

/// Pipelined, since on a busy machine fillers that come one by one expire before memory is full.
fn runs_out_of_memory(server: &Server, lines: &[String]) -> io::Result<bool> {
    let mut conn = Conn::open(server.port())?;
    lines.iter().try_for_each(|line| conn.try_send_args(line.split_whitespace()))?;
    lines.iter().try_fold(false, |full, _| Ok(conn.try_recv()?.code() == Some("OOM") || full))
}
