//! Real clusters: redirections, resharding and failover.

use crate::clients::support::*;
use dlock_client::Client;
use dlock_harness::{Cluster, Server, wait_until};
use std::time::Duration;

#[test]
fn a_holder_and_a_waiter_ride_through_resharding() {
    let user = format!("user worker on >secret ~job {LOCKING} +asking +cluster|shards");
    let cluster = Cluster::start(Server::builder().config(&user), 2, false);
    let slot = cluster.slot_of(KEY);
    let from = cluster.owner_of(slot);
    let to = 1 - from;
    let lock = lock_at(&cluster.nodes[to].url().replace("//", "//worker:secret@")).lease(LEASE * 2);
    let guard = lock.acquire().unwrap();
    let waiter = enqueue(&cluster.nodes[from], lock);

    // Half way, only ASK leads to the lock.
    cluster.open_slot(slot, from, to);
    cluster.move_keys(slot, from, to);
    await_waiters(&cluster.nodes[to], 1);
    wait_until("a renewal", || calls(&cluster.nodes[to], "dlock.renew") > 0);
    cluster.close_slot(slot, from, to);
    await_renewal(&cluster.nodes[to]);

    if cluster.migrates_atomically() {
        cluster.migrate_atomically(slot, from);
    } else {
        cluster.migrate(slot, from);
    }
    await_waiters(&cluster.nodes[from], 1);
    await_renewal(&cluster.nodes[from]);
    assert!(!waiter.is_finished());
    let token = guard.token();
    guard.release().unwrap();
    assert!(waiter.join().unwrap().unwrap().token() > token);
    assert!(is_free(&cluster.nodes[from]));
}

#[test]
fn a_holder_finds_the_replica_when_the_only_node_in_its_url_dies() {
    let mut cluster = Cluster::start(Server::builder(), 2, true);
    let primary = cluster.owner_of(cluster.slot_of(KEY));
    let guard = lock_on(&cluster.nodes[primary]).lease(Duration::from_secs(300)).acquire().unwrap();
    cluster.nodes[primary + 2].catch_up_with(&cluster.nodes[primary]);
    cluster.nodes.remove(primary).kill();
    let heir = &cluster.nodes[primary + 1];
    heir.conn().ok("CLUSTER FAILOVER TAKEOVER");
    await_failure(&cluster.nodes, heir);
    cluster.wait_until_up();
    assert!(Process::run(&heir.url(), "status").exits(0, "").contains(guard.owner()));
    guard.release().unwrap();
    assert!(is_free(heir));
}

/// Hurries the survivors, and returns when `witness` has given up on a dead primary.
fn await_failure(survivors: &[Server], witness: &Server) {
    let set_timeout = |ms: u32| {
        let order = format!("CONFIG SET cluster-node-timeout {ms}");
        survivors.iter().for_each(|node| node.conn().ok(&order));
    };
    set_timeout(1_500);
    let view = || witness.conn().call("CLUSTER NODES").text();
    wait_until("the failure to be agreed on", || view().contains("master,fail "));
    set_timeout(60_000);
}

#[test]
fn the_command_sees_every_shard() {
    let builder = Server::builder().config("cluster-require-full-coverage no");
    let mut cluster = Cluster::start(builder, 3, false);
    let url = cluster.nodes[0].url();
    let watch = Process::run(&url, "watch");
    wait_until("three subscriptions", || watch.read("err").matches("watching").count() == 3);

    let keys = ["a", "b", "c"];
    let mut shards = keys.map(|key| cluster.owner_of(cluster.slot_of(key)));
    let client = Client::open(&url).unwrap();
    let guards = keys.map(|key| client.lock(key).acquire().unwrap());
    let table = Process::run(&url, "status").exits(0, "");
    assert_eq!(table.lines().count(), 4, "{table}");
    for ((key, shard), row) in keys.iter().zip(shards).zip(table.lines().skip(1)) {
        let server = format!("127.0.0.1:{}", cluster.nodes[shard].port());
        assert!(row.starts_with(key) && row.ends_with(&server), "{table}");
        watch.await_text("out", &format!("{server}  acquired  {key}\n"));
        Process::run(&url, &format!("run --no-wait {key} -- true")).exits(1, "busy");
        Process::run(&url, &format!("run {{{key}}}2 -- true")).exits(0, "");
    }
    shards.sort_unstable();
    assert_eq!(shards, [0, 1, 2]);

    drop(guards);
    cluster.nodes[2].kill();
    await_failure(&cluster.nodes[..2], &cluster.nodes[0]);
    Process::run(&url, "status").exits(69, &format!(":{}", cluster.nodes[2].port()));
}
