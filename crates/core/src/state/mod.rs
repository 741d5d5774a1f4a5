//! All that one server knows of its locks. It is data, and decides nothing: `rules` does.

mod abandoned;
mod evictions;
mod lock;
mod log;
mod moved;
mod overrides;
pub(crate) mod promises;
mod queues;
mod receipts;
pub(crate) mod sessions;
mod stats;
mod table;
mod tokens;
pub(crate) mod watchdog;

pub use lock::Lock;
pub use log::Log;
pub(crate) use queues::Blocker;
pub use queues::Waiter;
pub use sessions::session_id;
pub use stats::{Histogram, Stats};
pub(crate) use tokens::Tokens;

use crate::limits::MAX_DURATION;
use crate::schedule::Schedule;
use crate::succession::{Data, Rhythm, grace, heir, journal, members, peers, sentinels, window};
use crate::{ClientId, Events, LockId, Millis, Priority, Time};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub max_waiters: u64,
    pub failover_grace: Millis,
    pub restart_grace: Millis,
    /// 0 turns confirmed holds off.
    pub confirm_replicas: u64,
    pub confirm_timeout: Millis,
    pub max_lease: Millis,
    /// Those that are published.
    pub events: Events,
    pub log_max_len: u64,
    /// A wait or a hold of this length is an incident.
    pub log_slower_than: Millis,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_waiters: 1_000_000,
            failover_grace: 45_000,
            restart_grace: 0,
            confirm_replicas: 0,
            confirm_timeout: 2_000,
            max_lease: MAX_DURATION,
            events: Events::ALL,
            log_max_len: 1_024,
            log_slower_than: 10_000,
        }
    }
}

impl Settings {
    pub(crate) const LONGEST_TERM: Millis = 10_000;

    pub(crate) fn protects(&self) -> bool {
        self.failover_grace > 0
    }

    /// The longest lease that a grace waits out. The grace's last third is for the old primary to stop in.
    pub fn ordinary(&self) -> Millis {
        if self.protects() { self.failover_grace * 2 / 3 } else { Millis::MAX }
    }

    /// For how long a primary goes on promising with no word from a member. It leaves a third of
    /// that last third to spare.
    pub(crate) fn term(&self) -> Millis {
        match self.failover_grace * 2 / 9 {
            _ if !self.protects() => Self::LONGEST_TERM,
            term => term.min(Self::LONGEST_TERM),
        }
    }
}

/// Whose waiters and watches are being removed, a few at a time. Those that are left count as gone.
#[derive(Default)]
pub(crate) struct Departures {
    pub closed_clients: BTreeSet<ClientId>,
    /// Everybody's, as the server is no longer the primary.
    pub stepping_down: bool,
}

pub struct Engine {
    pub(crate) settings: Settings,
    pub(crate) stats: Stats,
    pub log: Log,
    pub(crate) schedule: Schedule,
    pub(crate) table: table::Table,
    pub(crate) tokens: tokens::Tokens,
    pub(crate) receipts: receipts::Receipts,
    pub(crate) queues: queues::Queues,
    pub(crate) watchdog: watchdog::Watchdog,
    pub(crate) sessions: sessions::Sessions,
    pub(crate) abandoned: abandoned::Abandoned,
    pub(crate) departures: Departures,
    pub(crate) grace: grace::Grace,
    pub(crate) is_primary: bool,
    pub(crate) heir: heir::Heir,
    pub(crate) members: members::Members,
    pub(crate) rhythm: Rhythm,
    pub(crate) sentinels: sentinels::Sentinels,
    pub(crate) peers: peers::Peers,
    pub(crate) window: window::Window,
    pub(crate) journal: journal::Journal,
    pub(crate) has_synced_aof: bool,
    /// What the state file said of the data that the server is about to load.
    pub(crate) expected_data: Data,
    pub(crate) promises: promises::Promises,
    pub(crate) overrides: overrides::Overrides,
    pub(crate) evictions: evictions::Evictions,
    pub(crate) moved: moved::Moved,
    /// Freed locks that still have holds to drop, and whether each came from `RESTORE`.
    pub(crate) ruins: Vec<(Lock, bool)>,
    /// The bytes that waiters may take, and so may each other kind of note.
    pub(crate) memory_share: usize,
}

impl Engine {
    pub fn new(started_at: Time) -> Self {
        Self {
            settings: Default::default(),
            stats: Default::default(),
            log: Log::new(Settings::default().log_max_len),
            schedule: Default::default(),
            table: Default::default(),
            tokens: Default::default(),
            receipts: Default::default(),
            queues: Default::default(),
            watchdog: Default::default(),
            sessions: Default::default(),
            abandoned: Default::default(),
            departures: Default::default(),
            grace: grace::Grace::new(Some(started_at)),
            is_primary: true,
            heir: Default::default(),
            members: Default::default(),
            rhythm: Default::default(),
            sentinels: Default::default(),
            peers: Default::default(),
            window: Default::default(),
            journal: Default::default(),
            has_synced_aof: false,
            expected_data: Data::Unsynced,
            promises: Default::default(),
            overrides: Default::default(),
            evictions: Default::default(),
            moved: Default::default(),
            ruins: Vec::new(),
            memory_share: usize::MAX,
        }
    }

    /// Call it before [`Self::resume`].
    pub fn start_as(&mut self, is_primary: bool, is_cluster: bool) {
        (self.is_primary, self.peers.is_cluster) = (is_primary, is_cluster);
    }

    pub fn member_count(&self) -> usize {
        self.members.count()
    }

    pub fn confirmer_count(&self) -> usize {
        self.members.confirming_count()
    }

    /// It has a primary or replicas, or did lately.
    pub fn is_in_group(&self) -> bool {
        !self.is_primary || !self.members.is_alone() || self.sentinels.count() > 0
    }

    pub fn has_sentinels(&self) -> bool {
        self.sentinels.is_watched() || self.sentinels.count() > 0
    }

    pub fn sentinel_count(&self) -> u32 {
        self.sentinels.count()
    }

    pub fn lock(&self, id: LockId) -> Option<&Lock> {
        self.table.get(id)
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    pub fn hold_count(&self) -> usize {
        self.table.hold_count()
    }

    /// 0 if nothing is held.
    pub fn oldest_hold_ms(&mut self, now: Time) -> Millis {
        now.ms_since(self.table.first_grant())
    }

    pub fn waiter_count(&self) -> usize {
        self.queues.total()
    }

    /// How many holds `AUTORENEW` keeps.
    pub fn watch_count(&self) -> usize {
        self.watchdog.count()
    }

    pub fn session_count(&self) -> usize {
        self.sessions.open.len()
    }

    /// How many outcomes the sessions have not acknowledged, with those that await a promise.
    pub fn outcome_count(&self) -> usize {
        self.sessions.letters.len() + self.sessions.deferred.len()
    }

    pub fn abandoned_count(&self) -> usize {
        self.abandoned.count()
    }

    /// How many names are withheld because their lock was evicted.
    pub fn eviction_count(&self) -> usize {
        self.evictions.count()
    }

    pub fn eviction_bytes(&self) -> usize {
        self.evictions.bytes()
    }

    pub fn grace_ms_left(&self, now: Time) -> Millis {
        self.grace.ms_left(now)
    }

    /// When the first job of this priority is due.
    #[inline]
    pub fn next_due(&self, priority: Priority) -> Time {
        self.schedule.earliest(priority)
    }

    /// The first of those for the priorities that need keys.
    #[inline]
    pub fn next_due_with_keys(&self) -> Time {
        self.schedule.earliest_with_keys()
    }

    /// The one way for a lock to go, so that nothing keeps its id.
    #[inline]
    pub(crate) fn remove_lock(&mut self, id: LockId) -> Option<Lock> {
        self.moved.forget(id, &mut self.schedule);
        self.table.remove(id, &mut self.schedule)
    }
}
