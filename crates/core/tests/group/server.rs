//! One server's keys, clocks and timer. It drives the engine as the module's server layer does.

use crate::agenda::{Alarm, Event, MS, Micros, NEVER, SECOND};
use crate::disk::Disk;
use crate::replication::{Entry, Link, Position};
use crate::setup::{Flaw, Manager};
use crate::world::World;
use dlock_core::codec::{self, Elapsed};
use dlock_core::succession::{Reading, Replica};
use dlock_core::*;
use fastrand::Rng;
use std::rc::Rc;

/// All in one slot. The last is for measuring pauses.
pub const KEYS: [&[u8]; 4] = [b"{s}0", b"{s}1", b"{s}2", b"{s}3"];
const EPOCH_MICROS: Micros = 1_800_000_000_000_000;

pub fn name(key: usize) -> Name<'static> {
    Name { db: 0, key: KEYS[key] }
}

pub fn key_of(name: &OwnedName) -> usize {
    usize::from(name.get().key[3] - b'0')
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    Frozen,
    Down,
}

/// A change to one key, as the replicas and the AOF get it.
#[derive(Clone)]
pub enum Write {
    Apply(Rc<[u8]>),
    Release(&'static [u8]),
    Restore(Rc<[u8]>),
    Del,
}

pub struct Server {
    pub engine: Engine,
    pub keys: [Option<LockId>; KEYS.len()],
    pub state: State,
    pub shard: usize,
    /// `CLIENT PAUSE WRITE`.
    pub is_paused: bool,
    /// A cluster node takes no commands for a while after its start, or after being cut off.
    pub serves_from: Micros,

    pub boot_id: [u8; 1],
    /// How far each clock is ahead of true time.
    pub monotonic: Micros,
    pub wall: Micros,
    /// How far the module's date is ahead of the monotonic clock.
    pub date: Micros,
    /// What the module last saw of `wall - monotonic`.
    pub known_wall: Micros,

    /// Until when its notices have closed its slots.
    pub closes_until: Micros,

    /// Whom it is told to replicate.
    pub primary: Option<usize>,
    pub position: Position,
    /// Its connection to that primary.
    pub uplink: Option<u64>,
    pub full_sync_at: Option<Micros>,
    /// How long its primary's commands take to reach it.
    pub lag: Micros,
    pub links: Vec<Link>,
    /// The same, as the engine sees them.
    pub replicas: Vec<Replica>,
    pub disk: Disk,
}

impl Server {
    pub fn new(shard: usize, primary: Option<usize>, rng: &mut Rng) -> Self {
        Self {
            engine: Engine::new(Time(0)),
            keys: Default::default(),
            state: State::Down,
            shard,
            is_paused: false,
            serves_from: 0,
            boot_id: [0],
            monotonic: rng.i64(SECOND..1_000 * SECOND),
            wall: EPOCH_MICROS,
            date: 0,
            known_wall: 0,
            closes_until: 0,
            primary,
            position: Position::default(),
            uplink: None,
            full_sync_at: None,
            lag: if rng.u32(..8) == 0 { rng.i64(MS..20 * MS) } else { rng.i64(100..MS) },
            links: Vec::new(),
            replicas: Vec::new(),
            disk: Disk::default(),
        }
    }

    pub fn is_primary(&self) -> bool {
        self.primary.is_none()
    }

    pub fn moment(&self, now: Micros) -> Now {
        let time = now + self.monotonic;
        Now { time: Time(time), date_micros: (time + self.date) as u64 }
    }

    pub fn clocks<'a>(&self, boot_id: &'a [u8], now: Micros) -> Reading<'a> {
        Reading { boot_id, time: self.moment(now).time, wall_micros: (now + self.wall) as u64 }
    }

    pub fn dump(&self, key: usize, now: Micros) -> Option<Rc<[u8]>> {
        let lock = self.engine.lock(self.keys[key]?).expect("a key's lock");
        Some(codec::record_of(lock.mode(), lock.holds(), self.moment(now))[..].into())
    }

    pub fn load(&mut self, key: usize, record: &[u8], origin: Origin, now: Micros) {
        let id = self.engine.load(name(key), record, origin, self.moment(now)).expect("a record");
        self.delete(key, origin == Origin::Client, now);
        self.keys[key] = Some(id);
    }

    pub fn delete(&mut self, key: usize, on_primary: bool, now: Micros) {
        let time = self.moment(now).time;
        if let Some(id) = self.keys[key].take() {
            self.engine.unlinked(id, name(key), on_primary, time);
            self.engine.freed(id, time);
        }
    }

    /// Carries out a write from the primary or the AOF.
    pub fn replay(&mut self, key: usize, write: &Write, origin: Origin, now: Micros) {
        let elapsed = if origin == Origin::Aof { Elapsed::ByWallClock } else { Elapsed::Nothing };
        let effects = &mut Effects::default();
        match write {
            Write::Apply(record) => {
                self.open(key, now, effects, |it| it.replay(0, record, elapsed).expect("a record"));
            }
            Write::Release(owner) => {
                drop(self.open(key, now, effects, |it| it.replay_release(owner)))
            }
            Write::Restore(record) => self.load(key, record, origin, now),
            Write::Del => self.delete(key, false, now),
        }
    }

    fn open<T>(
        &mut self,
        key: usize,
        now: Micros,
        effects: &mut Effects,
        rule: impl FnOnce(&mut Transaction<'_, '_>) -> T,
    ) -> (T, OpenKey<'static>) {
        let (mut keys, now) = ([OpenKey::new(KEYS[key], self.keys[key])], self.moment(now));
        let result = rule(&mut self.engine.transaction(0, &mut keys, now, effects));
        let [open] = keys;
        self.keys[key] = open.created().or(self.keys[key].filter(|_| !open.deleted()));
        (result, open)
    }

    fn may_write(&self) -> bool {
        self.is_primary() && !self.is_paused
    }

    pub fn takes_writes(&self, now: Micros) -> bool {
        self.state == State::Running && self.may_write() && self.serves_from <= now
    }
}

impl World {
    pub fn moment(&self, server: usize) -> Now {
        self.servers[server].moment(self.now)
    }

    /// Runs a rule on a primary. Returns its result, and what the reply must wait for.
    pub fn transact<T>(
        &mut self,
        server: usize,
        (key, owner): (usize, &'static [u8]),
        rule: impl FnOnce(&mut Transaction<'_, '_>) -> T,
    ) -> (T, Option<PromiseId>) {
        let mut effects = Effects::default();
        let (result, mut open) = self.servers[server].open(key, self.now, &mut effects, rule);
        match open.finish() {
            Some(Replication::Record(it)) => self.propagate(server, key, Write::Apply(it.into())),
            Some(Replication::Verbatim) => self.propagate(server, key, Write::Release(owner)),
            None => {}
        }
        self.deliver(server, effects.wakes);
        (result, effects.promise)
    }

    pub fn propagate(&mut self, server: usize, key: usize, write: Write) {
        if self.setup.has_aof() {
            self.servers[server].disk.aof.push((self.now, key, write.clone()));
        }
        self.append(server, Entry::Write(key, write));
    }

    pub fn run_timer(&mut self, server: usize) {
        let now = self.moment(server);
        let count = if self.servers[server].may_write() { Priority::ALL.len() } else { 1 };
        for _ in 0..10_000 {
            let engine = &mut self.servers[server].engine;
            let is_due = |&priority: &Priority| engine.next_due(priority) <= now.time;
            let Some(priority) = Priority::ALL.into_iter().take(count).find(is_due) else { return };
            let mut effects = Effects::default();
            match engine.next_step(priority, now, &mut effects).expect("a job that is due") {
                Step::Done => {}
                Step::Open(task) => self.perform(server, task, &mut effects),
                Step::Locate(id, _) => engine.located(id, now.time),
                Step::Scan => engine.scanned(now.time, now.time),
                Step::Pulse => self.pulse(server),
                Step::TellPeers => self.tell_peers(server),
                Step::Save => self.start_disk_work(server, None),
                Step::SendKept => self.send_kept(server),
                Step::Answer(promise, is_kept) => self.answer(server, promise, is_kept),
            }
            self.deliver(server, effects.wakes);
        }
        panic!("the timer of server {server} has work without end");
    }

    fn perform(&mut self, server: usize, task: Task, effects: &mut Effects) {
        let (key, now) = (key_of(&task.names()[0]), self.moment(server));
        if self.now < self.servers[server].serves_from && !task.is_restore() {
            self.servers[server].engine.postpone(task, now.time);
        } else if self.has_key(server, key) {
            self.transact(server, (key, b""), |it| it.perform(&task));
        } else {
            self.servers[server].engine.obstructed(&task, 0, Obstacle::Elsewhere, now, effects);
        }
    }

    pub fn send_kept(&mut self, server: usize) {
        let time = self.moment(server).time;
        for promise in self.servers[server].engine.take_kept(time) {
            self.answer(server, promise, true);
        }
    }

    /// The module looks ten times as often, and finds the same.
    pub fn run_cron(&mut self, server: usize) {
        let (time, nodes) = (self.moment(server).time, self.servers.len());
        let watchers = if self.setup.has(Flaw::NoTerm) { 0 } else { self.sentinels.watchers() };
        let it = &mut self.servers[server];
        match self.setup.manager {
            Manager::Cluster => it.engine.cluster_has(nodes, time),
            _ => it.engine.watched_by(watchers, time),
        }
        if (it.wall - it.monotonic - it.known_wall).unsigned_abs() > Reading::STEP_MICROS {
            it.known_wall = it.wall - it.monotonic;
            it.engine.save_state();
        }
        self.tend_links(server);
        self.ring(server, Alarm::Cron, SECOND);
    }

    /// Call it after anything that a server has done.
    pub fn before_sleep(&mut self, server: usize) {
        if self.servers[server].engine.awaits_replicas() {
            self.poll_replicas(server);
        }
        self.answer_polls(server);
        let it = &self.servers[server];
        let true_time = |time: Time| time.0.saturating_sub(it.monotonic).clamp(self.now, NEVER);
        let with_keys =
            if it.may_write() { true_time(it.engine.next_due_with_keys()) } else { NEVER };
        let due = true_time(it.engine.next_due(Priority::Keyless)).min(with_keys);
        // The server's clients come first.
        self.agenda.add(due + 300, Event::Server(server, Alarm::Timer));
    }
}
