//! Rolling upgrades under load, by the steps of docs/upgrading.md.
//!
//! Each grace is of ten minutes, so one that ran in full would fail a test. The longest pause is
//! printed and not asserted, as it depends on the machine.

use super::load::Load;
use super::steps::{ask, await_replica, await_shard, fail_over};
use crate::clients::support::*;
use dlock_harness::{Builder, Cluster, Sentinels, Server, wait_until};

const SERVICE: &str = Sentinels::SERVICE;

fn builder(confirm_replicas: u32) -> Builder {
    Server::builder()
        .config("dlock.failover-grace-ms 600000\ndlock.restart-grace-ms 600000")
        .config(&format!("dlock.confirm-replicas {confirm_replicas}"))
}

#[track_caller]
fn await_no_grace(primary: &Server) {
    wait_until("the grace to end", || *ask(primary, "DLOCK.GRACE GET").field("left_ms") == 0);
}

fn restart(nodes: &mut [Server], replica: usize, primary: usize) {
    assert_eq!(ask(&nodes[replica], "CONFIG REWRITE"), "OK");
    nodes[replica].stop();
    nodes[replica].restart();
    await_replica(&nodes[primary], &nodes[replica]);
}

fn under_sentinel(confirm_replicas: u32, periods: Option<&str>) {
    let builder = builder(confirm_replicas).config("min-replicas-to-write 1");
    let mut nodes = vec![builder.clone().start()];
    for _ in 0..2 {
        nodes.push(builder.clone().start_replica_of(nodes[0].port()));
    }
    nodes[0].conn().call("DLOCK.GRACE END").int();
    let sentinels = Sentinels::watch(&nodes[0], 2, 30_000);
    for node in &sentinels.nodes {
        node.conn().ok(&format!("SENTINEL SET {SERVICE} failover-timeout 180000"));
        periods.inspect(|periods| node.conn().ok(&format!("SENTINEL DEBUG {periods}")));
    }
    let load = Load::start(&service_url(&sentinels));

    for replica in [1, 2] {
        restart(&mut nodes, replica, 0);
        load.await_grants();
    }
    fail_over(&service_url(&sentinels), &nodes[1]);
    await_no_grace(&nodes[1]);
    for replica in [0, 2] {
        await_replica(&nodes[1], &nodes[replica]);
    }
    restart(&mut nodes, 0, 1);

    await_renewal(&nodes[1]);
    report("Sentinel", confirm_replicas, load);
}

fn report(deployment: &str, confirm_replicas: u32, load: Load) {
    let pause = load.finish().as_millis();
    println!("{deployment}, dlock.confirm-replicas {confirm_replicas}: longest pause {pause} ms");
}

#[test]
fn under_sentinel_no_hold_is_lost() {
    under_sentinel(0, None);
}

#[test]
fn under_sentinel_no_confirmed_hold_is_lost() {
    under_sentinel(1, None);
}

#[test]
#[ignore = "slow: it measures the pause with the Sentinels' default periods"]
fn under_sentinel_with_the_default_periods() {
    let periods = "info-period 10000 publish-period 2000 ping-period 1000 ask-period 1000";
    for confirm_replicas in [0, 1] {
        under_sentinel(confirm_replicas, Some(periods));
    }
}

/// Gives each of two shards one more replica.
fn add_replicas(cluster: &mut Cluster, builder: Builder) {
    let spares = Cluster::start(builder, 2, false).nodes;
    for (primary, spare) in spares.into_iter().enumerate() {
        let mut conn = spare.conn();
        conn.ok("CLUSTER RESET HARD");
        for peer in &cluster.nodes {
            let bus = ask(peer, "CONFIG GET cluster-port").field("cluster-port").text();
            conn.ok(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", peer.port()));
        }
        let order = format!("CLUSTER REPLICATE {}", cluster.id(primary));
        wait_until("the replica to meet its primary", || conn.call(&order) == "OK");
        await_replica(&cluster.nodes[primary], &spare);
        cluster.nodes.push(spare);
    }
}

/// Node `n` is in shard `n % 2`.
fn in_a_cluster(confirm_replicas: u32) {
    let builder = builder(confirm_replicas).config("cluster-allow-replica-migration no");
    let mut cluster = Cluster::start(builder.clone(), 2, true);
    let replicas = 1 + confirm_replicas as usize;
    if replicas > 1 {
        add_replicas(&mut cluster, builder);
    }
    for primary in [0, 1] {
        await_shard(&cluster, primary, replicas);
        cluster.nodes[primary].conn().call("DLOCK.GRACE END").int();
    }
    let load = Load::start(&cluster.nodes[0].url());

    for (primary, target) in [(0, 2), (1, 3)] {
        for replica in (target..cluster.nodes.len()).step_by(2) {
            restart(&mut cluster.nodes, replica, primary);
            await_shard(&cluster, primary, replicas);
        }
        fail_over(&cluster.nodes[0].url(), &cluster.nodes[target]);
        await_shard(&cluster, target, replicas);
        await_no_grace(&cluster.nodes[target]);
        for replica in (primary..cluster.nodes.len()).step_by(2).filter(|&node| node != target) {
            await_replica(&cluster.nodes[target], &cluster.nodes[replica]);
        }
        restart(&mut cluster.nodes, primary, target);
        await_shard(&cluster, target, replicas);
        load.await_grants();
    }

    await_renewal(&cluster.nodes[cluster.owner_of(cluster.slot_of(KEY))]);
    report("Cluster", confirm_replicas, load);
}

#[test]
fn in_a_cluster_no_hold_is_lost() {
    in_a_cluster(0);
}

#[test]
fn in_a_cluster_no_confirmed_hold_is_lost() {
    in_a_cluster(1);
}
