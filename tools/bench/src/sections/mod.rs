//! One file for each thing that is measured.

mod background;
mod churn;
mod confirmed;
mod crowds;
mod deployed;
mod etcd;
mod growth;
mod hot;
mod instructions;
mod keys;
mod lateness;
mod log;
mod long;
mod memory;
mod pairs;
mod python;
mod redisson;
mod renewal;
mod rust;
mod session;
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
    /// Server CPU for a pair with a replica, an AOF and an event, against a Lua lock
    Deployed,
    /// The Java client against Redisson (needs a JDK and Maven)
    Redisson,
    /// Confirmed holds on three servers, against the lock of etcd on three
    Etcd,
    /// Confirmed holds against unconfirmed ones
    Confirmed,
    /// Confirmed requests that share one connection, against one at a time
    Session,
    /// Long leases against ordinary ones, with and without replicas
    Long,
    /// The Rust client against raw commands, and on a hot lock
    Rust,
    /// The Python package against redis-py's Lock
    Python,
    /// Instructions for a pair, counted by callgrind
    Instructions,
    /// Server CPU for a pipelined pair, also with a replica, AOF and notifications
    Pipelined,
    /// Pairs with one command in flight on each connection
    Unpipelined,
    /// One lock with 8, 64 and 512 contenders
    Hot,
    /// Memory for a million locks, and its return
    Memory,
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

    /// Whether it measures a server with a replica, an AOF and events. Those sections come first.
    pub fn is_deployed(self) -> bool {
        self < Self::Instructions
    }

    pub fn run(self, plan: &Plan) -> Findings {
        match self {
            Self::Deployed => deployed::run(plan),
            Self::Redisson => redisson::run(plan),
            Self::Etcd => etcd::run(plan),
            Self::Confirmed => confirmed::run(plan),
            Self::Session => session::run(plan),
            Self::Long => long::run(plan),
            Self::Rust => rust::run(plan),
            Self::Python => python::run(plan),
            Self::Instructions => instructions::run(plan),
            Self::Pipelined => pairs::pipelined(plan),
            Self::Unpipelined => pairs::unpipelined(plan),
            Self::Hot => hot::run(plan),
            Self::Memory => memory::run(plan),
            Self::Lateness => lateness::run(plan),
            Self::Stall => stall::run(plan),
            Self::Growth => growth::run(plan),
            Self::Keys => keys::run(plan),
            Self::Crowds => crowds::run(plan),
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
    /// Where callgrind's profile is kept.
    profile: PathBuf,
}

impl Plan {
    pub fn new(quick: bool, profile: PathBuf) -> Self {
        let (rounds, slow_rounds, locks) = if quick { (1, 1, 20_000) } else { (7, 3, 1_000_000) };
        Self { rounds, slow_rounds, locks, quick, profile }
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

    fn ratio(&self, kind: Kind, base: Kind, value: impl Fn(&R) -> f64) -> Series {
        self.series(kind, &value).over(&self.series(base, &value))
    }
}

/// The name of a `SET` lock where it does not matter how it is released.
fn holder_name(kind: Kind) -> String {
    if kind == Kind::SetDel { "SET NX PX" } else { kind.name() }.into()
}
