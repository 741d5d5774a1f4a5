//! The state of all locks on one server, and the rules that change it.

mod chores;
mod commands;
mod outside;
mod replay;
mod tasks;
mod turn;
mod view;

pub use commands::Acquired;
pub use replay::Origin;
pub use tasks::{Found, Task};
pub use turn::Turn;
pub use view::View;

use crate::grace::Grace;
use crate::name::ByName;
use crate::queue::Queues;
use crate::receipts::Receipts;
use crate::table::Table;
use crate::tokens::Tokens;
use crate::watchdog::Watchdog;
use crate::{ClientId, Lock, LockId, Millis, OwnedName, Time};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub max_waiters: u64,
    pub failover_grace: Millis,
    pub restart_grace: Millis,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_waiters: 1_000_000, failover_grace: 40_000, restart_grace: 0 }
    }
}

/// Counts what this server decided itself, not what it replayed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub grants: u64,
    /// Grants that came after a wait.
    pub contended_grants: u64,
    pub releases: u64,
    pub expiries: u64,
    pub timeouts: u64,
    pub overrides: u64,
    /// Over the waits that ended in a grant or a time-out.
    pub wait_micros: u128,
    /// Over the holds that were released or ran out.
    pub hold_micros: u128,
}

pub struct Engine {
    table: Table,
    queues: Queues,
    watchdog: Watchdog,
    tokens: Tokens,
    receipts: Receipts,
    grace: Grace,
    settings: Settings,
    stats: Stats,
    /// Names that lost their lock from outside and have not been looked at since, each with the
    /// time at which its leases would have ended.
    overridden: ByName<Time>,
    /// Names whose lock was evicted, each with the time until which it counts as taken.
    withheld: ByName<Time>,
    /// Names to look at, and when.
    agenda: BTreeSet<(Time, OwnedName)>,
    sweep: tasks::Sweep,
    /// Locks that exist, but not under the name that they remember.
    strays: BTreeSet<LockId>,
    /// The strays that have not been looked for in the other databases.
    new_strays: BTreeSet<LockId>,
    /// Locks from `RESTORE`, whose leases the AOF has yet to learn.
    restored: BTreeSet<LockId>,
    /// Closed connections whose places and watches are not all removed yet.
    closed_clients: BTreeSet<ClientId>,
    /// The waiters and watches of a former primary are not all removed yet.
    stepping_down: bool,
    /// Rotates, so that no kind of task starves another.
    task_kind: usize,
}

impl Engine {
    pub fn new(started_at: Time) -> Self {
        Self {
            table: Table::default(),
            queues: Queues::default(),
            watchdog: Watchdog::default(),
            tokens: Tokens::default(),
            receipts: Receipts::default(),
            grace: Grace::new(started_at),
            settings: Settings::default(),
            stats: Stats::default(),
            overridden: ByName::default(),
            withheld: ByName::default(),
            agenda: BTreeSet::new(),
            sweep: tasks::Sweep::default(),
            strays: BTreeSet::new(),
            new_strays: BTreeSet::new(),
            restored: BTreeSet::new(),
            closed_clients: BTreeSet::new(),
            stepping_down: false,
            task_kind: 0,
        }
    }

    pub fn lock(&self, id: LockId) -> Option<&Lock> {
        self.table.get(id)
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        self.update_grace();
    }

    fn update_grace(&mut self) {
        self.grace.update(&self.settings);
        self.sweep.restart_at(self.grace.ends_at());
    }

    pub fn stats(&self) -> Stats {
        self.stats
    }

    pub fn hold_count(&self) -> usize {
        self.table.hold_count()
    }

    pub fn waiter_count(&self) -> usize {
        self.queues.total()
    }

    pub fn grace_ms_left(&self, now: Time) -> Millis {
        self.grace.ms_left(now)
    }

    fn look_soon(&mut self, name: impl Into<OwnedName>) {
        self.agenda.insert((Time::AT_ONCE, name.into()));
    }
}
