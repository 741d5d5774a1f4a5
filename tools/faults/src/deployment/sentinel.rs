//! A primary and its replicas under three Sentinels.

use super::admin::{Role, ask, order, role};
use super::{Deployment, Directory, Failover, Shard};
use crate::patience::wait_until;
use dlock_harness::{Builder, Flavor, Reply, Sentinels, Server};
use fastrand::Rng;

const SERVICE: &str = Sentinels::SERVICE;

pub struct Watched {
    servers: Vec<Server>,
    sentinels: Vec<Server>,
}

impl Watched {
    pub fn start(builder: Builder, host: Builder, replicas: usize) -> Self {
        let mut servers = vec![builder.clone().start()];
        let primary = format!("127.0.0.1 {}", servers[0].port());
        let replica = builder.config(&format!("replicaof {primary}"));
        servers.extend((0..replicas).map(|_| replica.clone().start()));
        // A Sentinel that came sooner would look for replicas again only after 10 s.
        wait_until("the first sync", || servers.iter().all(|server| role(server) != Role::Adrift));
        let monitor = format!("sentinel monitor {SERVICE} {primary} 2");
        let sentinel = host.in_sentinel_mode().config(&monitor);
        Self { servers, sentinels: (0..3).map(|_| sentinel.clone().start()).collect() }
    }

    /// Whether each Sentinel sees all the replicas, and they pass the test.
    fn replicas_look(&self, test: impl Fn(&Reply) -> bool) -> bool {
        self.sentinels.iter().all(|sentinel| {
            let replicas = order(sentinel, &format!("SENTINEL REPLICAS {SERVICE}"));
            // It also remembers each backup tool, as a replica on port 0.
            let real = replicas.items().iter().filter(|view| *view.field("port") != "0");
            real.filter(|view| test(view)).count() == self.servers.len() - 1
        })
    }

    fn is_about(&self, view: &Reply, server: usize) -> bool {
        view.field("port").text() == self.servers[server].port().to_string()
    }

    fn has_new_primary(&self, shard: &Shard) -> bool {
        shard.replicas.iter().any(|&replica| role(&self.servers[replica]) == Role::Primary)
    }

    fn order_failover(&self, shard: &Shard, manner: &str) {
        order(&self.sentinels[0], &format!("SENTINEL FAILOVER {SERVICE} {manner}"));
        wait_until("the promotion", || self.has_new_primary(shard));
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
        &self.sentinels
    }

    fn directory(&self) -> Directory {
        Directory::Sentinels(self.sentinels.iter().map(Server::port).collect())
    }

    fn agrees_on(&self, shards: &[Shard]) -> bool {
        let [shard] = shards else { return false };
        let names_primary = |sentinel| {
            let view = order(sentinel, &format!("SENTINEL MASTER {SERVICE}"));
            let peers = order(sentinel, &format!("SENTINEL SENTINELS {SERVICE}"));
            self.is_about(&view, shard.primary)
                && *view.field("flags") == "master"
                && answers(&view)
                && peers.items().iter().filter(|peer| answers(peer)).count() == 2
        };
        self.sentinels.iter().all(names_primary)
            && self.replicas_look(|view| {
                *view.field("flags") == "slave"
                    && *view.field("master-link-status") == "ok"
                    && answers(view)
            })
    }

    fn failover(&self) -> Option<&dyn Failover> {
        Some(self)
    }
}

/// The flags show a link that is still silent after a partition only after 30 s.
fn answers(view: &Reply) -> bool {
    view.field("last-ok-ping-reply").text().parse().is_ok_and(|ms: u64| ms < 2_000)
}

impl Failover for Watched {
    fn hand_over(&self, shard: &Shard, rng: &mut Rng) {
        let (primary, heir) = (&self.servers[shard.primary], &self.servers[shard.replicas[0]]);
        order(heir, "CONFIG SET replica-priority 1");
        wait_until("the Sentinels to prefer the heir", || {
            self.replicas_look(|view| {
                self.is_about(view, shard.replicas[0]) == (*view.field("slave-priority") == "1")
            })
        });
        if matches!(primary.flavor(), Flavor::Valkey(9.., _)) && rng.bool() {
            self.order_failover(shard, "COORDINATED");
        } else {
            order(primary, &format!("FAILOVER TO 127.0.0.1 {}", heir.port()));
            dlock_harness::wait_until("the hand-over", || self.has_new_primary(shard));
            // The Sentinels do not follow a FAILOVER. This has them promote the same server again.
            self.order_failover(shard, "");
        }
        wait_until("the Sentinels to name the heir", || {
            let view = ask(&self.sentinels[0], &format!("SENTINEL MASTER {SERVICE}"));
            view.is_some_and(|view| self.is_about(&view, shard.replicas[0]))
        });
        order(heir, "CONFIG SET replica-priority 100");
        order(heir, "CONFIG REWRITE");
        order(primary, "CONFIG REWRITE");
    }

    fn force(&self, shard: &Shard, _: &mut Rng) {
        self.order_failover(shard, "");
    }
}
