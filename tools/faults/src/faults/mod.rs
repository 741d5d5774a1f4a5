//! The faults. Each is undone, and the group is whole and grants again, before the next.

mod allowance;
mod kinds;
mod partition;
mod process;
mod resharding;

pub use kinds::Fault;

use crate::deployment::admin::{Role, info_int, role};
use crate::deployment::{Deployment, Failover, NeedsOperator, Shard};
use crate::history::{Moment, Outage};
use crate::network::Network;
use crate::patience::{wait_until, within};
use crate::plan::Plan;
use crate::workload::Workload;
use allowance::Allowance;
use dlock_harness::Server;
use fastrand::Rng;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

/// Sentinel promotes after 31 s. After a split vote it takes six minutes, and the fault ends first.
const PROMOTION_PATIENCE: Duration = Duration::from_secs(70);

pub struct Injector<'a> {
    plan: &'a Plan,
    deployment: &'a mut dyn Deployment,
    pub workload: &'a Workload,
    pub outages: Vec<Outage>,
    network: Option<&'a Network>,
    rng: Rng,
    /// The server that this fault has stopped or cut off, and when it was back.
    back: Option<(u16, Moment)>,
}

impl<'a> Injector<'a> {
    pub fn new(
        plan: &'a Plan,
        deployment: &'a mut dyn Deployment,
        workload: &'a Workload,
        network: Option<&'a Network>,
        rng: Rng,
    ) -> Self {
        Self { plan, deployment, workload, outages: Vec::new(), network, rng, back: None }
    }

    /// Takes the shards as they are, and returns them as they are afterwards.
    pub fn inject(&mut self, fault: Fault, before: &[Shard]) -> Result<Vec<Shard>, NeedsOperator> {
        let key = self.workload.draw_key(&mut self.rng);
        let shard = self.shard_with(key, before);
        let others: Vec<_> = before.iter().filter(|it| it.primary != shard.primary).collect();
        let target = self.rng.choice(others).map(|other| other.primary);
        let target = target.filter(|_| matches!(fault, Fault::SlotMove | Fault::SlotMoveInGrace));
        let watched = [shard.primary].into_iter().chain(shard.replicas.clone()).chain(target);
        let ports: Vec<_> = watched.map(|server| self.server(server).port()).collect();
        let probe = self.workload.start_probe(key, &ports);
        self.workload.keep_holding(self.rng.bool());
        self.linger(500..2_000);

        self.back = None;
        self.outages.push(Outage::begun(fault, self.workload.now()));
        self.strike(fault, &shard, key, target);
        self.workload.keep_holding(false);
        let after = self.await_recovery()?;

        let leads = |server| after.iter().any(|shard| shard.primary == server);
        let failed_over = !leads(shard.primary);
        let Allowance { pauses, forgets_holds } = Allowance::of(fault, failed_over, self.plan);
        let owner = self.shard_with(key, &after).primary;
        let owner = self.server(owner).port();
        let back = self.back.filter(|&(port, _)| port == owner).map(|(_, back)| back);
        let outage = self.outages.last_mut().expect("this fault's outage");
        outage.pauses = Some(probe.finish(owner, back.unwrap_or_default(), pauses));
        (outage.failed_over, outage.forgets_holds) = (failed_over, forgets_holds);
        outage.end = self.workload.now();
        Ok(after)
    }

    /// It looks twice, since a Sentinel can start a failover just after a partition has healed.
    pub fn await_recovery(&self) -> Result<Vec<Shard>, NeedsOperator> {
        let mut shards = self.deployment.await_health()?;
        loop {
            self.workload.await_grants();
            let latest = self.deployment.await_health()?;
            if latest == shards {
                break;
            }
            shards = latest;
        }
        for shard in shards.iter().filter(|_| self.plan.control.is_none()) {
            wait_until("every replica to be a member", || {
                // An older release has no members.
                let members = info_int(self.server(shard.primary), "dlock_members");
                members.is_none_or(|members| members == shard.replicas.len() as u64)
            });
        }
        Ok(shards)
    }

    /// `target` is the primary to which a slot would move.
    fn strike(&mut self, fault: Fault, shard: &Shard, key: &str, target: Option<usize>) {
        let (primary, mut rng) = (shard.primary, self.rng.fork());
        let replica = || shard.replicas[0];
        let replaced = |this: &mut Self| this.await_replacement(shard);
        let for_ms = |millis: Range<u64>| |this: &mut Self| this.linger(millis);
        match fault {
            Fault::CleanRestart => self.stop(primary, for_ms(0..3_000)),
            Fault::Crash => self.kill(primary, for_ms(0..3_000)),
            Fault::CrashAndClockStep => self.kill(primary, |this| this.step_clock(primary)),
            Fault::ClockStep => {
                self.step_clock(
                    rng.choice(&shard.replicas).filter(|_| rng.bool()).map_or(primary, |it| *it),
                );
                self.linger(2_000..4_000);
            }
            Fault::BriefFreeze => self.freeze(primary, for_ms(500..12_000)),
            Fault::BriefPartition => self.cut_off(&[primary], true, for_ms(500..12_000)),
            Fault::DeadReplica => self.kill(replica(), for_ms(0..15_000)),
            Fault::FrozenReplica => self.freeze(replica(), for_ms(500..15_000)),
            Fault::LaggingReplica => self.stutter(replica()),
            Fault::CutReplica => self.cut_off(&[replica()], false, for_ms(500..12_000)),
            Fault::JoiningReplica => self.kill(replica(), |this| this.wipe(replica())),
            Fault::Backup => self.back_up(primary),
            Fault::SlotMove => self.move_slot(key, primary, target.expect("another shard")),
            Fault::PlannedFailover => self.failover().hand_over(shard, &mut rng),
            Fault::ForcedFailover => self.failover().force(shard, &mut rng),
            Fault::SlotMoveInGrace => {
                self.failover().force(shard, &mut rng);
                self.linger(1_000..20_000);
                self.move_slot(key, replica(), target.expect("another shard"));
            }
            Fault::DeadPrimary if rng.bool() => self.kill(primary, replaced),
            Fault::DeadPrimary => self.stop(primary, replaced),
            Fault::LostWrites => self.lose_writes(shard),
            Fault::FrozenPrimary => self.freeze(primary, replaced),
            Fault::Partition => {
                let companions = &shard.replicas[..rng.usize(..shard.replicas.len())];
                self.cut_off(&[&[primary], companions].concat(), true, replaced);
            }
            Fault::OneWayCut => self.cut_one_way(shard),
            Fault::CutFromManagers => self.cut_from_managers(shard),
        }
    }

    /// Returns within the grace of the new primary or, one time in three, after it.
    fn await_replacement(&mut self, shard: &Shard) {
        let leads = |&&replica: &&usize| role(self.server(replica)) == Role::Primary;
        if within(PROMOTION_PATIENCE, || shard.replicas.iter().find(leads)).is_some() {
            let is_late = self.plan.control.is_none() && self.rng.u8(..3) == 0;
            self.linger(if is_late { 46_000..50_000 } else { 500..25_000 });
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

    fn server(&self, index: usize) -> &Server {
        &self.deployment.servers()[index]
    }

    fn failover(&self) -> &dyn Failover {
        self.deployment.failover().expect("a topology with replicas")
    }

    fn note_return(&mut self, server: usize) {
        self.back = Some((self.server(server).port(), self.workload.now()));
    }

    /// Lets the clients run into the present state of things.
    fn linger(&mut self, millis: Range<u64>) {
        sleep(Duration::from_millis(self.rng.u64(millis)));
    }
}
