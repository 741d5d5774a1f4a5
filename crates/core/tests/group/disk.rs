//! What outlasts a server's process: the module's files and the server's own. Stops and starts.

use crate::agenda::{Alarm, Event, MS, Micros, SECOND};
use crate::replication::{Position, through_the_wire};
use crate::server::{KEYS, State, Write};
use crate::setup::{Flaw, Manager, Persistence};
use crate::world::{World, note};
use dlock_core::succession::{DiskWork, Found, KeptHolds, Saved};
use dlock_core::{Engine, Origin, Settings};
use std::collections::VecDeque;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Clean,
    Crash,
    /// The machine too, with no word to its peers.
    PowerLoss,
}

/// An RDB file, or the start of an AOF.
#[derive(Clone)]
pub struct Snapshot {
    pub position: Position,
    pub records: [Option<Rc<[u8]>>; KEYS.len()],
}

#[derive(Default)]
pub struct Disk {
    state: Option<Saved>,
    journal: Option<Vec<u8>>,
    /// What the module has sent, and when it will have been synced.
    unsynced: VecDeque<(Micros, DiskWork)>,
    /// For the module's files.
    pub is_full: bool,
    pub snapshot: Option<Snapshot>,
    pub aof: Vec<(Micros, usize, Write)>,
}

impl Disk {
    fn write(&mut self, work: DiskWork) {
        self.state = work.state.map(|it| it.1).or(self.state.take());
        if let Some((_, clears, frames)) = work.journal {
            self.journal.take_if(|_| clears);
            if !frames.is_empty() {
                self.journal.get_or_insert_default().extend(frames);
            }
        }
    }
}

impl World {
    fn boot_id(&self, server: usize) -> ([u8; 1], usize) {
        (self.servers[server].boot_id, usize::from(!self.setup.has(Flaw::NoBootId)))
    }

    pub fn start_disk_work(&mut self, server: usize, stop: Option<bool>) {
        let longest = if self.one_in(16) { 44 * MS } else { 3 * MS };
        let (delay, now, (id, length)) =
            (self.within(200..longest), self.moment(server), self.boot_id(server));
        let it = &mut self.servers[server];
        let work = it.engine.disk_work(stop, it.clocks(&id[..length], self.now), now);
        if self.setup.has(Flaw::HastyDisk) {
            report(&mut it.engine, &work, false, now.time);
        }
        it.disk.unsynced.push_back((self.now + delay, work));
        self.ring(server, Alarm::Disk, delay);
    }

    pub fn wait_for_disk(&mut self, server: usize) {
        self.start_disk_work(server, None);
        self.servers[server].disk.unsynced.iter_mut().for_each(|work| work.0 = self.now);
        self.finish_disk_work(server);
    }

    pub fn finish_disk_work(&mut self, server: usize) {
        let (time, it) = (self.moment(server).time, &mut self.servers[server]);
        if it.disk.is_full {
            it.disk.unsynced.iter().for_each(|(_, work)| report(&mut it.engine, work, true, time));
            return;
        }
        while let Some(&(due, _)) = it.disk.unsynced.front() {
            if self.now < due {
                self.agenda.add(due, Event::Server(server, Alarm::Disk));
                break;
            }
            let (_, work) = it.disk.unsynced.pop_front().expect("it has a front");
            report(&mut it.engine, &work, false, time);
            it.disk.write(work);
        }
        self.send_kept(server);
    }

    pub fn snapshot(&self, server: usize) -> Snapshot {
        let it = &self.servers[server];
        Snapshot {
            position: it.position,
            records: std::array::from_fn(|key| it.dump(key, self.now)),
        }
    }

    /// `BGSAVE`, or `BGREWRITEAOF`.
    pub fn save_data(&mut self, server: usize) {
        note!(self, "{server} saves its data");
        self.servers[server].disk.snapshot = Some(self.snapshot(server));
        self.servers[server].disk.aof.clear();
    }

    pub fn stop(&mut self, server: usize, how: Stop) {
        note!(self, "{server} stops: {how:?}");
        if how == Stop::Clean {
            if self.setup.persistence == Persistence::Rdb {
                self.save_data(server);
            }
            if !self.setup.has(Flaw::NoCleanStop) {
                self.start_disk_work(server, Some(self.setup.persistence != Persistence::Nothing));
            }
        }
        let disk = &mut self.servers[server].disk;
        let all = if disk.is_full { 0 } else { disk.unsynced.len() };
        let written = if how == Stop::Clean { all } else { self.rng.usize(..=all) };
        for (count, (_, mut work)) in (1..=written).zip(std::mem::take(&mut disk.unsynced)) {
            // The state file is written first.
            work.journal.take_if(|_| how != Stop::Clean && count == written && self.rng.bool());
            disk.write(work);
        }
        disk.unsynced.clear();
        if how == Stop::PowerLoss {
            if self.setup.persistence == Persistence::Aof {
                let synced_at = self.now - self.rng.i64(0..2 * SECOND);
                disk.aof.retain(|write| write.0 < synced_at);
            }
            self.servers[server].boot_id[0] += 1;
            self.servers[server].monotonic = -self.now;
            self.cut(1 << server, !(1 << server));
        }
        self.close_links(server);
        (self.servers[server].state, self.servers[server].is_paused) = (State::Down, false);
        self.clients.server_stopped(server);
        self.sentinels.server_stopped(server);
        self.cluster.server_stopped(server);
        self.agenda.add(self.now, Event::Manager);
    }

    pub fn start(&mut self, server: usize) {
        let ((id, length), setup, it) =
            (self.boot_id(server), &self.setup, &mut self.servers[server]);
        let clocks = it.clocks(&id[..length], self.now);
        let mut saved = it.disk.state.clone().map(|saved| through_the_wire(saved, setup.encodes));
        match (setup.flaw, &mut saved) {
            (Some(Flaw::NoStateFile), _) => saved = None,
            (Some(Flaw::NoMembersSaved), Some(saved)) => saved.testament.members.clear(),
            (Some(Flaw::NoTokensSaved), Some(saved)) => {
                (saved.testament.token, saved.ceiling) = (0, 0)
            }
            _ => {}
        }
        let date = saved.as_ref().map_or(clocks.wall_micros, |saved| saved.date(clocks));
        (it.date, it.known_wall) = (date as Micros - clocks.time.0, it.wall - it.monotonic);
        let (now, mut journal) = (it.moment(self.now), Found::Nothing);
        if let Some(bytes) = it.disk.journal.as_mut().filter(|_| !setup.has(Flaw::NoJournal)) {
            let mut holds = KeptHolds::default();
            holds.read(&mut &bytes[..], now).expect("our own journal");
            *bytes = holds.frames().flatten().collect();
            journal = Found::Whole(holds);
        }
        let is_cluster = setup.manager == Manager::Cluster;
        (it.engine, it.keys, it.state) =
            (Engine::new(now.time), Default::default(), State::Running);
        it.serves_from = self.now + if is_cluster { 2 * SECOND } else { 0 };
        it.engine.start_as(it.is_primary(), is_cluster);
        let settings = Settings { confirm_replicas: setup.confirms.into(), ..Settings::default() };
        it.engine.configure(settings, now.time);
        note!(self, "{server} starts, with {saved:?}");
        it.engine.resume(saved.map_or(Found::Nothing, Found::Whole), journal, clocks, now);
        self.load_data(server);
        let is_synced = self.setup.persistence == Persistence::SyncedAof;
        self.servers[server].engine.set_synced_aof(is_synced, now.time);
        self.wake(server);
    }

    fn load_data(&mut self, server: usize) {
        let (has_aof, moment, it) =
            (self.setup.has_aof(), self.moment(server), &mut self.servers[server]);
        let snapshot = it.disk.snapshot.clone();
        self.audit.has_seen_lag |= !it.is_primary() && !has_aof && snapshot.is_some();
        for (key, record) in snapshot.iter().flat_map(|it| it.records.iter().enumerate()) {
            if let Some(record) = record {
                it.load(key, record, if has_aof { Origin::Aof } else { Origin::Rdb }, self.now);
                it.engine.loaded_from_snapshot();
            }
        }
        for (_, key, write) in it.disk.aof.clone() {
            it.replay(key, &write, Origin::Aof, self.now);
        }
        if has_aof || snapshot.is_some() {
            it.engine.data_loaded(has_aof, moment);
        }
        // Only an RDB file says where in the stream it was made.
        match snapshot.map(|it| it.position).filter(|_| !has_aof) {
            Some(position) if !it.is_primary() => it.position = position,
            position => self.new_stream(server, position),
        }
    }
}

fn report(engine: &mut Engine, work: &DiskWork, has_failed: bool, now: dlock_core::Time) {
    let result = |count| if has_failed { Err("the disk is full".into()) } else { Ok(count) };
    work.state.iter().for_each(|it| engine.state_synced(result(it.0), now));
    work.journal.iter().for_each(|it| engine.journal_synced(result(it.0)));
}
