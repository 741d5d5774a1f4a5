//! The servers under test, in one of three shapes.

pub mod admin;
mod cluster;
mod sentinel;
mod standalone;

use admin::{Role, role};
use dlock_harness::{Cluster, Server, wait_for};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Topology {
    /// One server that syncs its AOF on every write
    Standalone,
    /// A primary, two replicas and three Sentinels
    Sentinel,
    /// Three shards with a replica each
    Cluster,
}

impl Topology {
    /// Without a grace, not even a zero one, the servers run without the module.
    pub(crate) fn start(self, grace: Option<Duration>) -> Box<dyn Deployment> {
        let builder = Server::builder().clock_shift_ms(0);
        let builder = match grace.map(|grace| grace.as_millis()) {
            None => builder.without_module(),
            Some(_) if self == Self::Standalone => builder,
            // Nothing is saved, so a primary that restarts has forgotten its holds too.
            Some(grace) => builder
                .config(&format!("dlock.failover-grace-ms {grace}"))
                .config(&format!("dlock.restart-grace-ms {grace}")),
        };
        match self {
            Self::Standalone => Box::new(standalone::start(builder)),
            Self::Sentinel => Box::new(sentinel::Watched::start(builder)),
            Self::Cluster => Box::new(cluster::start(builder)),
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

    /// Waits until every server is up and every replica in sync.
    fn await_health(&self) -> Vec<Shard> {
        let servers = self.servers();
        wait_for("the servers to recover", || {
            // Each look opens connections to every server.
            std::thread::sleep(Duration::from_millis(50));
            let roles: Vec<_> = servers.iter().map(role).collect();
            let having =
                |role| (0..roles.len()).filter(|&at| roles[at] == role).collect::<Vec<_>>();
            let shard = |primary: usize| {
                let replicas = having(Role::ReplicaOf(servers[primary].port()));
                Shard { primary, replicas }
            };
            let shards: Vec<_> = having(Role::Primary).into_iter().map(shard).collect();
            let members: usize = shards.iter().map(|shard| 1 + shard.replicas.len()).sum();
            (members == servers.len() && self.agrees_on(&shards)).then_some(shards)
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

    /// Bounds the time for which the old primary still takes writes.
    fn depose(&self, shard: &Shard);
}
