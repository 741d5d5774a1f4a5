//! Sentinel on its stock settings: hellos, epochs, elections and reconfiguration.

use crate::agenda::{Event, MS, Micros, NEVER, SECOND};
use crate::server::State;
use crate::setup::{Flaw, Manager, Setup};
use crate::world::{Places, World, note};
use fastrand::Rng;
use std::rc::Rc;

/// The first Sentinel's place on the network.
pub const FIRST: usize = 8;
const DOWN_AFTER: Micros = 30 * SECOND;
/// Before a server with the wrong role is put right.
const DEMOTES_AFTER: Micros = 11 * SECOND;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Config {
    epoch: u64,
    primary: usize,
}

struct Sentinel {
    run_id: u64,
    current_epoch: u64,
    config: Config,
    /// Since when its primary has not answered.
    lost_at: Option<Micros>,
    /// [`NEVER`] while it is stopped.
    hello_at: Micros,
    /// Its hello, and what that was made from.
    text: Option<([u64; 3], Rc<[u8]>)>,
}

#[derive(Clone, Copy)]
struct Failover {
    leader: usize,
    /// Once it has been promoted.
    heir: Option<usize>,
    next_step_at: Micros,
}

pub struct Sentinels {
    all: Vec<Sentinel>,
    failover: Option<Failover>,
    /// When each server is to be told of its new primary.
    repoint_at: [Option<Micros>; 3],
    /// Hellos in the sockets of a server that is frozen or cut off: to, from, when and what.
    held: Vec<(usize, usize, Micros, Rc<[u8]>)>,
}

impl Sentinels {
    pub fn new(setup: &Setup, rng: &mut Rng) -> Self {
        let count = [3, 3, 4, 5][rng.usize(..4)] * u64::from(setup.manager == Manager::Sentinel);
        let sentinel = |run_id| Sentinel {
            run_id,
            current_epoch: 0,
            config: Config::default(),
            lost_at: None,
            hello_at: rng.i64(0..2 * SECOND),
            text: None,
        };
        let all = (0..count).map(sentinel).collect();
        Self { all, failover: None, repoint_at: [None; 3], held: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn watchers(&self) -> u32 {
        self.all.iter().filter(|it| it.hello_at < NEVER).count() as u32
    }

    /// The places of so many of them.
    pub fn places(count: usize) -> Places {
        ((1 << count) - 1) << FIRST
    }

    pub fn agree_on(&self, primary: usize) -> bool {
        self.failover.is_none() && self.all.iter().all(|it| it.config.primary == primary)
    }

    pub fn server_stopped(&mut self, server: usize) {
        self.held.retain(|hello| hello.0 != server);
    }

    pub fn stop(&mut self, index: usize) {
        self.all[index].hello_at = NEVER;
    }
}

impl Sentinel {
    fn hello(&mut self) -> Rc<[u8]> {
        let fields @ [id, current, epoch] = [self.run_id, self.current_epoch, self.config.epoch];
        self.text.take_if(|text| text.0 != fields);
        let text = || (fields, format!("h,1,{id},{current},g,h,2,{epoch}").as_bytes().into());
        self.text.get_or_insert_with(text).1.clone()
    }
}

impl World {
    /// Starts another in its place, with a run id of its own.
    pub fn replace_sentinel(&mut self, index: usize) {
        let (count, it) = (self.sentinels.count() as u64, &mut self.sentinels.all[index]);
        (it.run_id, it.hello_at) = (it.run_id + count, self.now);
        self.agenda.add(self.now, Event::Hello);
    }

    pub fn next_hello(&mut self) {
        for index in 0..self.sentinels.count() {
            if self.sentinels.all[index].hello_at <= self.now {
                self.sentinels.all[index].hello_at = self.now + self.within(2 * SECOND..2_100 * MS);
                self.say_hello(index);
            }
            self.agenda.add(self.sentinels.all[index].hello_at, Event::Hello);
        }
    }

    fn say_hello(&mut self, index: usize) {
        let Sentinel { config, current_epoch, .. } = self.sentinels.all[index];
        for other in 0..self.sentinels.count() {
            let (is_cut, it) =
                (self.is_cut(FIRST + index, FIRST + other), &mut self.sentinels.all[other]);
            if !is_cut {
                it.current_epoch = it.current_epoch.max(current_epoch);
                if it.config.epoch < config.epoch {
                    (it.config, it.lost_at) = (config, None);
                }
            }
        }
        let mut text = self.sentinels.all[index].hello();
        match self.setup.flaw {
            Some(Flaw::NoTerm | Flaw::NoVouching) => return,
            Some(Flaw::NoEpochs) => text = format!("h,1,{index},0,g,h,2,0").as_bytes().into(),
            _ => {}
        }
        for server in 0..self.servers.len() {
            if !self.servers[server].is_primary() || self.servers[server].state == State::Down {
                continue;
            }
            if self.reaches(FIRST + index, server) {
                self.read_held_hellos(server);
                let time = self.moment(server).time;
                self.servers[server].engine.hello(&text, time);
                self.before_sleep(server);
            } else {
                self.sentinels.held.push((server, FIRST + index, self.now, text.clone()));
            }
        }
    }

    /// A Sentinel gives up a silent connection, so the newest hellos may be lost and the oldest not.
    pub fn read_held_hellos(&mut self, server: usize) {
        if self.sentinels.held.is_empty() {
            return;
        }
        let (time, mut held) = (self.moment(server).time, std::mem::take(&mut self.sentinels.held));
        let lost_from = if self.rng.bool() { held[0].2 + DOWN_AFTER / 2 } else { NEVER };
        held.retain(|&(to, from, sent_at, ref text)| {
            let arrives = to == server && !self.is_cut(from, to);
            if arrives && sent_at < lost_from {
                let engine = &mut self.servers[server].engine;
                if self.setup.has(Flaw::NoGapsInHellos) {
                    let ages = (0..self.now - sent_at).rev().step_by(SECOND as usize);
                    ages.for_each(|age| engine.hello(text, time.minus_micros(age as u64)));
                }
                engine.hello(text, time);
            }
            !arrives
        });
        self.sentinels.held = held;
    }

    /// `SENTINEL FAILOVER`, which asks for no votes.
    pub fn force_failover(&mut self) {
        let leader = self.rng.usize(..self.sentinels.count());
        self.start_failover(leader, 100 * MS);
    }

    fn start_failover(&mut self, leader: usize, longest_delay: Micros) {
        note!(self, "Sentinel {leader} starts a failover");
        self.sentinels.all[leader].current_epoch += 1;
        let next_step_at = self.now + self.within(0..longest_delay);
        self.sentinels.failover = Some(Failover { leader, heir: None, next_step_at });
        self.agenda.add(next_step_at, Event::Manager);
    }

    /// Says whether there is more to do.
    pub fn run_sentinels(&mut self) -> bool {
        let mut is_busy = !self.sentinels.agree_on(self.leader);
        for index in 0..self.sentinels.count() {
            let answers = self.reaches(FIRST + index, self.sentinels.all[index].config.primary);
            let it = &mut self.sentinels.all[index];
            it.lost_at = (!answers).then(|| it.lost_at.unwrap_or(self.now));
            is_busy |= !answers;
        }
        match self.sentinels.failover {
            None => self.hold_election(),
            Some(failover) if failover.next_step_at <= self.now => self.advance(failover),
            Some(_) => {}
        }
        for server in self.others(self.leader) {
            is_busy |= self.repoint(server);
        }
        is_busy
    }

    fn hold_election(&mut self) {
        let all = &self.sentinels.all;
        let gives_up = |it: &Sentinel| {
            it.config.primary == self.leader
                && it.lost_at.is_some_and(|at| at + DOWN_AFTER <= self.now)
        };
        let voters = || (0..all.len()).filter(|&index| gives_up(&all[index]));
        let Some(leader) = voters().next_back().filter(|_| voters().count() > all.len() / 2) else {
            return;
        };
        if self.others(self.leader).any(|server| self.reaches(FIRST + leader, server)) {
            let epoch = all[leader].current_epoch + 1;
            self.start_failover(leader, SECOND);
            for other in 0..self.sentinels.count() {
                if !self.is_cut(FIRST + leader, FIRST + other) {
                    self.sentinels.all[other].current_epoch = epoch;
                }
            }
        }
    }

    fn advance(&mut self, failover: Failover) {
        let place = FIRST + failover.leader;
        let Some(heir) = failover.heir else {
            // `replica-priority` comes before the offset, so it may be any of them.
            let candidates = self.others(self.leader).filter(|&it| self.reaches(place, it));
            let heir = self.rng.choice(Vec::from_iter(candidates));
            heir.inspect(|&heir| self.promote(heir));
            let next_step_at = self.now + self.within(0..SECOND);
            self.sentinels.failover = heir.map(|_| Failover { heir, next_step_at, ..failover });
            return;
        };
        // It has seen the new role in `INFO`.
        let it = &mut self.sentinels.all[failover.leader];
        (it.config, it.lost_at) = (Config { epoch: it.current_epoch, primary: heir }, None);
        self.sentinels.failover = None;
        for server in self.others(heir) {
            if !self.servers[server].is_primary() && self.reaches(place, server) {
                let longest = if self.one_in(4) { 8 * SECOND } else { 200 * MS };
                self.sentinels.repoint_at[server] = Some(self.now + self.within(0..longest));
            }
        }
    }

    /// Says whether the server has yet to be told of the leader.
    fn repoint(&mut self, server: usize) -> bool {
        let knows = |index: usize| self.sentinels.all[index].config.primary == self.leader;
        let is_seen =
            (0..self.sentinels.count()).any(|it| knows(it) && self.reaches(FIRST + it, server));
        let is_wrong = self.servers[server].primary != Some(self.leader);
        let due = &mut self.sentinels.repoint_at[server];
        *due = (is_seen && is_wrong).then(|| due.unwrap_or(self.now + DEMOTES_AFTER));
        if due.take_if(|due| *due <= self.now).is_some() {
            self.follow(server, self.leader);
        }
        is_wrong
    }
}
