//! A Redis Cluster, and the two ways to move a slot.

use crate::{Builder, Flavor, Server, wait_for, wait_until};

const SLOTS: usize = 16_384;

pub struct Cluster {
    /// The primaries as first set up, then their replicas in the same order.
    pub nodes: Vec<Server>,
}

impl Cluster {
    /// Starts `shards` primaries with even shares of the slots, and a replica for each if asked.
    pub fn start(builder: Builder, shards: usize, with_replicas: bool) -> Self {
        Self::replicated(builder, shards, with_replicas.into())
    }

    /// The same, with `replicas` replicas for each primary.
    pub fn replicated(mut builder: Builder, shards: usize, replicas: usize) -> Self {
        builder.cluster = true;
        let count = shards * (1 + replicas);
        let cluster = Self { nodes: (0..count).map(|_| builder.clone().start()).collect() };
        for (index, node) in cluster.nodes.iter().enumerate() {
            let mut conn = node.conn();
            conn.ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            if index < shards {
                let (first, end) = (SLOTS * index / shards, SLOTS * (index + 1) / shards);
                conn.ok(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
            }
            for peer in &cluster.nodes[..index] {
                conn.ok(&format!("CLUSTER MEET 127.0.0.1 {} {}", peer.port(), peer.bus_port()));
            }
        }
        for (index, replica) in cluster.nodes.iter().enumerate().skip(shards) {
            let order = format!("CLUSTER REPLICATE {}", cluster.id(index % shards));
            wait_until("the replica to meet its primary", || replica.conn().call(&order) == "OK");
        }
        cluster.nodes[shards..].iter().for_each(Server::wait_for_link);
        // Gossip marks a node as a replica before it says whose, and until then its primary
        // ignores its `CLUSTER FAILOVER`.
        let marks: Vec<_> =
            (0..shards).map(|primary| format!("slave {}", cluster.id(primary))).collect();
        for mut conn in cluster.nodes.iter().map(Server::conn) {
            wait_until("every node to know its peers", || {
                let view = conn.call("CLUSTER NODES").text();
                view.lines().count() == count
                    && !view.contains("handshake")
                    && marks.iter().all(|mark| view.matches(mark).count() == replicas)
            });
        }
        cluster.wait_until_up();
        cluster
    }

    pub fn wait_until_up(&self) {
        for mut conn in self.nodes.iter().map(Server::conn) {
            wait_until("the cluster to be up", || {
                conn.call("CLUSTER INFO").text().contains("cluster_state:ok")
            });
        }
    }

    pub fn id(&self, node: usize) -> String {
        self.nodes[node].conn().call("CLUSTER MYID").text()
    }

    pub fn slot_of(&self, key: &str) -> i64 {
        self.nodes[0].conn().call(&format!("CLUSTER KEYSLOT {key}")).int()
    }

    /// The node that serves `slot`, once all nodes agree.
    pub fn owner_of(&self, slot: i64) -> usize {
        wait_for("the nodes to agree on the slot's owner", || {
            let first = self.owner_seen_by(0, slot);
            (1..self.nodes.len())
                .all(|node| self.owner_seen_by(node, slot) == first)
                .then_some(first?)
        })
    }

    fn owner_seen_by(&self, node: usize, slot: i64) -> Option<usize> {
        let ranges = self.nodes[node].conn().call("CLUSTER SLOTS");
        let mut ranges = ranges.items().iter().map(|range| range.items());
        let range = ranges.find(|range| (range[0].int()..=range[1].int()).contains(&slot))?;
        self.nodes.iter().position(|node| range[2].items()[1] == i64::from(node.port()))
    }

    /// The first step of a classic migration.
    pub fn open_slot(&self, slot: i64, from: usize, to: usize) {
        self.nodes[to].conn().ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)));
        self.nodes[from].conn().ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
    }

    /// The second step: `MIGRATE` for each key.
    pub fn move_keys(&self, slot: i64, from: usize, to: usize) {
        let mut source = self.nodes[from].conn();
        let port = self.nodes[to].port().to_string();
        wait_until("the slot to empty", || {
            let keys = source.call(&format!("CLUSTER GETKEYSINSLOT {slot} 100"));
            for key in keys.items() {
                let reply = source.call_args(&[
                    b"MIGRATE",
                    b"127.0.0.1",
                    port.as_bytes(),
                    key.bytes(),
                    b"0",
                    b"30000",
                ]);
                assert_eq!(reply.code(), None, "MIGRATE {key:?}: {reply:?}");
            }
            keys.items().is_empty()
        });
    }

    /// The last step.
    pub fn close_slot(&self, slot: i64, from: usize, to: usize) {
        let order = format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to));
        self.nodes[to].conn().ok(&order);
        self.nodes[from].conn().ok(&order);
        wait_until("the slot to move", || self.owner_of(slot) == to);
    }

    /// A whole classic migration.
    pub fn migrate(&self, slot: i64, to: usize) {
        let from = self.owner_of(slot);
        self.open_slot(slot, from, to);
        self.move_keys(slot, from, to);
        self.close_slot(slot, from, to);
    }

    pub fn migrates_atomically(&self) -> bool {
        match self.nodes[0].flavor() {
            Flavor::Redis(major, minor) => (major, minor) >= (8, 4),
            Flavor::Valkey(major, _) => major >= 9,
        }
    }

    /// A whole atomic migration, on servers that have one.
    pub fn migrate_atomically(&self, slot: i64, to: usize) {
        let (node, order) = match self.nodes[0].flavor() {
            Flavor::Redis(..) => (to, format!("CLUSTER MIGRATION IMPORT {slot} {slot}")),
            Flavor::Valkey(..) => (
                self.owner_of(slot),
                format!("CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {}", self.id(to)),
            ),
        };
        let reply = self.nodes[node].conn().call(&order);
        assert_eq!(reply.code(), None, "{order}: {reply:?}");
        wait_until("the slot to move", || self.owner_of(slot) == to);
    }
}
