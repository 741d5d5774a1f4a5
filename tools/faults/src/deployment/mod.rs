//! The servers under test, in one of five shapes. Nothing here helps them to recover.

pub mod admin;
mod cluster;
mod sentinel;
mod standalone;

use crate::patience::{PATIENCE, within};
use admin::{Role, info_int, role};
use dlock_harness::{Builder, Cluster, Server};
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Topology {
    /// One server
    Standalone,
    /// A primary, a replica and three Sentinels
    Sentinel1,
    /// A primary, two replicas and three Sentinels
    Sentinel2,
    /// Three shards with a replica each
    Cluster1,
    /// Three shards with two replicas each
    Cluster2,
}

impl Topology {
    /// Of each primary.
    pub fn replicas(self) -> usize {
        match self {
            Self::Standalone => 0,
            Self::Sentinel1 | Self::Cluster1 => 1,
            Self::Sentinel2 | Self::Cluster2 => 2,
        }
    }

    pub(crate) fn is_cluster(self) -> bool {
        matches!(self, Self::Cluster1 | Self::Cluster2)
    }

    /// How far ahead the wall clocks start, and how far from there they may step. jemalloc spins
    /// on a clock that is behind the kernel's, and a larger step would break all of Redis's links.
    pub(crate) fn clock_shift_ms(self) -> i64 {
        if self == Self::Standalone { 3_600_000 } else { 20_000 }
    }

    /// Every process starts from `host`.
    pub(crate) fn start(self, host: Builder, settings: &[&str]) -> Box<dyn Deployment> {
        let builder = host.clone().clock_shift_ms(self.clock_shift_ms());
        let builder = settings.iter().fold(builder, |builder, line| builder.config(line));
        match self.replicas() {
            0 => Box::new(builder.start()),
            replicas if self.is_cluster() => {
                Box::new(Cluster::replicated(builder, cluster::SHARDS, replicas))
            }
            replicas => Box::new(sentinel::Watched::start(builder, host, replicas)),
        }
    }
}

/// The ports at which a client starts its search.
#[derive(Clone)]
pub enum Directory {
    Servers(Vec<u16>),
    Sentinels(Vec<u16>),
}

/// A primary and its replicas, as indexes into [`Deployment::servers`].
#[derive(Clone, PartialEq, Eq)]
pub struct Shard {
    pub primary: usize,
    pub replicas: Vec<usize>,
}

impl Shard {
    /// After a partition a link looks fine while TCP still waits to send again.
    fn streams(&self, servers: &[Server]) -> bool {
        let offset = |server: usize| info_int(&servers[server], "master_repl_offset");
        let written = offset(self.primary);
        self.replicas.iter().all(|&replica| offset(replica) >= written)
    }
}

/// A state that Redis never leaves by itself, with or without the module.
pub struct NeedsOperator(pub &'static str);

pub trait Deployment {
    /// The servers that hold data.
    fn servers(&self) -> &[Server];

    fn servers_mut(&mut self) -> &mut [Server];

    fn sentinels(&self) -> &[Server] {
        &[]
    }

    fn directory(&self) -> Directory {
        Directory::Servers(self.servers().iter().map(Server::port).collect())
    }

    /// Whether whoever decides on failovers sees these shards, and sees them healthy.
    fn agrees_on(&self, shards: &[Shard]) -> bool;

    fn failover(&self) -> Option<&dyn Failover> {
        None
    }

    fn cluster(&self) -> Option<&Cluster> {
        None
    }

    /// Says why the servers will stay as they are, after they have had time to recover.
    fn dead_end(&self) -> Option<NeedsOperator> {
        None
    }

    /// Waits until every server is up and every replica in sync.
    fn await_health(&self) -> Result<Vec<Shard>, NeedsOperator> {
        // Sentinel takes three minutes to move a replica that was cut off with the old primary.
        for _ in 0..6 {
            if let Some(shards) = within(PATIENCE / 3, || self.shards_if_healthy()) {
                return Ok(shards);
            }
            self.dead_end().map_or(Ok(()), Err)?;
        }
        let roles: Vec<_> = self.servers().iter().map(|it| (it.port(), role(it))).collect();
        panic!("gave up waiting for the servers to recover: {roles:?}")
    }

    fn shards_if_healthy(&self) -> Option<Vec<Shard>> {
        let servers = self.servers();
        let roles: Vec<_> = servers.iter().map(role).collect();
        let having = |role| (0..roles.len()).filter(|&at| roles[at] == role).collect::<Vec<_>>();
        let shard = |primary: usize| {
            let replicas = having(Role::ReplicaOf(servers[primary].port()));
            Shard { primary, replicas }
        };
        let shards: Vec<_> = having(Role::Primary).into_iter().map(shard).collect();
        let linked: usize = shards.iter().map(|shard| 1 + shard.replicas.len()).sum();
        let whole = linked == servers.len() && self.agrees_on(&shards);
        (whole && shards.iter().all(|shard| shard.streams(servers))).then_some(shards)
    }
}

/// An operator's ways to promote a replica. They return once there is a new primary.
pub trait Failover {
    /// As the manual says: the primary stops writing and lets its first replica catch up.
    fn hand_over(&self, shard: &Shard, rng: &mut Rng);

    /// The primary is not asked.
    fn force(&self, shard: &Shard, rng: &mut Rng);
}
