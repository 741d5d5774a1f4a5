//! One server of the group: an engine, and replication as Redis does it.

use crate::host::{Command, Host};
use dlock_core::{History, Replica, Settings, StreamPosition};

pub const KEYS: [&str; 2] = ["a", "b"];

/// What an RDB file has.
#[derive(Clone)]
pub struct Snapshot {
    history: History,
    log: Vec<Command>,
    locks: Vec<(&'static str, Vec<u8>)>,
}

pub struct Node {
    pub host: Host,
    /// The whole stream. An offset counts commands.
    pub log: Vec<Command>,
    /// Where the stream had got to when this server was last promoted.
    pub old_end: Option<StreamPosition>,
    /// Whom it is told to replicate, and whether that link is up.
    pub primary: Option<(usize, bool)>,
    /// Frozen or crashed.
    pub is_down: bool,
    /// It gets nothing from its primary.
    pub is_cut: bool,
    /// Its primary gets nothing from it.
    pub is_mute: bool,
    pub snapshot: Option<Snapshot>,
}

pub fn address(node: usize) -> Box<[u8]> {
    [node as u8].into()
}

impl Node {
    pub fn start(settings: Settings, ms: u64) -> Self {
        let mut host = Host::new();
        (host.ms, host.engine) = (ms, dlock_core::Engine::new(crate::host::at(ms).time));
        host.engine.configure(settings);
        let (log, old_end, primary, snapshot) = Default::default();
        Self {
            host,
            log,
            old_end,
            primary,
            is_down: false,
            is_cut: false,
            is_mute: false,
            snapshot,
        }
    }

    pub fn position(&self) -> StreamPosition {
        StreamPosition { history: self.host.history, offset: self.log.len() as u64 }
    }

    /// Runs the timer, and puts all that the server has done in its stream.
    pub fn work(&mut self) {
        self.host.run_timer();
        self.log.append(&mut self.host.stream);
        self.host.events.clear();
        self.host.wakes.retain(|wake| matches!(wake.2, dlock_core::Outcome::Granted(_)));
    }

    pub fn promote(&mut self, history: History) {
        let end = self.position();
        (self.primary, self.old_end, self.snapshot) = (None, Some(end), None);
        (self.host.is_primary, self.host.history) = (true, history);
        self.host.engine.promoted(end, 0, self.host.now().time);
    }

    pub fn follow(&mut self, primary: usize) {
        self.log.append(&mut self.host.stream);
        (self.primary, self.host.is_primary) = (Some((primary, false)), false);
        self.host.followers.clear();
        self.host.engine.demoted();
        self.host.run_timer();
    }

    pub fn can_resume(&self, from: StreamPosition) -> bool {
        let covers = |end: StreamPosition| end.history == from.history && from.offset <= end.offset;
        covers(self.position()) || self.old_end.is_some_and(covers)
    }

    pub fn drop_follower(&mut self, node: usize) {
        self.host.followers.retain(|follower| follower.address != address(node));
        self.host.engine.replicas_changed(&self.host.followers, None, self.host.now().time);
    }

    pub fn add_follower(&mut self, node: usize, resync: Option<dlock_core::Resync>) {
        self.host.followers.push(Replica { address: address(node), offset: 0 });
        self.host.engine.replicas_changed(&self.host.followers, resync, self.host.now().time);
    }

    pub fn save(&self) -> Snapshot {
        let locks = KEYS.into_iter().filter_map(|key| Some((key, self.host.dump(key)?))).collect();
        Snapshot { history: self.host.history, log: self.log.clone(), locks }
    }

    pub fn load(&mut self, snapshot: Snapshot) {
        self.host.engine.full_sync_started();
        KEYS.into_iter().for_each(|key| self.host.run(&Command::Del(key.into())));
        for (key, record) in snapshot.locks {
            self.host.run(&Command::Restore(key.into(), record));
        }
        self.host.engine.flushed(None, self.host.now().time);
        (self.host.history, self.log, self.old_end) = (snapshot.history, snapshot.log, None);
    }
}
