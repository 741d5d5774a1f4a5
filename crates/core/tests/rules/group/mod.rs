//! A group of three with confirmed holds, through crashes, cuts, freezes, lag and failovers.
//!
//! Whoever decides on failovers acts as Sentinel and Cluster do: it promotes a replica, and turns
//! the others toward its latest choice in its own time. Old primaries go on serving until then.

mod clients;
mod node;

use crate::host::Command;
use clients::Clients;
use dlock_core::{Cause, History, Resync, Settings};
use fastrand::Rng;
use node::{KEYS, Node, address};

const GRACE: u64 = 400;
const FAILOVERS_A_RUN: usize = 10;

/// A safeguard that is taken out, to show that the simulation would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flaw {
    Unconfirmed,
    /// A replica that was ahead is reported as one that was not.
    FalseFollower,
    /// A hand-over that lost writes is reported as whole.
    FalseHandOver,
}

struct Group {
    rng: Rng,
    flaw: Option<Flaw>,
    /// With long leases, one server is lost at a time and the most advanced replica is promoted.
    /// Otherwise anything may happen, and any replica is.
    long_leases: bool,
    settings: Settings,
    nodes: [Node; 3],
    leader: usize,
    clients: Clients,
    failovers: usize,
    /// Failovers after which the server could promise before a full grace was over.
    quick_failovers: usize,
    promoted_at: Option<u64>,
    log: Option<Vec<String>>,
}

impl Group {
    fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let settings = Settings {
            failover_grace: GRACE,
            restart_grace: GRACE,
            confirm_replicas: u64::from(flaw != Some(Flaw::Unconfirmed)),
            confirm_timeout: 100,
            ..Settings::default()
        };
        let mut group = Self {
            rng: Rng::with_seed(seed),
            flaw,
            long_leases: seed.is_multiple_of(3),
            settings,
            nodes: [(); 3].map(|()| Node::start(settings, 0)),
            leader: 0,
            clients: Clients::default(),
            failovers: 0,
            quick_failovers: 0,
            promoted_at: None,
            log: None,
        };
        group.nodes[0].host.history = group.new_history();
        group.nodes[0].host.engine.end_grace(Cause::GraceCutByOperator, dlock_core::Time(0));
        (1..3).for_each(|index| group.nodes[index].follow(0));
        group
    }

    fn new_history(&mut self) -> History {
        [(); 40].map(|()| self.rng.u8(..))
    }

    fn now(&self) -> u64 {
        self.nodes[0].host.ms
    }

    fn note(&mut self, what: std::fmt::Arguments<'_>) {
        let now = self.now();
        self.log.iter_mut().for_each(|log| log.push(format!("{now}: {what}")));
    }

    fn step(&mut self) {
        let index = self.rng.usize(..3);
        match self.rng.u32(..1_000) {
            0..300 => self.serve_a_client(index),
            300..620 => self.replicate(index),
            620..780 => self.reconnect(index),
            780..930 => {
                let longest = if self.rng.u32(..12) == 0 { GRACE } else { 15 };
                let now = self.now() + self.rng.u64(..longest);
                self.nodes.iter_mut().for_each(|node| node.host.ms = now);
            }
            930..965 => {
                let node = &mut self.nodes[index];
                (node.is_down, node.is_cut, node.is_mute) = (false, false, false);
                self.note(format_args!("{index} is healed"));
            }
            965..988 => self.inject_fault(index),
            _ => self.fail_over(index),
        }
        (0..3).for_each(|index| self.before_sleep(index));
    }

    fn serve_a_client(&mut self, index: usize) {
        let index = if self.nodes[index].host.is_primary { index } else { self.leader };
        let longest = if self.long_leases { 4 * GRACE } else { GRACE };
        let node = &mut self.nodes[index];
        if node.host.is_primary && !node.is_down {
            let exchange = self.clients.act(index, node, longest, &mut self.rng);
            self.note(format_args!("{index}: {exchange}"));
        }
    }

    fn before_sleep(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if node.is_down {
            return;
        }
        node.work();
        self.clients.note_grants(index, node);
        let (engine, now) = (&mut node.host.engine, node.host.ms);
        if node.host.is_primary && engine.has_promises() {
            if engine.close_batch(node.log.len() as u64) {
                node.log.push(Command::AskForAcks);
            }
            for promise in engine.confirm(&node.host.followers) {
                self.clients.confirmed(index, promise, now);
                let promoted_at = self.promoted_at.take_if(|_| index == self.leader);
                self.quick_failovers += usize::from(promoted_at.is_some_and(|at| now < at + GRACE));
            }
        }
    }

    /// A replica applies some of what it lacks, and its primary may hear of that.
    fn replicate(&mut self, index: usize) {
        let Some((primary, true)) = self.nodes[index].primary else { return };
        let [replica, primary] = self.nodes.get_disjoint_mut([index, primary]).unwrap();
        if replica.is_down || primary.is_down {
            return;
        }
        let lacking = &primary.log[replica.log.len()..];
        let count = if self.rng.bool() { lacking.len() } else { self.rng.usize(..=lacking.len()) };
        for command in lacking[..count].iter().filter(|_| !replica.is_cut) {
            replica.host.run(command);
            replica.log.push(command.clone());
        }
        let link = primary.host.followers.iter_mut().rfind(|it| it.address == address(index));
        if let Some(link) = link.filter(|_| !replica.is_mute) {
            link.offset = replica.log.len() as u64;
        }
    }

    /// A server is turned toward the leader, or tries its link again.
    fn reconnect(&mut self, index: usize) {
        let node = &self.nodes[index];
        if node.is_down || node.is_cut || node.is_mute {
            return;
        }
        match node.primary {
            Some((primary, false)) if self.rng.bool() => self.sync(index, primary, false),
            Some((primary, _)) if primary == self.leader => {}
            _ if index != self.leader && self.rng.bool() => self.turn(index, self.leader),
            _ => {}
        }
    }

    fn turn(&mut self, index: usize, primary: usize) {
        self.note(format_args!("{index} is to follow {primary}"));
        self.break_links(index);
        self.nodes[index].follow(primary);
    }

    /// Its replicas notice at once, and its primary perhaps never.
    fn break_links(&mut self, index: usize) {
        for node in &mut self.nodes {
            node.primary.iter_mut().for_each(|(primary, is_up)| *is_up &= *primary != index);
        }
        if let Some((primary, true)) = self.nodes[index].primary
            && self.nodes[primary].host.is_primary
            && self.rng.bool()
        {
            self.nodes[primary].drop_follower(index);
        }
    }

    fn sync(&mut self, index: usize, primary_index: usize, hands_over: bool) {
        let [replica, primary] = self.nodes.get_disjoint_mut([index, primary_index]).unwrap();
        let is_lost = self.long_leases && primary_index != self.leader;
        if primary.is_down || !primary.host.is_primary || is_lost {
            return;
        }
        primary.work();
        let from = replica.position();
        let mut resync = primary.can_resume(from).then_some(Resync { from, hands_over });
        if resync.is_none() {
            replica.load(primary.save());
            let flaw = if hands_over { Flaw::FalseHandOver } else { Flaw::FalseFollower };
            let from = primary.old_end.filter(|_| self.flaw == Some(flaw));
            resync = from.map(|from| Resync { from, hands_over });
        }
        (replica.host.history, replica.primary) =
            (primary.host.history, Some((primary_index, true)));
        replica.host.engine.end_grace(Cause::GraceCutBySync, replica.host.now().time);
        primary.drop_follower(index);
        primary.add_follower(index, resync);
        self.note(format_args!("{index} follows {primary_index}, partial: {}", resync.is_some()));
    }

    fn inject_fault(&mut self, index: usize) {
        let kind = self.rng.u32(..7);
        self.note(format_args!("fault {kind} on {index}"));
        let node = &mut self.nodes[index];
        match kind {
            0 => node.is_down = true,
            1 => node.is_cut = true,
            2 => node.is_mute = true,
            3 if node.host.is_primary => node.snapshot = Some(node.save()),
            4 if node.host.is_primary && !node.is_down => {
                let key = KEYS[self.rng.usize(..KEYS.len())];
                node.host.keys.contains_key(key).then(|| node.host.delete(key, true));
            }
            5 if !self.long_leases => self.restart(index),
            _ => {}
        }
    }

    /// It comes back with nothing, or with a snapshot from its time as the primary.
    fn restart(&mut self, index: usize) {
        self.break_links(index);
        self.clients.server_crashed(index);
        let fresh = Node::start(self.settings, self.now());
        let old = std::mem::replace(&mut self.nodes[index], fresh);
        let (history, node) = (self.new_history(), &mut self.nodes[index]);
        let now = node.host.now().time;
        old.host.engine.kept_grace(now).inspect(|&kept| node.host.engine.resume_grace(kept, now));
        (node.host.history, node.host.is_primary) = (history, false);
        if let Some(snapshot) = old.snapshot.filter(|_| old.host.is_primary) {
            node.load(snapshot);
        }
        match old.primary {
            None if index == self.leader || self.rng.bool() => {
                (node.host.history, node.host.is_primary) = (history, true)
            }
            primary => node.follow(primary.map_or(self.leader, |it| it.0)),
        }
    }

    fn fail_over(&mut self, mut heir: usize) {
        let old = self.leader;
        if self.long_leases {
            let others = (0..3).filter(|&index| index != old);
            let history = self.nodes[old].host.history;
            let follows = |index: usize| self.nodes[index].primary == Some((old, true));
            if !others
                .clone()
                .all(|index| follows(index) && self.nodes[index].host.history == history)
            {
                return;
            }
            heir = others.max_by_key(|&index| self.nodes[index].log.len()).unwrap();
            self.break_links(old);
        }
        if self.nodes[heir].host.is_primary || self.nodes[heir].is_down {
            return;
        }
        let can_hand_over =
            !self.nodes[old].is_down && self.nodes[heir].primary == Some((old, true));
        let manner = if can_hand_over { self.rng.u32(..6) } else { 5 };
        if manner < 3 && self.rng.bool() {
            (0..8).for_each(|_| self.replicate(heir));
        }
        self.note(format_args!("{heir} is promoted, in manner {manner}"));
        self.break_links(heir);
        let history = self.new_history();
        self.nodes[heir].promote(history);
        (self.leader, self.failovers, self.promoted_at) =
            (heir, self.failovers + 1, Some(self.now()));
        match manner {
            // FAILOVER, perhaps with FORCE.
            0 => {
                (0..self.rng.u32(..20)).for_each(|_| self.work_without(old, heir));
                self.turn(old, heir);
                self.sync(old, heir, true);
            }
            // The same, but it is aborted before the old primary has heard of its success.
            1 => {
                let from = self.nodes[old].position();
                if self.nodes[heir].can_resume(from) {
                    self.nodes[heir].add_follower(old, Some(Resync { from, hands_over: true }));
                }
                self.turn(old, heir);
                let history = self.new_history();
                self.nodes[old].promote(history);
            }
            // CLUSTER FAILOVER.
            2 => {
                self.turn(old, heir);
                let stopped_at = self.nodes[old].position();
                let host = &mut self.nodes[heir].host;
                host.engine.primary_stopped_at(stopped_at, host.now().time);
            }
            _ if !self.long_leases && self.rng.u32(..3) == 0 => self.restart(old),
            _ => {}
        }
    }

    /// The primary serves a client, and its other replica keeps up.
    fn work_without(&mut self, primary: usize, replica: usize) {
        self.serve_a_client(primary);
        self.before_sleep(primary);
        self.replicate(3 - primary - replica);
        self.before_sleep(primary);
    }

    fn run(&mut self) {
        while self.failovers < FAILOVERS_A_RUN && self.clients.overlap.is_none() {
            self.step();
        }
    }
}

#[test]
fn no_failover_gives_a_lock_to_two_owners() {
    let wanted = std::env::var("DLOCK_FAILOVERS").map_or(5_000, |count| count.parse().unwrap());
    let (mut failovers, mut quick, mut promises) = (0, 0, 0);
    for seed in 0.. {
        let mut group = Group::new(seed, None);
        group.run();
        if let Some(overlap) = group.clients.overlap {
            let mut again = Group { log: Some(Vec::new()), ..Group::new(seed, None) };
            again.run();
            panic!("{}\nseed {seed}: {overlap}", again.log.unwrap().join("\n"));
        }
        failovers += group.failovers;
        quick += group.quick_failovers;
        promises += group.clients.promises_kept;
        if failovers >= wanted {
            break;
        }
    }
    println!("{failovers} failovers, {quick} with a short grace, and {promises} promises");
    assert!(quick > failovers / 20 && promises > failovers);
}

#[test]
fn each_safeguard_is_needed() {
    for flaw in [Flaw::Unconfirmed, Flaw::FalseFollower, Flaw::FalseHandOver] {
        let overlaps = |seed, flaw| {
            let mut group = Group::new(seed, flaw);
            group.run();
            group.clients.overlap.is_some()
        };
        let found = (0..5_000).find(|&seed| overlaps(seed, Some(flaw)) && !overlaps(seed, None));
        println!("{flaw:?}: an overlap with seed {}", found.expect("an overlap"));
    }
}
