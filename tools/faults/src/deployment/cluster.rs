//! Three shards with one or two replicas each.

use super::admin::{Role, ask, order, role};
use super::{Deployment, Failover, NeedsOperator, Shard};
use crate::patience::{wait_until, within};
use dlock_harness::{Cluster, Server};
use fastrand::Rng;
use std::time::Duration;

pub const SHARDS: usize = 3;

/// A replica gives up a manual failover after 5 s.
const MANUAL_FAILOVER_TIMEOUT: Duration = Duration::from_secs(6);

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
            let is_seen = |shard: &Shard| {
                let address = format!(":{}@", self.nodes[shard.primary].port());
                let line = view.lines().find(|line| line.contains(&address)).unwrap_or_default();
                let id = line.split(' ').next().unwrap_or_default();
                line.contains("master")
                    && view.matches(&format!("slave {id}")).count() == shard.replicas.len()
            };
            !["fail", "disconnected", "-<-"].iter().any(|mark| view.contains(mark))
                && shards.iter().all(is_seen)
                && order(node, "CLUSTER INFO").text().contains("cluster_state:ok")
        };
        shards.len() == SHARDS && self.nodes.iter().all(sees_them)
    }

    fn dead_end(&self) -> Option<NeedsOperator> {
        let roles: Vec<_> = self.nodes.iter().map(role).collect();
        let upstream = |node: usize| {
            self.nodes.iter().position(|other| roles[node] == Role::ReplicaOf(other.port()))
        };
        if (0..roles.len()).any(|node| upstream(node).and_then(upstream).is_some()) {
            return Some(NeedsOperator("a replica goes on following a demoted primary"));
        }
        let imports = self.nodes.iter().any(|it| order(it, "CLUSTER NODES").text().contains("-<-"));
        imports.then_some(NeedsOperator("a node loaded keys of a moved slot, and has reopened it"))
    }

    fn failover(&self) -> Option<&dyn Failover> {
        Some(self)
    }

    fn cluster(&self) -> Option<&Cluster> {
        Some(self)
    }
}

impl Failover for Cluster {
    fn hand_over(&self, shard: &Shard, _: &mut Rng) {
        promote(&self.nodes[shard.replicas[0]], "");
    }

    fn force(&self, shard: &Shard, rng: &mut Rng) {
        promote(&self.nodes[shard.replicas[0]], if rng.bool() { "FORCE" } else { "TAKEOVER" });
    }
}

fn promote(replica: &Server, manner: &str) {
    wait_until("the manual failover", || {
        ask(replica, &format!("CLUSTER FAILOVER {manner}"));
        within(MANUAL_FAILOVER_TIMEOUT, || (role(replica) == Role::Primary).then_some(())).is_some()
    });
}
