//! The faults. They come one at a time, and each is undone before the next.

mod clock;
mod memory;
mod replication;
mod resharding;

use crate::deployment::admin::order;
use crate::deployment::{Deployment, Shard, Topology};
use crate::history::Outage;
use crate::workload::{LOCKS, SLOW_MUTEX, Workload};
use clap::ValueEnum;
use dlock_harness::{Cluster, Server};
use fastrand::Rng;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    /// Holders stop for longer than their lease, then write
    FrozenClients,
    /// One reply in three is lost with its connection, and the command resent
    DroppedReplies,
    /// SIGSTOP for a primary, too short for a failover
    FrozenServer,
    /// CLIENT PAUSE WRITE or ALL
    ClientPause,
    /// kill -9 for a primary, which starts again at once
    Restart,
    /// The same, during or just after an AOF rewrite
    RestartAfterRewrite,
    /// A primary's wall clock steps back an hour, and later forward again
    ClockBack,
    /// One wall clock steps ahead an hour, its server takes locks over, and the others follow
    ClockAhead,
    /// Eviction under a volatile-* policy
    VolatileEviction,
    /// Eviction under an allkeys-* policy
    AllkeysEviction,
    /// A primary loses its replicas for a while
    CutReplication,
    /// A replica's link is cut, then kill -9 for its primary, and automatic failover
    KilledPrimary,
    /// SIGSTOP for a primary until it has been replaced
    FrozenPrimary,
    /// A replica's link is cut, then it is promoted while its primary runs
    ForcedFailover,
    /// FAILOVER or CLUSTER FAILOVER
    PlannedFailover,
    /// Slots move with MIGRATE
    ClassicResharding,
    /// Slots move atomically, on servers that can
    AtomicResharding,
}

impl Fault {
    pub(crate) fn applies_to(self, topology: Topology, deployment: &dyn Deployment) -> bool {
        match self {
            Self::RestartAfterRewrite => topology == Topology::Standalone,
            Self::CutReplication
            | Self::KilledPrimary
            | Self::FrozenPrimary
            | Self::ForcedFailover
            | Self::PlannedFailover => deployment.failover().is_some(),
            Self::ClassicResharding => deployment.cluster().is_some(),
            Self::AtomicResharding => {
                deployment.cluster().is_some_and(Cluster::migrates_atomically)
            }
            _ => true,
        }
    }
}

pub struct Injector<'a> {
    pub deployment: &'a mut dyn Deployment,
    pub workload: &'a Workload,
    pub latest: Option<Fault>,
    rng: Rng,
    /// How far all wall clocks are ahead between faults.
    clock_shift_ms: i64,
}

impl<'a> Injector<'a> {
    pub fn new(deployment: &'a mut dyn Deployment, workload: &'a Workload, rng: Rng) -> Self {
        Self { deployment, workload, latest: None, rng, clock_shift_ms: 0 }
    }

    /// Returns when the servers are whole again.
    pub fn inject(&mut self, fault: Fault) -> Outage {
        self.latest = Some(fault);
        let before = self.deployment.await_health();
        let key = match fault {
            // Brisk holds are over before anyone reaches the new primary, grace or no grace.
            Fault::ForcedFailover => SLOW_MUTEX,
            _ => LOCKS[self.rng.usize(..LOCKS.len())].key,
        };
        let shard = self.shard_with(key, &before);
        let start = self.workload.now();
        self.strike(fault, &shard, key);
        let after = self.deployment.await_health();
        let forgets_holds = match fault {
            Fault::AllkeysEviction => true,
            Fault::Restart => self.deployment.failover().is_some(),
            Fault::PlannedFailover | Fault::ClockAhead => false,
            // On a busy machine any fault can bring about a failover.
            _ => before != after,
        };
        Outage { name: format!("{fault:?}"), start, end: self.workload.now(), forgets_holds }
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
            Fault::KilledPrimary => self.kill_primary(shard),
            Fault::FrozenPrimary => self.freeze_primary(shard),
            Fault::ForcedFailover => self.force_failover(shard),
            Fault::PlannedFailover => self.plan_failover(shard),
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
