//! The servers that are measured.

use crate::load::bulk;
use crate::locks::{Kind, Lock};
use crate::stats::Series;
use crate::wire::Wire;
use dlock_harness::{Builder, Flavor, Server, project_root, wait_until};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, thread};

/// For the bulk loads, which keep their locks for hours. The grace makes those leases ordinary, so
/// that they pipeline and stay off the disk. An ordinary lease costs the same whatever the grace.
pub fn plain() -> Builder {
    quiet().config("dlock.failover-grace-ms 86400000")
}

/// With the default settings, and no persistence.
pub fn quiet() -> Builder {
    Server::builder().config("notify-keyspace-events \"\"")
}

/// With an AOF. A rewrite of it would fall into one contender's turn.
pub fn deployed() -> Builder {
    quiet().config("appendonly yes\nauto-aof-rewrite-percentage 0")
}

/// Such as `Redis 7.0.15`.
pub fn name_of(server: &Server) -> String {
    let product = if matches!(server.flavor(), Flavor::Valkey(..)) { "Valkey" } else { "Redis" };
    let version = server.conn().info("server", &format!("{}_version", product.to_lowercase()));
    format!("{product} {}", version.unwrap_or_default())
}

/// The names and binaries of `REDIS_SERVER`, and of the servers that have a lock of their own.
pub fn all_servers() -> Vec<(String, PathBuf)> {
    let fetch = |name| {
        let mut script = Command::new(project_root().join("scripts/server.sh"));
        let output = script.arg(name).stderr(Stdio::inherit()).output().expect("running a script");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    };
    let own = env::var_os("REDIS_SERVER").unwrap_or_else(|| "redis-server".into());
    let mut servers: Vec<(String, PathBuf)> = Vec::new();
    for binary in
        [own.into()].into_iter().chain(["redis-8", "valkey-9"].map(fetch).into_iter().flatten())
    {
        let name = name_of(&quiet().binary(&binary).start());
        if servers.iter().all(|it| it.0 != name) {
            servers.push((name, binary));
        }
    }
    servers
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

/// A primary and its replicas.
pub struct Group {
    replicas: Vec<Server>,
    pub primary: Server,
}

impl Group {
    /// Enough keys that the server's tables do not grow and shrink with every batch.
    const RESIDENTS: usize = 1_200;

    pub fn start(builder: &Builder, replicas: usize) -> Self {
        Self::around(builder.clone().start(), builder, replicas)
    }

    pub fn around(primary: Server, replica: &Builder, replicas: usize) -> Self {
        let start = |_| replica.clone().start_replica_of(primary.port());
        Self { replicas: (0..replicas).map(start).collect(), primary }
    }

    pub fn with_residents(self) -> Self {
        bulk::acquire(&Lock::new(Kind::SetDel, &self.primary), bulk::lasting(0..Self::RESIDENTS));
        self.settle();
        self
    }

    /// Keeps one contender's replication backlog out of the next one's turn.
    pub fn settle(&self) {
        self.replicas.iter().for_each(|replica| replica.catch_up_with(&self.primary));
    }

    /// A long lease does not wait for a replica that is not a member.
    pub fn await_members(&self) {
        wait_until("the members", || {
            self.primary.conn().info_int("dlock", "dlock_members") == self.replicas.len() as i64
        });
    }
}

/// Until the server ends. With nobody subscribed, Redis 8 skips the work of an event.
pub fn subscribe_and_discard(server: &Server) {
    let mut wire = Wire::open(server.port());
    wire.push(&[b"SUBSCRIBE", b"__keyevent@0__:dlock.free", b"__keyevent@0__:del", b"free"]);
    wire.round_trip();
    thread::spawn(move || io::copy(&mut wire.stream, &mut io::sink()));
}

/// A server of its own for each contender, where one's keys would burden the other.
pub fn apart<const N: usize>(kinds: [Kind; N], builder: &Builder) -> [(Kind, Server); N] {
    kinds.map(|kind| (kind, builder.clone().start()))
}
