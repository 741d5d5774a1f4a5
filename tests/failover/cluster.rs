//! Failovers in a cluster. Each public case also runs in [`super::slow`], on stock timers.

use crate::failover::group::*;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::support::Checks;
use dlock_harness::{Builder, Cluster, Server, wait_for, wait_until};

/// The slot of the key `b`, which belongs to node 0.
pub const SLOT: i64 = 3_300;

/// The replicas of node 0 are the nodes `shards`, `2 * shards` and so on.
pub fn cluster(builder: Builder, shards: usize, replicas: usize) -> Cluster {
    let builder = builder.config("cluster-allow-replica-migration no");
    let cluster = Cluster::replicated(builder, shards, replicas);
    for (index, primary) in cluster.nodes[..shards].iter().enumerate() {
        settle(primary, cluster.nodes.iter().skip(shards + index).step_by(shards));
    }
    cluster
}

pub fn long_grace(config: &str) -> Builder {
    Server::builder().config(LONG_GRACE).config(config)
}

pub fn cluster_failover<'a>(replica: &'a Server, option: &str) -> &'a Server {
    replica.conn().ok(&format!("CLUSTER FAILOVER {option}"));
    wait_until("the promotion", || replica.is_primary());
    replica
}

fn move_replica(cluster: &Cluster, replica: usize, primary_id: &str) {
    let order = format!("CLUSTER REPLICATE {primary_id}");
    wait_until("it to know its primary", || cluster.nodes[replica].conn().call(&order) == "OK");
    cluster.nodes[replica].wait_for_link();
}

/// Waits for one of these nodes to take the place of node 0, which no longer answers.
fn wait_for_heir<'a>(cluster: &'a Cluster, pace: Pace, candidates: &[usize]) -> &'a Server {
    let set_timeout = |ms: u32| {
        let line = format!("CONFIG SET cluster-node-timeout {ms}");
        cluster.nodes[1..].iter().for_each(|node| node.conn().ok(&line));
    };
    // Only for now, or a busy machine could cause a failover of its own.
    if pace == Pace::Quick {
        set_timeout(2_000);
    }
    let nodes = || candidates.iter().map(|&node| &cluster.nodes[node]);
    let heir = wait_for("a promotion", || nodes().find(|node| node.is_primary()));
    set_timeout(15_000);
    heir
}

#[test]
fn a_primary_that_is_back_before_the_cluster_notices_honours_its_promises() {
    let mut cluster = cluster(Server::builder(), 2, 1);
    let long = take(&cluster.nodes[0], "{b}long", 120_000);
    let short = take(&cluster.nodes[0], "b", 6_000);
    cluster.nodes[0].restart();
    next_holder(&cluster.nodes[0], "b", about(6_000)).assert_follows(&short);
    assert_kept(&cluster.nodes[0], "{b}long", &long);
}

pub fn frozen_primary(pace: Pace) {
    let cluster = cluster(pace.builder(), 3, 1);
    let (old, conns) = (&cluster.nodes[0], open_conns(&cluster.nodes[0]));
    let long = take(old, "{b}long", DAY_MS);
    let short = take(old, "b", pace.ordinary_ms());
    old.freeze();
    let heir = wait_for_heir(&cluster, pace, &[3]);
    next_holder(heir, "{b}new", pace.grace_ms());
    next_holder(heir, "b", 0).assert_follows(&short);
    assert_wakes_without_promising(old, conns, pace.ordinary_ms());
    assert_kept(heir, "{b}long", &long);
}

#[test]
fn a_frozen_primary_promises_nothing_when_it_wakes() {
    frozen_primary(Pace::Quick);
}

#[test]
fn a_plain_failover_leaves_no_grace_and_renews_every_hold() {
    for config in ["", CONFIRMED] {
        let cluster = cluster(long_grace(config), 2, 1);
        let long = take(&cluster.nodes[0], "{b}long", DAY_MS);
        take(&cluster.nodes[0], "b", 60_000);
        let heir = cluster_failover(&cluster.nodes[2], "");
        assert_grace_ends(heir);
        heir.conn().expect("DLOCK.RENEW b a 200000 => 100000..200000");
        assert_kept(heir, "{b}long", &long);
    }
}

#[test]
fn a_plain_failover_passes_a_grace_on() {
    let cluster = cluster(long_grace("dlock.restart-grace-ms 600000"), 2, 1);
    let heir = cluster_failover(&cluster.nodes[2], "");
    wait_until_online(heir, &cluster.nodes[0]);
    assert_grace_runs_on(heir);
}

#[test]
fn a_takeover_or_a_forced_failover_that_lost_writes_runs_the_grace_in_full() {
    for option in ["TAKEOVER", "FORCE"] {
        let cluster = cluster(long_grace(""), 2, 1);
        sever_replicas(&cluster.nodes[0]);
        take(&cluster.nodes[0], "b", 300_000);
        let heir = cluster_failover(&cluster.nodes[2], option);
        wait_until_online(heir, &cluster.nodes[0]);
        assert_grace_runs_on(heir);
    }
}

#[test]
fn a_dead_primary_is_replaced_with_no_grace_if_holds_are_confirmed() {
    let mut cluster = cluster(long_grace(CONFIRMED), 3, 1);
    let id = cluster.id(0);
    move_replica(&cluster, 4, &id);
    for mut conn in cluster.nodes.iter().map(Server::conn) {
        wait_until("every node to know of the second replica", || {
            conn.call(&format!("CLUSTER REPLICAS {id}")).items().len() == 2
        });
    }
    let held = take(&cluster.nodes[0], "b", 300_000);
    settle(&cluster.nodes[0], &cluster.nodes[3..5]);
    cluster.nodes[0].kill();
    let heir = wait_for_heir(&cluster, Pace::Quick, &[3, 4]);
    assert_grace_ends(heir);
    assert_kept(heir, "b", &held);
}

#[test]
fn a_replica_that_dies_causes_no_pause() {
    let mut cluster = cluster(Server::builder(), 3, 1);
    cluster.nodes[3].kill();
    assert_no_pause(&cluster.nodes[0], 12_000);
}

#[test]
fn a_replica_that_moves_to_another_shard_causes_no_pause() {
    let cluster = cluster(Server::builder().config(CONFIRMED), 2, 2);
    move_replica(&cluster, 4, &cluster.id(1));
    assert_no_pause(&cluster.nodes[0], 12_000);
}

pub fn replica_from_another_shard(pace: Pace) {
    let mut cluster = cluster(pace.builder().config(CONFIRMED), 2, 1);
    let short = take(&cluster.nodes[0], "b", pace.ordinary_ms());
    cluster.nodes[0].kill();
    let heir = cluster_failover(&cluster.nodes[2], "TAKEOVER");
    // As the cluster does for a primary that has no replica left.
    move_replica(&cluster, 3, &cluster.id(2));
    next_holder(heir, "b", pace.grace_ms()).assert_follows(&short);
}

#[test]
fn a_new_primary_can_confirm_with_a_replica_from_another_shard() {
    replica_from_another_shard(Pace::Quick);
}
