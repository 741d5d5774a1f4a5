//! Faults that come on top of each other. Still, only one server at a time loses its data.

use super::{Fault, Injector};
use crate::deployment::Shard;
use crate::deployment::admin::ask_port;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

const FAILOVERS: [Fault; 6] = [
    Fault::CrashedPrimary,
    Fault::KilledPrimary,
    Fault::FrozenPrimary,
    Fault::ForcedFailover,
    Fault::Partition,
    Fault::OneWayCut,
];

impl Injector<'_> {
    /// A failover while replies are lost and the shard's servers stall.
    pub(super) fn fail_over_in_turmoil(&mut self, shard: &Shard, key: &str) {
        let fault = self.any_failover();
        let (ports, mut rng) = (self.ports_of(shard), self.rng.fork());
        let (_running, ended) = channel::<()>();
        // Not joined, as it may be waiting for a frozen server when the failover gives up.
        thread::spawn(move || {
            let rest = Duration::from_millis(300);
            while ended.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
                let port = ports[rng.usize(..ports.len())];
                ask_port(port, &format!("DEBUG SLEEP 0.{}", rng.u8(1..8)));
            }
        });
        self.workload.drop_replies(true);
        self.strike(fault, shard, key);
        self.linger(500..1_500);
        self.workload.drop_replies(false);
    }

    /// The second does not wait for the grace of the first to end.
    pub(super) fn fail_over_twice(&mut self, shard: &Shard, key: &str) {
        self.force_failover(shard);
        let shards = self.deployment.await_health();
        let shard = self.shard_with(key, &shards);
        let second = self.pick(&[Fault::PlannedFailover, Fault::CrashedPrimary]);
        self.strike(second, &shard, key);
    }

    fn any_failover(&mut self) -> Fault {
        let mut faults = FAILOVERS.to_vec();
        faults.retain(|fault| self.network.is_some() || !fault.is_partition());
        self.pick(&faults)
    }
}
