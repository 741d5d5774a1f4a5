//! Three shards with one or two replicas each.

use super::admin::{Role, ask, order, role};
use super::{Deployment, Failover, Shard};
use crate::limits::FAILURE_DETECTION;
use dlock_harness::{Builder, Cluster, Server, wait_until};
use std::time::{Duration, Instant};

const SHARDS: usize = 3;

/// A replica gives up a manual failover after this long.
const MANUAL_FAILOVER_TIMEOUT: Duration = Duration::from_secs(5);

pub fn start(builder: Builder, replicas: usize) -> Cluster {
    let builder = builder
        .config(&format!("cluster-node-timeout {}", FAILURE_DETECTION.as_millis()))
        .config("cluster-allow-replica-migration no");
    Cluster::replicated(builder, SHARDS, replicas)
}

impl Deployment for Cluster {
    fn servers(&self) -> &[Server] {
        &self.nodes
    }

    fn servers_mut(&mut self) -> &mut [Server] {
        &mut self.nodes
    }

    fn agrees_on(&self, shards: &[Shard]) -> bool {
        let sees_them = |node| {
            let view = order(node, "CLUSTER NODES").text();
            let leads = |shard: &Shard| {
                let address = format!(":{}@", self.nodes[shard.primary].port());
                view.lines().any(|line| line.contains(&address) && line.contains("master"))
            };
            order(node, "CLUSTER INFO").text().contains("cluster_state:ok")
                && !view.replace("nofailover", "").contains("fail")
                && view.matches("slave ").count() == self.nodes.len() - SHARDS
                && shards.iter().all(leads)
        };
        shards.len() == SHARDS && self.nodes.iter().all(sees_them)
    }

    /// With or without the module, Redis can leave a replica following the demoted primary for good.
    fn repair(&self, roles: &[Role]) {
        let upstream = |node: usize| {
            self.nodes.iter().position(|other| roles[node] == Role::ReplicaOf(other.port()))
        };
        for (at, node) in self.nodes.iter().enumerate() {
            if let Some(primary) = upstream(at).and_then(upstream) {
                println!("note: the replica on {} followed a replica, and is moved", node.port());
                ask(node, &format!("CLUSTER REPLICATE {}", self.id(primary)));
            }
        }
    }

    fn failover(&self) -> Option<&dyn Failover> {
        Some(self)
    }

    fn cluster(&self) -> Option<&Cluster> {
        Some(self)
    }
}

impl Failover for Cluster {
    fn nominate(&self, shard: &Shard) {
        for &rival in &shard.replicas[1..] {
            order(&self.nodes[rival], "CONFIG SET cluster-replica-no-failover yes");
        }
    }

    fn hand_over(&self, shard: &Shard) {
        promote(&self.nodes[shard.replicas[0]], "");
    }

    fn force(&self, shard: &Shard, rng: &mut fastrand::Rng) {
        promote(&self.nodes[shard.replicas[0]], if rng.bool() { "FORCE" } else { "TAKEOVER" });
    }
}

fn promote(replica: &Server, manner: &str) {
    let mut next_order = Instant::now();
    wait_until("the manual failover", || {
        if Instant::now() >= next_order {
            ask(replica, &format!("CLUSTER FAILOVER {manner}"));
            next_order = Instant::now() + MANUAL_FAILOVER_TIMEOUT;
        }
        role(replica) == Role::Primary
    });
}
