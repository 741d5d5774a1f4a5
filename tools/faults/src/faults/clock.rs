//! Steps of the wall clock.
//!
//! Tokens rise across servers only if the new server's clock has passed the last token, so a lock
//! never moves to a clock that is behind. And across a restart the wall clock times the leases, so
//! the next fault waits until those from before the step have ended or been stored anew.

use super::Injector;
use crate::deployment::Shard;
use crate::limits::SHORT_LEASE;
use std::thread::sleep;

const HOUR_MS: i64 = 3_600_000;

impl Injector<'_> {
    pub(super) fn step_clock_back(&mut self, shard: &Shard) {
        self.server(shard.primary).shift_clock(self.clock_shift_ms - HOUR_MS);
        self.linger(500..1_500);
        self.server(shard.primary).shift_clock(self.clock_shift_ms);
        sleep(SHORT_LEASE);
    }

    pub(super) fn step_clocks_ahead(&mut self, shard: &Shard) {
        self.clock_shift_ms += HOUR_MS;
        for &replica in &shard.replicas {
            self.server(replica).shift_clock(self.clock_shift_ms);
        }
        if self.deployment.cluster().is_some() {
            self.server(shard.primary).shift_clock(self.clock_shift_ms);
            self.await_links_after_step();
            self.gather_locks(shard.primary);
        } else if self.deployment.failover().is_some() {
            self.await_links_after_step();
            self.plan_failover(shard);
        }
        for server in self.deployment.servers() {
            server.shift_clock(self.clock_shift_ms);
        }
        sleep(SHORT_LEASE);
    }

    /// To Redis the step can look like an hour of silence. It drops such links once a second.
    fn await_links_after_step(&mut self) {
        self.linger(1_100..1_200);
        self.deployment.await_health();
    }
}
