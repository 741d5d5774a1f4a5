//! The faults, one at a time. The group is whole again before the next, but may be in a grace.

use crate::agenda::{MS, Micros, SECOND};
use crate::audit::Violation;
use crate::disk::Stop;
use crate::pause::GRACE;
use crate::sentinel::Sentinels;
use crate::server::State;
use crate::setup::{Flaw, Manager, Persistence};
use crate::world::{Places, World, note};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    CleanStop,
    Crash,
    PowerLoss,
    /// After a minute with nothing held.
    IdleCrash,
    FullDisk,
    Freeze,
    /// A freeze in which the monotonic clock stands still.
    Suspension,
    Partition,
    PlannedFailover,
    ForcedFailover,
    ReplicaStops,
    ReplicaStalls,
    /// A new, empty server takes its place.
    ReplicaJoins,
    Backup,
    SentinelsReplaced,
    ClockStep,
    SlotMove,
    /// The target dies before its replicas have the holds.
    SlotMoveAndCrash,
}

use Fault::*;

pub const FAULTS: [Fault; 18] = [
    CleanStop,
    Crash,
    PowerLoss,
    IdleCrash,
    FullDisk,
    Freeze,
    Suspension,
    Partition,
    PlannedFailover,
    ForcedFailover,
    ReplicaStops,
    ReplicaStalls,
    ReplicaJoins,
    Backup,
    SentinelsReplaced,
    ClockStep,
    SlotMove,
    SlotMoveAndCrash,
];

impl World {
    /// How often it comes, beside the others. 0 for what the contract does not cover in this setup.
    pub fn weight_of(&self, fault: Fault) -> u32 {
        let setup = &self.setup;
        let (weight, is_possible) = match fault {
            Crash => (6, true),
            CleanStop | PowerLoss | Freeze => (3, true),
            IdleCrash | FullDisk => (1, true),
            Suspension => (1, setup.confirms),
            Partition | PlannedFailover | ForcedFailover => (5, setup.replicas > 0),
            ReplicaStops | ReplicaStalls => (3, setup.replicas > 0),
            ReplicaJoins | Backup => (1, setup.replicas > 0),
            SentinelsReplaced => (1, setup.manager == Manager::Sentinel),
            ClockStep => (1, setup.has_wrong_clocks),
            SlotMove => (10, setup.manager == Manager::Cluster),
            SlotMoveAndCrash => (4, setup.manager == Manager::Cluster && !setup.has_long_leases()),
        };
        weight * u32::from(is_possible)
    }

    pub fn inject(&mut self, fault: Fault) {
        note!(self, "---- {fault:?}");
        let (leader, is_idle) = (self.leader, fault == IdleCrash && self.fall_idle());
        let lags = self.lead_up_to(fault);
        match fault {
            CleanStop => self.restart_leader(Stop::Clean, false),
            Crash | IdleCrash => self.restart_leader(Stop::Crash, is_idle),
            PowerLoss => self.restart_leader(Stop::PowerLoss, false),
            FullDisk => self.fill_disk(),
            Freeze => self.freeze_leader(self.setup.has(Flaw::StoppedClock)),
            Suspension => self.freeze_leader(true),
            Partition => self.cut_leader_off(),
            PlannedFailover => self.fail_over_as_planned(),
            ForcedFailover => self.fail_over_by_force(),
            ReplicaStops | ReplicaJoins => self.restart_replica(fault == ReplicaJoins),
            ReplicaStalls => self.stall_replica(),
            Backup => self.back_up(),
            SentinelsReplaced => self.replace_sentinels(),
            ClockStep => {
                let server = self.rng.usize(..self.servers.len());
                self.step_wall_clock(server, -3_600 * SECOND..3_600 * SECOND);
            }
            SlotMove => self.move_slot(self.now % 2 == 0),
            SlotMoveAndCrash => {
                self.others(self.other_home()).for_each(|it| self.servers[it].lag = 400 * MS);
                self.move_slot(self.now % 2 == 0);
                // Until its disk has them too, even a restart would be a second fault.
                self.pass_some(100 * MS..350 * MS);
                self.restart_leader(Stop::Crash, false);
            }
        }
        self.servers.iter_mut().zip(lags).for_each(|(server, lag)| server.lag = lag);
        if self.leader == leader {
            self.hurry_clients();
        }
        self.recover();
    }

    /// Says whether nothing has been held for a minute.
    fn fall_idle(&mut self) -> bool {
        self.wait_until(2 * GRACE, |it| !it.audit.pause.is_running());
        self.pass(100 * MS);
        self.release_all();
        let is_empty = self.servers[self.leader].keys.iter().all(Option::is_none);
        self.pass(60 * SECOND);
        is_empty
    }

    /// What is no fault: snapshots, idle time, and ordinary lag. Returns the usual lags.
    fn lead_up_to(&mut self, fault: Fault) -> Vec<Micros> {
        let lags = self.servers.iter().map(|it| it.lag).collect();
        if fault == IdleCrash {
            return lags;
        }
        if self.setup.persistence != Persistence::Nothing && self.one_in(2) {
            let server = self.rng.usize(self.shard_of(self.leader));
            self.save_data(server);
        }
        if self.one_in(24) {
            self.clients.are_idle = true;
            self.pass_some(60 * SECOND..70 * SECOND);
        }
        if matches!(fault, Crash | PowerLoss | Freeze | Partition | ForcedFailover) {
            for replica in self.others(self.leader) {
                self.servers[replica].lag +=
                    self.within(0..400 * MS) * Micros::from(self.rng.bool());
            }
        }
        if !self.clients.are_idle || self.rng.bool() {
            self.hurry_clients();
            self.pass_some(MS..30 * MS);
        }
        lags
    }

    /// Too short for a failover, about long enough, or longer than the grace that follows.
    fn outage(&mut self) -> Micros {
        let noticed = if self.setup.manager == Manager::Cluster { 19 } else { 31 } * SECOND;
        match self.rng.u32(..8) {
            0..3 => self.within(MS..SECOND),
            3 => self.within(SECOND..noticed),
            4 | 5 => self.within(noticed - 3 * SECOND..noticed + 3 * SECOND),
            6 => self.within(noticed..noticed + 20 * SECOND),
            _ => self.within(noticed + 20 * SECOND..noticed + 55 * SECOND),
        }
    }

    /// With no manager, an operator may promote a replica if the old primary can do no harm.
    fn leave_leader_out(&mut self, is_stopped: bool) {
        let (old, outage) = (self.leader, self.outage());
        self.audit.pause.is_excused = true;
        let is_covered = self.setup.confirms && !self.setup.has_long_leases();
        let is_manual = self.setup.manager == Manager::Nobody && (is_stopped || is_covered);
        if !(is_manual && self.setup.replicas > 0 && self.rng.bool()) {
            self.pass(outage / 4);
            self.end_lag(old);
            return self.pass(outage - outage / 4);
        }
        self.pass(outage / 4);
        self.end_lag(old);
        let heir = self.any_replica();
        self.promote(heir);
        if is_stopped {
            self.follow(old, heir);
        }
        self.pass(outage / 2);
        self.repoint_by_hand(|it| it != old);
        self.pass(outage / 4);
    }

    pub fn end_lag(&mut self, server: usize) {
        self.shard_of(server)
            .for_each(|it| self.servers[it].lag = self.servers[it].lag.min(20 * MS));
    }

    fn repoint_by_hand(&mut self, is_chosen: impl Fn(usize) -> bool) {
        for server in self.others(self.leader).filter(|&it| is_chosen(it)) {
            if self.servers[server].primary != Some(self.leader) {
                self.follow(server, self.leader);
                if self.setup.confirms && self.audit.pause.is_running() {
                    // The old primary could confirm holds until now, so the grace starts again.
                    self.extend_pause(GRACE + 8 * SECOND);
                }
            }
        }
    }

    pub fn any_replica(&mut self) -> usize {
        self.others(self.leader).nth(self.rng.usize(..self.setup.replicas)).expect("a replica")
    }

    fn catch_up(&mut self) {
        self.servers[self.leader].is_paused = true;
        let index = |world: &Self, server: usize| world.servers[server].position.index;
        self.wait_until(SECOND, |it| {
            it.others(it.leader).all(|other| index(it, other) == index(it, it.leader))
        });
    }

    fn restart_leader(&mut self, how: Stop, is_idle: bool) {
        let (server, persistence) = (self.leader, self.setup.persistence);
        self.audit.pause.is_excused = true;
        if how == Stop::Clean {
            self.catch_up();
        }
        let is_saved =
            persistence != Persistence::Nothing || self.servers[server].engine.hold_count() == 0;
        let has_all =
            is_idle || persistence == Persistence::SyncedAof || (how == Stop::Clean && is_saved);
        if !has_all {
            self.audit.may_lose_holds(self.now);
        }
        self.stop(server, how);
        self.leave_leader_out(true);
        self.start_again(server, how);
        if self.leader == server {
            self.expect_restart_pause(has_all, how == Stop::PowerLoss);
        }
        self.hurry_clients();
    }

    pub fn start_again(&mut self, server: usize, how: Stop) {
        // After a reboot only the wall clock can date a hold, so a step forward is a second fault.
        let most = if how == Stop::PowerLoss { 1 } else { 100 * SECOND };
        // So is a step back, if the data may have a hold that has run out.
        let may_be_old = matches!(self.setup.persistence, Persistence::Rdb | Persistence::Aof);
        if how != Stop::PowerLoss || !may_be_old {
            self.step_wall_clock(server, -100 * SECOND..most);
        }
        self.heal();
        self.start(server);
    }

    fn fill_disk(&mut self) {
        let server = self.leader;
        (self.servers[server].disk.is_full, self.audit.pause.is_excused) = (true, true);
        self.pass_some(0..20 * SECOND);
        if self.rng.bool() {
            self.stop(server, Stop::Crash);
            self.audit.may_lose_holds(self.now);
            self.servers[server].disk.is_full = false;
            self.start_again(server, Stop::Crash);
            return self.expect_restart_pause(false, false);
        }
        self.servers[server].disk.is_full = false;
        self.wake(server);
        self.pass(10 * MS);
        self.allow_pause(0);
    }

    fn freeze_leader(&mut self, stops_clock: bool) {
        let (server, since) = (self.leader, self.now);
        self.servers[server].state = State::Frozen;
        self.wake(server);
        self.leave_leader_out(false);
        note!(self, "{server} thaws");
        self.servers[server].state = State::Running;
        let lost = if stops_clock { self.now - since } else { 0 };
        self.servers[server].monotonic -= lost;
        self.audit.has_seen_lag |= stops_clock;
        if self.leader == server {
            self.extend_running_pause(lost);
            self.expect_pause_after_absence();
        }
        // It serves what its sockets hold, before it learns anything.
        for _ in 0..self.rng.u32(..12) {
            self.send_command();
        }
        self.wake(server);
        self.hurry_clients();
    }

    /// With some of its replicas and a minority of the Sentinels, or from the manager alone.
    fn cut_leader_off(&mut self) {
        let server = self.leader;
        let shard: Places = self.shard_of(server).map(|it| 1 << it).sum();
        let minority = Sentinels::places(self.rng.usize(..=self.sentinels.count() / 2));
        let side = 1 << server | minority | (self.rng.u16(..) & self.rng.u16(..) & shard);
        match self.one_in(4) {
            true => self.cut(1 << server, !shard),
            false => self.cut(side, !side),
        }
        self.leave_leader_out(false);
        self.heal();
        if self.leader == server {
            self.expect_pause_after_absence();
        }
        self.hurry_clients();
    }

    fn fail_over_as_planned(&mut self) {
        let (old, heir) = (self.leader, self.any_replica());
        (self.audit.pause.is_planned, self.audit.pause.is_excused) = (true, true);
        self.catch_up();
        match self.setup.manager {
            Manager::Nobody => self.hand_over(heir),
            Manager::Cluster => self.take_over(heir),
            Manager::Sentinel => {
                self.force_failover();
                self.wait_until(SECOND, |it| it.leader != old);
                self.follow(old, self.leader);
            }
        }
    }

    /// `FAILOVER`, in which the old primary steps down first.
    fn hand_over(&mut self, heir: usize) {
        self.follow(self.leader, heir);
        self.promote(heir);
        self.pass_some(0..SECOND);
    }

    fn fail_over_by_force(&mut self) {
        let (old, heir) = (self.leader, self.any_replica());
        match self.setup.manager {
            Manager::Nobody => self.hand_over(heir),
            Manager::Cluster => self.take_over(heir),
            Manager::Sentinel => {
                self.force_failover();
                self.wait_until(SECOND, |it| it.leader != old);
            }
        }
    }

    /// Waits until every replica follows its primary, and `INFO` counts it as a member.
    pub fn recover(&mut self) {
        let follows = |world: &Self| {
            let is_linked =
                |it: usize| world.servers[it].is_primary() || world.link_of(it).is_some();
            world.others(world.leader).all(|it| world.servers[it].primary == Some(world.leader))
                && (0..world.servers.len()).all(is_linked)
                && world.sentinels.agree_on(world.leader)
                && world.cluster.is_calm()
                && world.servers[world.leader].takes_writes(world.now)
        };
        if self.setup.manager == Manager::Nobody {
            self.pass_some(0..SECOND);
            self.repoint_by_hand(|_| true);
        }
        let is_whole = self.wait_until(120 * SECOND, follows);
        assert!(is_whole || self.audit.violation.is_some(), "the simulated group is not whole");
        self.pass_some(SECOND..3 * SECOND);
        let has_members =
            |it: &Self| it.servers[it.leader].engine.member_count() == it.setup.replicas;
        if !self.wait_until(70 * SECOND, has_members) {
            self.audit.fail(Violation::LongPause, "the replicas do not become members".into());
        }
        if !self.one_in(3) {
            self.wait_until(2 * GRACE, |it| !it.audit.pause.is_running());
            self.pass_some(0..2 * SECOND);
        }
    }
}
