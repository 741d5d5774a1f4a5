//! A primary and two replicas under three Sentinels.

use super::admin::{Role, ask, order, role};
use super::{Deployment, Directory, Failover, Shard};
use crate::limits::FAILURE_DETECTION;
use dlock_harness::{Builder, Flavor, Reply, Sentinels, Server, wait_until};

const SERVICE: &str = Sentinels::SERVICE;

pub struct Watched {
    servers: Vec<Server>,
    sentinels: Sentinels,
}

impl Watched {
    /// A primary stops writing soon after it has lost its replicas.
    pub fn strictly(builder: Builder, host: Builder) -> Self {
        Self::start(
            builder.config("min-replicas-to-write 1").config("min-replicas-max-lag 2"),
            host,
        )
    }

    /// Nothing stops an old primary until the Sentinels demote it, which is after the grace.
    pub fn loosely(builder: Builder, host: Builder) -> Self {
        let watched = Self::start(builder, host);
        for sentinel in watched.sentinels() {
            // Sentinel's default. It waits for four of these before it demotes a server.
            order(sentinel, "SENTINEL DEBUG publish-period 2000");
        }
        watched
    }

    fn start(builder: Builder, host: Builder) -> Self {
        let mut servers = vec![builder.clone().start()];
        for _ in 0..2 {
            servers.push(builder.clone().start_replica_of(servers[0].port()));
        }
        let sentinels =
            Sentinels::watch_with(host, &servers[0], 2, FAILURE_DETECTION.as_millis() as u64);
        for sentinel in &sentinels.nodes {
            // A Sentinel that a busy machine stalls would otherwise do nothing for 30 s.
            order(sentinel, "SENTINEL DEBUG tilt-period 1000");
        }
        Self { servers, sentinels }
    }

    /// Whether each Sentinel sees two replicas, and both pass the test.
    fn replicas_look(&self, test: impl Fn(&Reply) -> bool) -> bool {
        self.sentinels.nodes.iter().all(|sentinel| {
            let replicas = order(sentinel, &format!("SENTINEL REPLICAS {SERVICE}"));
            replicas.items().iter().filter(|replica| test(replica)).count() == 2
        })
    }

    fn is_about(&self, view: &Reply, server: usize) -> bool {
        view.field("port").text() == self.servers[server].port().to_string()
    }

    fn order_failover(&self) {
        order(&self.sentinels.nodes[0], &format!("SENTINEL FAILOVER {SERVICE}"));
    }

    fn order_until_promoted(&self, shard: &Shard, manner: &str) {
        wait_until("the promotion", || {
            // Refused while one is under way.
            self.heir_leads(shard) || {
                ask(&self.sentinels.nodes[0], &format!("SENTINEL FAILOVER {SERVICE} {manner}"));
                false
            }
        });
    }

    fn heir_leads(&self, shard: &Shard) -> bool {
        role(&self.servers[shard.replicas[0]]) == Role::Primary
    }
}

impl Deployment for Watched {
    fn servers(&self) -> &[Server] {
        &self.servers
    }

    fn servers_mut(&mut self) -> &mut [Server] {
        &mut self.servers
    }

    fn sentinels(&self) -> &[Server] {
        &self.sentinels.nodes
    }

    fn directory(&self) -> Directory {
        Directory::Sentinels(self.sentinels().iter().map(Server::port).collect())
    }

    fn agrees_on(&self, shards: &[Shard]) -> bool {
        let [shard] = shards else { return false };
        let names_primary = |sentinel| {
            let view = order(sentinel, &format!("SENTINEL MASTER {SERVICE}"));
            self.is_about(&view, shard.primary) && *view.field("flags") == "master"
        };
        self.sentinels().iter().all(names_primary)
            && self.replicas_look(|view| {
                *view.field("flags") == "slave" && *view.field("master-link-status") == "ok"
            })
    }

    fn failover(&self) -> Option<&dyn Failover> {
        Some(self)
    }
}

impl Failover for Watched {
    fn nominate(&self, shard: &Shard) {
        let heir = shard.replicas[0];
        order(&self.servers[shard.replicas[1]], "CONFIG SET replica-priority 0");
        wait_until("the Sentinels to see one candidate", || {
            self.replicas_look(|view| {
                self.is_about(view, heir) != (*view.field("slave-priority") == "0")
            })
        });
    }

    fn hand_over(&self, shard: &Shard) {
        if matches!(self.servers[shard.primary].flavor(), Flavor::Valkey(9.., _)) {
            return self.order_until_promoted(shard, "COORDINATED");
        }
        let port = self.servers[shard.replicas[0]].port();
        order(&self.servers[shard.primary], &format!("FAILOVER TO 127.0.0.1 {port}"));
        wait_until("the hand-over", || self.heir_leads(shard));
        // The Sentinels do not follow a FAILOVER. This has them promote the same server again.
        self.order_failover();
    }

    fn force(&self, shard: &Shard, _: &mut fastrand::Rng) {
        self.order_until_promoted(shard, "");
    }
}
