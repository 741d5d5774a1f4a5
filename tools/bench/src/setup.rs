//! The servers that are measured.

use crate::load::bulk;
use crate::locks::{Kind, Lock};
use crate::stats::Series;
use crate::wire::Wire;
use dlock_harness::{Builder, Server};
use std::io::{self, Write};
use std::thread;
use std::time::Instant;

/// The loads keep locks for hours. This makes those leases ordinary, so that they pipeline and stay
/// off the disk. An ordinary lease costs the same whatever the grace.
const RAISED_GRACE: &str = "dlock.failover-grace-ms 86400000";

/// With notifications and persistence off, and no setting of the module.
pub fn quiet() -> Builder {
    Server::builder().config("notify-keyspace-events \"\"")
}

pub fn plain() -> Builder {
    quiet().config(RAISED_GRACE)
}

/// A rewrite would fall into one contender's turn.
const AOF: &str = "appendonly yes\nappendfsync everysec\nauto-aof-rewrite-percentage 0";

/// As people run it: with an AOF, and an event when a lock is free. Give it a replica too.
pub fn deployed_with_default_grace() -> Builder {
    Server::builder().config(AOF).config("dlock.events free")
}

pub fn deployed() -> Builder {
    deployed_with_default_grace().config(RAISED_GRACE)
}

/// One sync after a small append, on the disk that the servers use.
pub fn sync_ms() -> f64 {
    let mut file = tempfile::tempfile().expect("a temporary file");
    let times: Vec<_> = (0..9)
        .map(|_| {
            file.write_all(&[b'x'; 256]).expect("appending");
            let start = Instant::now();
            file.sync_data().expect("syncing");
            start.elapsed()
        })
        .collect();
    Series::of(&times, |time| time.as_secs_f64() * 1e3).median()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    Plain,
    Replica,
    Aof,
    Notifications,
}

impl Setup {
    pub const ALL: [Self; 4] = [Self::Plain, Self::Replica, Self::Aof, Self::Notifications];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Replica => "with a replica",
            Self::Aof => "with AOF",
            Self::Notifications => "with `KEd`",
        }
    }
}

/// A server for uncontended pairs.
pub struct Stage {
    replica: Option<Server>,
    pub server: Server,
}

impl Stage {
    /// Enough held locks that the server's tables do not grow and shrink with every batch.
    pub const RESIDENTS: usize = 1_200;

    pub fn start(builder: Builder, setup: Setup) -> Self {
        let config = match setup {
            Setup::Plain | Setup::Replica => "",
            Setup::Aof => AOF,
            Setup::Notifications => "notify-keyspace-events KEd",
        };
        let server = builder.config(config).start();
        let replica = (setup == Setup::Replica).then(|| plain().start_replica_of(server.port()));
        if setup == Setup::Notifications {
            subscribe_and_discard(&server);
        }
        let half = Self::RESIDENTS / 2;
        bulk::acquire(&Lock::new(Kind::Dlock, &server), bulk::lasting(0..half));
        bulk::acquire(&Lock::new(Kind::SetDel, &server), bulk::lasting(half..Self::RESIDENTS));
        let stage = Self { replica, server };
        stage.settle();
        stage
    }

    pub fn locks(&self) -> Vec<Lock<'_>> {
        Kind::all_on(&self.server).into_iter().map(|kind| Lock::new(kind, &self.server)).collect()
    }

    /// Keeps one contender's replication backlog out of the next one's turn.
    pub fn settle(&self) {
        if let Some(replica) = &self.replica {
            replica.catch_up_with(&self.server);
        }
    }
}

/// Until the server ends. With nobody subscribed, Redis 8 skips the work of an event.
pub fn subscribe_and_discard(server: &Server) {
    let mut wire = Wire::open(server.port());
    wire.push(&[b"SUBSCRIBE", b"__keyevent@0__:dlock.free", b"free"]);
    wire.round_trip();
    thread::spawn(move || io::copy(&mut wire.stream, &mut io::sink()));
}

/// A server of its own for each contender, where one's keys would burden the other.
pub fn apart<const N: usize>(kinds: [Kind; N], builder: &Builder) -> [(Kind, Server); N] {
    kinds.map(|kind| (kind, builder.clone().start()))
}
