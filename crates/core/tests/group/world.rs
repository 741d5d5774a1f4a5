//! The servers, the network between them, and the loop that runs them.

use crate::agenda::{ALARMS, Agenda, Alarm, Event, MS, Micros, SECOND};
use crate::audit::Audit;
use crate::clients::Clients;
use crate::cluster::Cluster;
use crate::replication::Stream;
use crate::sentinel::Sentinels;
use crate::server::{Server, State};
use crate::setup::{Manager, Setup};
use fastrand::Rng;
use std::ops::Range;

/// Servers come first, and then Sentinels.
pub const PLACES: usize = 16;

/// A bit for each place on the network.
pub type Places = u16;

/// Adds a line to the story of a run that is being told.
macro_rules! note {
    ($world:expr, $($words:tt)*) => {
        if let Some(mut story) = $world.story.take() {
            story.push(format!("{:.4} {}", $world.now as f64 / 1e6, format_args!($($words)*)));
            $world.story = Some(story);
        }
    };
}
pub(crate) use note;

pub struct World {
    pub rng: Rng,
    pub setup: Setup,
    pub now: Micros,
    pub agenda: Agenda,
    pub servers: Vec<Server>,
    pub streams: Vec<Stream>,
    /// For each place, those that it cannot reach.
    cuts: [Places; PLACES],
    /// The server that was last chosen to serve the locks.
    pub leader: usize,
    pub sentinels: Sentinels,
    pub cluster: Cluster,
    pub clients: Clients,
    pub audit: Audit,
    /// Connections are numbered.
    pub connections: u64,
    pub story: Option<Vec<String>>,
}

impl World {
    pub fn new(setup: Setup, mut rng: Rng, tells_story: bool) -> Self {
        let size = setup.replicas + 1;
        // The locks move between two shards, and a third only votes.
        let count = if setup.manager == Manager::Cluster { 2 * size + 1 } else { size };
        let server = |index| {
            let primary = Some(index - index % size).filter(|&primary| primary != index);
            Server::new(index / size, primary, &mut rng)
        };
        let servers: Vec<_> = (0..count).map(server).collect();
        let mut world = Self {
            sentinels: Sentinels::new(&setup, &mut rng),
            cluster: Cluster::new(count, size),
            rng,
            setup,
            now: 0,
            agenda: Agenda::new(count),
            servers,
            streams: Vec::new(),
            cuts: [0; PLACES],
            leader: 0,
            clients: Clients::default(),
            audit: Audit::default(),
            connections: 0,
            story: tells_story.then(Vec::new),
        };
        for server in 0..count {
            world.step_wall_clock(server, -60 * SECOND..60 * SECOND);
            world.start(server);
        }
        world.audit.has_seen_lag = world.setup.has_wrong_clocks;
        world.agenda.add(0, Event::Hello);
        world
    }

    pub fn within(&mut self, span: Range<Micros>) -> Micros {
        self.rng.i64(span)
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    /// The servers of the same shard, with this one.
    pub fn shard_of(&self, server: usize) -> Range<usize> {
        let first = self.servers[server].shard * (self.setup.replicas + 1);
        first..self.servers.len().min(first + self.setup.replicas + 1)
    }

    pub fn others(&self, server: usize) -> impl Iterator<Item = usize> + use<> {
        self.shard_of(server).filter(move |&other| other != server)
    }

    pub fn is_cut(&self, from: usize, to: usize) -> bool {
        self.cuts[from] >> to & 1 == 1
    }

    /// Whether this server would answer.
    pub fn reaches(&self, from: usize, server: usize) -> bool {
        self.servers[server].state == State::Running && !self.is_cut(from, server)
    }

    pub fn cut(&mut self, some: Places, others: Places) {
        note!(self, "{some:b} is cut from {others:b}");
        for (place, cuts) in self.cuts.iter_mut().enumerate() {
            *cuts |= if some >> place & 1 == 1 { others } else { 0 };
            *cuts |= if others >> place & 1 == 1 { some } else { 0 };
        }
        self.agenda.add(self.now, Event::Manager);
    }

    pub fn heal(&mut self) {
        if std::mem::take(&mut self.cuts) != [0; PLACES] {
            note!(self, "the network is whole");
            (0..self.servers.len()).for_each(|server| self.wake(server));
        }
    }

    /// The server sees to all that has waited for it, in any order.
    pub fn wake(&mut self, server: usize) {
        for alarm in ALARMS {
            let delay = self.within(1..5 * MS);
            self.ring(server, alarm, delay);
        }
        self.agenda.add(self.now + 5 * MS, Event::Manager);
    }

    pub fn ring(&mut self, server: usize, alarm: Alarm, delay: Micros) {
        self.agenda.add(self.now + delay, Event::Server(server, alarm));
    }

    pub fn step_wall_clock(&mut self, server: usize, span: Range<Micros>) {
        if self.setup.has_wrong_clocks {
            let step = self.within(span) / [1, 1, 20, 1_000][self.rng.usize(..4)];
            note!(self, "{server}: the wall clock steps by {step}");
            self.servers[server].wall += step;
        }
    }

    pub fn pass(&mut self, span: Micros) {
        let end = self.now + span;
        while let Some((due, event)) = self.agenda.take_by(end) {
            if self.audit.violation.is_some() {
                break;
            }
            self.now = self.now.max(due);
            match event {
                Event::Client => self.next_client(),
                Event::Probe => self.probe(),
                Event::Hello => self.next_hello(),
                Event::Manager => self.manage(),
                Event::Server(server, alarm) => self.on_alarm(server, alarm),
            }
        }
        self.now = self.now.max(end);
    }

    pub fn pass_some(&mut self, span: Range<Micros>) {
        let span = self.within(span);
        self.pass(span);
    }

    /// Says whether it came true in time.
    pub fn wait_until(&mut self, longest: Micros, is_true: impl Fn(&Self) -> bool) -> bool {
        let (start, mut step) = (self.now, 10 * MS);
        while !is_true(self) && self.now < start + longest && self.audit.violation.is_none() {
            self.pass(step);
            step = (2 * step).min(SECOND / 2);
        }
        is_true(self)
    }

    fn manage(&mut self) {
        let is_busy = match self.setup.manager {
            Manager::Nobody => false,
            Manager::Sentinel => self.run_sentinels(),
            Manager::Cluster => self.run_cluster(),
        };
        if is_busy {
            let rest = self.within(100 * MS..400 * MS);
            self.agenda.add(self.now + rest, Event::Manager);
        }
    }

    fn on_alarm(&mut self, server: usize, alarm: Alarm) {
        if self.servers[server].state != State::Running {
            return;
        }
        match alarm {
            Alarm::Timer => self.run_timer(server),
            Alarm::Stream => self.read_stream(server),
            Alarm::Sockets => {
                self.read_links(server);
                self.read_held_hellos(server);
                self.read_held_messages(server);
            }
            Alarm::Cron => self.run_cron(server),
            Alarm::Disk => self.finish_disk_work(server),
        }
        self.before_sleep(server);
    }
}
