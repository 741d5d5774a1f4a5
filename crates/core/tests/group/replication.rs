//! Replication as Redis does it: streams, acknowledgements, syncs and changes of role.

use crate::agenda::{Alarm, Event, MS, Micros, SECOND};
use crate::server::{KEYS, State, Write};
use crate::setup::Flaw;
use crate::world::{World, note};
use dlock_core::Origin;
use dlock_core::succession::{Heartbeat, Pulse, Question, Replica, StreamPosition, Wire};

const ENTRY_BYTES: u64 = 100;
const SELECT_BYTES: u64 = 23;
const REPL_TIMEOUT: Micros = 60 * SECOND;
/// The place of a client that acts as a replica, and acknowledges offset 0.
pub const BACKUP_TOOL: usize = 15;

pub enum Entry {
    Write(usize, Write),
    Heartbeat(Box<Heartbeat>),
    GetAck,
}

/// What a primary has written under one replication id.
pub struct Stream {
    /// The stream that it goes on from, and that one's length.
    pub parent: Option<usize>,
    start: usize,
    entries: Vec<(Micros, Entry)>,
}

/// So many entries into a stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub stream: usize,
    pub index: usize,
}

impl Position {
    fn offset(self) -> u64 {
        self.index as u64 * ENTRY_BYTES
    }

    fn for_engine(self) -> StreamPosition {
        let mut history = [0; 40];
        history[..8].copy_from_slice(&(self.stream as u64).to_le_bytes());
        StreamPosition { history, offset: self.offset() }
    }
}

/// A primary's end of a connection.
pub struct Link {
    id: u64,
    pub replica: usize,
    acked_at: Micros,
    /// An acknowledgement that the primary has yet to get or to read.
    unread: Option<u64>,
    is_closed: bool,
}

pub fn through_the_wire<T: Wire>(value: T, encodes: bool) -> T {
    if encodes { T::decode(&value.encode()).expect("what we encoded") } else { value }
}

impl World {
    /// A new replication id, which goes on from the server's position if that is known.
    pub fn new_stream(&mut self, server: usize, from: Option<Position>) {
        let (parent, start) = (from.map(|it| it.stream), from.map_or(0, |it| it.index));
        self.servers[server].position = Position { stream: self.streams.len(), index: start };
        self.streams.push(Stream { parent, start, entries: Vec::new() });
    }

    pub fn append(&mut self, server: usize, entry: Entry) {
        let position = &mut self.servers[server].position;
        self.streams[position.stream].entries.push((self.now, entry));
        position.index += 1;
        for link in self.servers[server].links.iter().filter(|it| it.replica != BACKUP_TOOL) {
            let due = self.now + self.servers[link.replica].lag;
            self.agenda.add(due, Event::Server(link.replica, Alarm::Stream));
        }
    }

    /// The server's primary and its place among that one's links, if both ends are open.
    pub fn link_of(&self, replica: usize) -> Option<(usize, usize)> {
        let (primary, id) = self.servers[replica].primary.zip(self.servers[replica].uplink)?;
        Some((primary, self.servers[primary].links.iter().position(|link| link.id == id)?))
    }

    pub fn read_stream(&mut self, server: usize) {
        let Some((primary, _)) = self.link_of(server).filter(|it| !self.is_cut(server, it.0))
        else {
            return;
        };
        while self.servers[server].position.index < self.servers[primary].position.index {
            let (now, it) = (self.now, &mut self.servers[server]);
            let mut stream = &self.streams[it.position.stream];
            while it.position.index < stream.start {
                stream = &self.streams[stream.parent.expect("a stream that goes on from another")];
            }
            let (sent_at, entry) = &stream.entries[it.position.index - stream.start];
            if now < sent_at + it.lag {
                return self.agenda.add(sent_at + it.lag, Event::Server(server, Alarm::Stream));
            }
            self.audit.has_seen_lag |= sent_at + 2 * SECOND < now;
            let start = it.position.offset();
            it.position.index += 1;
            match entry {
                Entry::Write(key, write) => {
                    it.replay(*key, write, Origin::Replication, now);
                    it.disk.aof.extend(self.setup.has_aof().then(|| (now, *key, write.clone())));
                }
                Entry::Heartbeat(heartbeat) => {
                    let is_mute =
                        self.setup.has(Flaw::NoProof) && heartbeat.question != Question::HasModule;
                    let heartbeat = through_the_wire((**heartbeat).clone(), self.setup.encodes);
                    if it.engine.heard(Some(heartbeat), it.moment(now)) && !is_mute {
                        let has_select = it.position.index.is_multiple_of(7);
                        self.acknowledge(server, start + u64::from(has_select) * SELECT_BYTES);
                    }
                }
                Entry::GetAck => self.acknowledge(server, start),
            }
        }
    }

    fn acknowledge(&mut self, replica: usize, offset: u64) {
        let Some((primary, index)) = self.link_of(replica) else { return };
        let (arrives, it) = (self.reaches(replica, primary), &mut self.servers[primary]);
        if !arrives {
            it.links[index].unread = Some(offset);
            return;
        }
        it.links[index].acked_at = self.now;
        it.replicas[index].offset = it.replicas[index].offset.max(offset);
        if it.engine.awaits_replicas() {
            self.ring(primary, Alarm::Sockets, 50);
        }
    }

    /// A connection is seen to be closed only after all that it held has been read.
    pub fn read_links(&mut self, server: usize) {
        for index in (0..self.servers[server].links.len()).rev() {
            if self.is_cut(server, self.servers[server].links[index].replica) {
                continue;
            }
            let it = &mut self.servers[server];
            if let Some(offset) = it.links[index].unread.take() {
                it.links[index].acked_at = self.now;
                it.replicas[index].offset = it.replicas[index].offset.max(offset);
                let delay = self.within(100..5 * MS);
                self.ring(server, Alarm::Sockets, delay);
            } else if it.links[index].is_closed {
                self.remove_link(server, index);
            }
        }
    }

    pub fn add_link(&mut self, server: usize, replica: usize) -> u64 {
        self.connections += 1;
        let (id, time, it) =
            (self.connections, self.moment(server).time, &mut self.servers[server]);
        let address = [if self.setup.shares_address { 0 } else { replica as u8 }].into();
        it.links.push(Link { id, replica, acked_at: self.now, unread: None, is_closed: false });
        it.replicas.push(Replica { address, offset: 0 });
        it.engine.observe(&it.replicas, time);
        self.before_sleep(server);
        id
    }

    pub fn remove_link(&mut self, server: usize, index: usize) {
        note!(self, "{server} loses its link to {}", self.servers[server].links[index].replica);
        let (time, it) = (self.moment(server).time, &mut self.servers[server]);
        it.links.remove(index);
        it.replicas.remove(index);
        it.engine.observe(&it.replicas, time);
        self.before_sleep(server);
    }

    pub fn close_uplink(&mut self, server: usize) {
        if let Some((primary, index)) = self.link_of(server) {
            self.servers[primary].links[index].is_closed = true;
            self.ring(primary, Alarm::Sockets, 100);
        }
        (self.servers[server].uplink, self.servers[server].full_sync_at) = (None, None);
    }

    pub fn close_links(&mut self, server: usize) {
        self.close_uplink(server);
        self.servers[server].links.clear();
        self.servers[server].replicas.clear();
    }

    /// Once a second.
    pub fn tend_links(&mut self, server: usize) {
        let it = &self.servers[server];
        let is_dead = |link: &Link| {
            link.replica != BACKUP_TOOL
                && link.unread.is_none()
                && link.acked_at + REPL_TIMEOUT < self.now
        };
        match it.primary {
            None => it.links.iter().position(is_dead).map_or((), |it| self.remove_link(server, it)),
            Some(_) if self.link_of(server).is_some() => {
                self.acknowledge(server, it.position.offset())
            }
            Some(primary) => self.connect(server, primary),
        }
    }

    fn connect(&mut self, server: usize, primary: usize) {
        if !self.reaches(server, primary) || !self.servers[primary].is_primary() {
            return self.close_uplink(server);
        }
        let (ours, theirs) = (self.servers[server].position, self.servers[primary].position);
        let stream = &self.streams[theirs.stream];
        let is_partial = ours.stream == theirs.stream
            || (stream.parent == Some(ours.stream) && ours.index <= stream.start);
        match self.servers[server].full_sync_at {
            None if is_partial => self.servers[server].position.stream = theirs.stream,
            // `repl-diskless-sync-delay` is 5 s, unless the sync goes by way of the disk.
            None => {
                let delay = if self.rng.bool() { 5 * SECOND } else { 0 };
                self.servers[server].full_sync_at = Some(self.now + delay);
                return self.ring(server, Alarm::Cron, 50 * MS);
            }
            Some(due) if self.now < due => return,
            Some(_) => self.sync_in_full(server, primary),
        }
        note!(self, "{server} follows {primary}, partial: {is_partial}");
        let (time, id) = (self.moment(server).time, self.add_link(primary, server));
        let it = &mut self.servers[server];
        (it.uplink, it.full_sync_at) = (Some(id), None);
        it.engine.linked(time);
        self.ring(server, Alarm::Stream, 100);
        if primary == self.leader {
            self.audit.pause.replica_came(server, is_partial, self.now);
        }
    }

    fn sync_in_full(&mut self, server: usize, primary: usize) {
        let (snapshot, time) = (self.snapshot(primary), self.moment(server).time);
        let it = &mut self.servers[server];
        it.engine.full_sync_started();
        it.engine.flush_journal(None);
        for key in 0..KEYS.len() {
            it.keys[key].take().inspect(|&id| it.engine.freed(id, time));
            snapshot.records[key]
                .iter()
                .for_each(|record| it.load(key, record, Origin::Replication, self.now));
        }
        it.engine.flushed(None, time);
        it.position = snapshot.position;
        if self.setup.has_aof() {
            self.save_data(server);
        } else {
            // The RDB file is the primary's own, with its dates.
            it.disk.snapshot = Some(snapshot);
        }
    }

    pub fn pulse(&mut self, server: usize) {
        let (now, it) = (self.moment(server), &mut self.servers[server]);
        let mut ages = [0; 8];
        for (age, link) in ages.iter_mut().zip(&it.links) {
            let seconds = |time: Micros| (time + it.wall) / SECOND;
            *age = (seconds(self.now) - seconds(link.acked_at) + 1) as u64 * 1_000;
        }
        let StreamPosition { history, offset } = it.position.for_engine();
        let (replicas, ages) = (&it.replicas[..], &ages[..it.links.len()]);
        let pulse = Pulse { history, offset, replicas, ages, may_send: !it.is_paused };
        if let Some(mut heartbeat) = it.engine.pulse(&pulse, now) {
            match self.setup.flaw {
                Some(Flaw::NoTokensInHeartbeats) => heartbeat.testament.token = 0,
                Some(Flaw::NoGraceInHeartbeats) => heartbeat.testament.grace_left = 0,
                Some(Flaw::NoDoubt) => heartbeat.term = Some(0),
                _ => {}
            }
            self.append(server, Entry::Heartbeat(Box::new(heartbeat)));
        }
        self.ask_peers(server);
    }

    pub fn poll_replicas(&mut self, server: usize) {
        let (time, it) = (self.moment(server).time, &mut self.servers[server]);
        let offset = it.position.offset();
        if !it.is_primary() {
            return;
        }
        if self.setup.has(Flaw::FalseAcks) {
            it.replicas.iter_mut().for_each(|replica| replica.offset = offset);
        }
        if it.engine.close_batch(offset) && !it.is_paused {
            self.append(server, Entry::GetAck);
        }
        let it = &mut self.servers[server];
        it.engine.observe(&it.replicas, time);
        self.send_kept(server);
    }

    pub fn promote(&mut self, server: usize) {
        note!(self, "{server} is promoted at {:?}", self.servers[server].position);
        self.close_links(server);
        let (now, end) = (self.moment(server), self.servers[server].position);
        self.new_stream(server, Some(end));
        let it = &mut self.servers[server];
        it.primary = None;
        it.engine.promoted(end.for_engine(), now);
        if self.setup.has(Flaw::NoGrace) {
            it.engine.end_grace(now.time);
        }
        let old = std::mem::replace(&mut self.leader, server);
        self.expect_failover_pause(old);
        self.before_sleep(server);
        self.hurry_clients();
    }

    /// `REPLICAOF`.
    pub fn follow(&mut self, server: usize, primary: usize) {
        if self.servers[server].primary == Some(primary) {
            return;
        }
        self.close_links(server);
        self.servers[server].primary = Some(primary);
        note!(self, "{server} is to follow {primary}, from {:?}", self.servers[server].position);
        let (time, it) = (self.moment(server).time, &mut self.servers[server]);
        let mut end = it.position.for_engine();
        end.offset *= u64::from(!self.setup.has(Flaw::FalseProof));
        it.is_paused = false;
        if it.state != State::Down {
            it.engine.demoted(end, time);
            self.ring(server, Alarm::Cron, MS);
            self.before_sleep(server);
        }
    }
}
