//! The faults. Each is undone, and every client has had its lock again, before the next.

mod clock;
mod kinds;
mod memory;
mod overlap;
mod partition;
mod replication;
mod resharding;

pub use kinds::Fault;

use crate::deployment::admin::order;
use crate::deployment::{Deployment, Shard};
use crate::history::{Moment, Outage};
use crate::network::Network;
use crate::probe::{Pause, Probe};
use crate::workload::{SLOW_MUTEX, Workload};
use dlock_harness::Server;
use fastrand::Rng;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

pub struct Injector<'a> {
    pub deployment: &'a mut dyn Deployment,
    pub workload: &'a Workload,
    pub latest: Option<Fault>,
    pub outages: Vec<Outage>,
    pub pauses: Vec<(Fault, Pause)>,
    network: Option<&'a Network>,
    rng: Rng,
    /// How far all wall clocks are ahead between faults.
    clock_shift_ms: i64,
}

impl<'a> Injector<'a> {
    pub fn new(
        deployment: &'a mut dyn Deployment,
        workload: &'a Workload,
        network: Option<&'a Network>,
        rng: Rng,
    ) -> Self {
        let (outages, pauses) = Default::default();
        Self {
            deployment,
            workload,
            latest: None,
            outages,
            pauses,
            network,
            rng,
            clock_shift_ms: 0,
        }
    }

    pub fn inject(&mut self, fault: Fault) {
        self.latest = Some(fault);
        let before = self.deployment.await_health();
        let key = match fault {
            // Brisk holds are over before anyone reaches the new primary, grace or no grace.
            Fault::ForcedFailover if !self.workload.style().long_leases => SLOW_MUTEX,
            _ => self.workload.draw_key(&mut self.rng),
        };
        let shard = self.shard_with(key, &before);
        let probe = fault.strikes_a_shard().then(|| {
            let style = self.workload.style();
            Probe::start(style.protocol, style.far_side(), &self.ports_of(&shard), key)
        });
        // Until it is over, so that a fault that gets stuck is not blamed on the lock as well.
        let (name, start) = (fault.to_string(), self.workload.now());
        self.outages.push(Outage { name, start, end: Moment::MAX, forgets_holds: true });
        self.strike(fault, &shard, key);
        let (end, after) = self.await_recovery();
        let forgets_holds = match fault {
            Fault::AllkeysEviction | Fault::RepeatedFailover => true,
            Fault::Restart => self.deployment.failover().is_some(),
            Fault::PlannedFailover | Fault::ClockAhead => false,
            // On a busy machine any fault can bring about a failover.
            _ => before != after,
        };
        let outage = self.outages.last_mut().expect("this fault's outage");
        (outage.end, outage.forgets_holds) = (end, forgets_holds);
        self.pauses.extend(probe.map(|probe| (fault, probe.finish())));
    }

    /// Returns when the servers were whole again, and their shards. It looks twice, since a
    /// Sentinel can start a failover just after a partition has healed.
    fn await_recovery(&self) -> (Moment, Vec<Shard>) {
        let mut shards = self.deployment.await_health();
        loop {
            let whole = self.workload.now();
            self.workload.await_grants();
            let latest = self.deployment.await_health();
            if latest == shards {
                return (whole, shards);
            }
            shards = latest;
        }
    }

    fn strike(&mut self, fault: Fault, shard: &Shard, key: &str) {
        match fault {
            Fault::FrozenClients => self.workload.freeze_clients(&mut self.rng),
            Fault::DroppedReplies => {
                self.workload.drop_replies(true);
                self.linger(800..1_500);
                self.workload.drop_replies(false);
            }
            Fault::FrozenServer => {
                self.server(shard.primary).freeze();
                self.linger(200..1_200);
                self.server(shard.primary).thaw();
            }
            Fault::ClientPause => {
                let (time, scope) = (self.rng.u64(200..1_200), self.pick(&["WRITE", "ALL"]));
                order(self.server(shard.primary), &format!("CLIENT PAUSE {time} {scope}"));
                sleep(Duration::from_millis(time));
            }
            Fault::Restart => self.restart(shard.primary),
            Fault::RestartAfterRewrite => {
                let preamble = self.pick(&["yes", "no"]);
                let primary = self.server(shard.primary);
                order(primary, &format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
                order(primary, "BGREWRITEAOF");
                self.linger(0..300);
                self.restart(shard.primary);
            }
            Fault::ClockBack => self.step_clock_back(shard),
            Fault::ClockAhead => self.step_clocks_ahead(shard),
            Fault::VolatileEviction => self.evict(shard, key, &memory::VOLATILE),
            Fault::AllkeysEviction => self.evict(shard, key, &memory::ALLKEYS),
            Fault::CutReplication => self.cut_replication(shard),
            Fault::CrashedPrimary => self.crash_primary(shard),
            Fault::KilledPrimary => self.kill_primary(shard),
            Fault::FrozenPrimary => self.freeze_primary(shard),
            Fault::LateWaker => self.wake_primary_late(shard),
            Fault::ForcedFailover => self.force_failover(shard),
            Fault::PlannedFailover => self.plan_failover(shard),
            Fault::RepeatedFailover => self.fail_over_twice(shard, key),
            Fault::OverlappingFaults => self.fail_over_in_turmoil(shard, key),
            Fault::BriefPartition => self.cut_briefly(&[shard.primary]),
            Fault::ReplicaPartition => self.cut_briefly(&shard.replicas[..1]),
            Fault::Partition => self.partition(shard, 0),
            Fault::PartitionWithReplica => self.partition(shard, 1),
            Fault::OneWayCut => self.cut_one_way(shard),
            Fault::ClassicResharding => self.reshard(Self::migrate_in_steps),
            Fault::AtomicResharding => self.reshard(Self::migrate_atomically),
        }
    }

    /// With its replicas in random order.
    fn shard_with(&mut self, key: &str, shards: &[Shard]) -> Shard {
        let owner = self.deployment.cluster().map(|cluster| cluster.owner_of(cluster.slot_of(key)));
        let shard = shards.iter().find(|shard| Some(shard.primary) == owner);
        let mut shard = shard.unwrap_or(&shards[0]).clone();
        self.rng.shuffle(&mut shard.replicas);
        shard
    }

    fn ports_of(&self, shard: &Shard) -> Vec<u16> {
        shard.replicas.iter().chain([&shard.primary]).map(|&at| self.server(at).port()).collect()
    }

    fn restart(&mut self, server: usize) {
        self.deployment.servers_mut()[server].restart();
        // Sentinel has servers rewrite their configuration, in the middle of a fault too.
        self.restore_replication();
    }

    fn server(&self, index: usize) -> &Server {
        &self.deployment.servers()[index]
    }

    /// Lets the clients run into the present state of things.
    fn linger(&mut self, millis: Range<u64>) {
        sleep(Duration::from_millis(self.rng.u64(millis)));
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
