//! One file for each thing that is measured.

mod background;
mod churn;
mod clients;
mod cost;
mod crowds;
mod etcd;
mod growth;
mod hot;
mod keys;
mod lateness;
mod log;
mod long;
mod memory;
mod renewal;
mod rust;
mod session;
mod sessions;
mod stall;
mod tangle;

use crate::locks::{Kind, Lock};
use crate::report::Findings;
use crate::stats::{Series, interleave};
use clap::ValueEnum;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, ValueEnum)]
pub enum Section {
    /// The primary's CPU for a pair, against the server's own lock, also on Redis 8 and Valkey 9
    Cost,
    /// Memory for a million locks, and its return, on the same servers
    Memory,
    /// Confirmed holds and long leases, against the lock of etcd
    Etcd,
    /// The Java client against Redisson
    Java,
    /// The Go client against redsync
    Go,
    /// The Node client against node-redlock
    Node,
    /// The Python client against redis-py's Lock
    Python,
    /// The Rust client against raw commands, and on a hot lock
    Rust,
    /// Confirmed requests that share one connection, against one at a time
    Session,
    /// Long leases against ordinary ones, with and without replicas
    Long,
    /// One lock with 8, 64 and 512 contenders
    Hot,
    /// How late the end of a lease is announced, among a million locks
    Lateness,
    /// The longest pause when a million locks end together
    Stall,
    /// The cost of each command at a million locks, against 100,000
    Growth,
    /// The cost of a key in requests for 10, 100 and 1,000
    Keys,
    /// The cost of a request on a lock with 100,000 holders and waiters, against 1,000
    Crowds,
    /// The cost of a request among 10,000 sessions, against 1,000
    Sessions,
    /// Another client's PING, among 10,000 waiters for overlapping keys
    Tangle,
    /// Whether 100,000 AUTORENEW holds survive a flood of other commands
    Renewal,
    /// How many keys pile up when short leases are left to run out
    Churn,
    /// The timer's CPU in a cluster that is down, and after a lock is renamed
    Background,
    /// Instructions that the log of incidents adds
    Log,
}

impl Section {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no section is hidden").get_name().into()
    }

    /// Those sections come first.
    pub fn has_a_rival(self) -> bool {
        self < Self::Rust
    }

    pub fn run(self, plan: &Plan) -> Findings {
        match self {
            Self::Cost => cost::run(plan),
            Self::Etcd => etcd::run(plan),
            Self::Java => clients::run(plan, &clients::JAVA),
            Self::Go => clients::run(plan, &clients::GO),
            Self::Node => clients::run(plan, &clients::NODE),
            Self::Python => clients::run(plan, &clients::PYTHON),
            Self::Rust => rust::run(plan),
            Self::Session => session::run(plan),
            Self::Long => long::run(plan),
            Self::Hot => hot::run(plan),
            Self::Memory => memory::run(plan),
            Self::Lateness => lateness::run(plan),
            Self::Stall => stall::run(plan),
            Self::Growth => growth::run(plan),
            Self::Keys => keys::run(plan),
            Self::Crowds => crowds::run(plan),
            Self::Sessions => sessions::run(plan),
            Self::Tangle => tangle::run(plan),
            Self::Renewal => renewal::run(plan),
            Self::Churn => churn::run(plan),
            Self::Background => background::run(plan),
            Self::Log => log::run(plan),
        }
    }
}

/// The size of a run. The counts of rounds are odd, so that a median is the middle one.
pub struct Plan {
    pub rounds: usize,
    /// For measurements that take seconds each.
    pub slow_rounds: usize,
    pub locks: usize,
    quick: bool,
    /// Where callgrind's profiles are kept.
    out: PathBuf,
}

impl Plan {
    pub fn new(quick: bool, out: PathBuf) -> Self {
        let (rounds, slow_rounds, locks) = if quick { (1, 1, 20_000) } else { (7, 3, 1_000_000) };
        Self { rounds, slow_rounds, locks, quick, out }
    }

    fn count(&self, full: usize) -> usize {
        if self.quick { full / 10 } else { full }
    }

    fn millis(&self, full: usize) -> Duration {
        Duration::from_millis(self.count(full) as u64)
    }
}

/// What each contender did in each round.
struct Results<R>(Vec<(Kind, Vec<R>)>);

impl<R> Results<R> {
    fn measure(rounds: usize, locks: &[Lock], measure: impl FnMut(&Lock) -> R) -> Self {
        Self(locks.iter().map(|lock| lock.kind).zip(interleave(rounds, locks, measure)).collect())
    }

    fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.0.iter().map(|(kind, _)| *kind)
    }

    fn series(&self, kind: Kind, value: impl Fn(&R) -> f64) -> Series {
        let (_, rounds) = self.0.iter().find(|entry| entry.0 == kind).expect("a measured kind");
        Series::of(rounds, value)
    }
}

/// The name of a `SET` lock where it does not matter how it is released.
fn holder_name(kind: Kind) -> String {
    if kind == Kind::SetDel { "SET NX PX" } else { kind.name() }.into()
}
