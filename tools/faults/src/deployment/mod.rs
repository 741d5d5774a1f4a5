//! The servers under test, in one of five shapes.

pub mod admin;
mod cluster;
mod sentinel;
mod standalone;

use admin::{Role, offset, role};
use dlock_harness::{Builder, Cluster, Server, wait_for};
use std::time::{Duration, Instant};

/// For this long the servers are left to recover by themselves.
const OPERATOR_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Topology {
    /// One server that syncs its AOF on every write
    Standalone,
    /// A primary, two replicas and three Sentinels
    Sentinel,
    /// Three shards with a replica each
    Cluster,
    /// A primary that confirms holds with one of two replicas, and three Sentinels
    ConfirmedSentinel,
    /// Three shards that confirm holds with one of two replicas
    ConfirmedCluster,
}

impl Topology {
    pub(crate) fn is_confirmed(self) -> bool {
        matches!(self, Self::ConfirmedSentinel | Self::ConfirmedCluster)
    }

    /// Every process starts from `host`. Without settings, the servers run without the module.
    pub(crate) fn start(self, host: Builder, settings: Option<Vec<String>>) -> Box<dyn Deployment> {
        let builder = host.clone().clock_shift_ms(0);
        let builder = match settings {
            Some(lines) => lines.iter().fold(builder, |builder, line| builder.config(line)),
            None => builder.without_module(),
        };
        match self {
            Self::Standalone => Box::new(standalone::start(builder)),
            Self::Sentinel => Box::new(sentinel::Watched::strictly(builder, host)),
            Self::Cluster => Box::new(cluster::start(builder, 1)),
            Self::ConfirmedSentinel => Box::new(sentinel::Watched::loosely(builder, host)),
            Self::ConfirmedCluster => Box::new(cluster::start(builder, 2)),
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
        let written = offset(&servers[self.primary]);
        self.replicas.iter().all(|&replica| offset(&servers[replica]) >= written)
    }
}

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

    /// Does what an operator must do, where the servers would never recover.
    fn repair(&self, _: &[Role]) {}

    /// Waits until every server is up and every replica in sync.
    fn await_health(&self) -> Vec<Shard> {
        let (servers, start) = (self.servers(), Instant::now());
        wait_for("the servers to recover", || {
            // Each look opens connections to every server.
            std::thread::sleep(Duration::from_millis(100));
            let roles: Vec<_> = servers.iter().map(role).collect();
            if start.elapsed() > OPERATOR_DELAY {
                self.repair(&roles);
            }
            let having =
                |role| (0..roles.len()).filter(|&at| roles[at] == role).collect::<Vec<_>>();
            let shard = |primary: usize| {
                let replicas = having(Role::ReplicaOf(servers[primary].port()));
                Shard { primary, replicas }
            };
            let shards: Vec<_> = having(Role::Primary).into_iter().map(shard).collect();
            let members: usize = shards.iter().map(|shard| 1 + shard.replicas.len()).sum();
            let whole = members == servers.len() && self.agrees_on(&shards);
            (whole && shards.iter().all(|shard| shard.streams(servers))).then_some(shards)
        })
    }
}

/// Ways to promote a shard's first replica. The two that do so return once it is a primary.
pub trait Failover {
    /// Makes it the only candidate.
    fn nominate(&self, shard: &Shard);

    /// The primary stops writing and lets it catch up first.
    fn hand_over(&self, shard: &Shard);

    /// The primary is not asked.
    fn force(&self, shard: &Shard, rng: &mut fastrand::Rng);
}
