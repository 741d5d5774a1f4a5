//! Sentinel and Cluster.

use super::support::*;
use dlock_harness::driver::{Client, Driver};
use dlock_harness::{Cluster, Sentinels, Server, wait_for, wait_until};

scenarios!(
    a_sentinel_failover_with_confirmed_holds,
    a_sentinel_failover_without_confirmed_holds,
    a_cluster_failover_spares_holders_and_waiters,
    resharding_moves_holders_and_waiters,
);

/// Kills a primary under a holder `a` and a waiter `b`, and has the holder release on the new one.
fn fail_over(client: Client, confirm_replicas: u32, then: impl FnOnce(&mut Driver, &Server)) {
    let builder = Server::builder()
        .config(&format!("dlock.confirm-replicas {confirm_replicas}"))
        .config("dlock.failover-grace-ms 600000");
    let mut primary = builder.clone().start();
    let replicas = [(); 2].map(|()| builder.clone().start_replica_of(primary.port()));
    wait_for("the replicas to join", || (stat(&primary, "confirmers") == 2).then_some(()));
    let sentinels = Sentinels::watch(&primary, 2, 2_000);
    let mut driver = client.start(&format!("sentinels={}", ports(&sentinels.nodes)));
    let hold = driver.ask("a acquire keys=k wait=60000 lease=30000").held();
    driver.say("b acquire keys=k wait=forever");
    await_waiters(&primary, 1);
    replicas.iter().for_each(|replica| replica.catch_up_with(&primary));

    primary.kill();
    let promoted = wait_for("the failover", || {
        let port = sentinels.primary_port();
        replicas.iter().find(|replica| replica.port() == port)
    });
    await_waiters(promoted, 1);
    await_renewal(promoted, "k", &hold);
    driver.release("a");
    then(&mut driver, promoted);
    let next = driver.hear("b").held();
    assert_holds(promoted, "k", &next);
    assert!(next.token > hold.token);
    driver.release("b");
    wakes_by_poll(&mut driver, promoted, "k");
}

/// A client whose poll did not follow would find each grant only by asking again.
fn wakes_by_poll(driver: &mut Driver, server: &Server, key: &str) {
    let counter = format!("{{{key}}}total");
    let before = calls(server, "dlock.");
    driver.ask(&format!("c count keys={key} counter={counter} workers=4 rounds=25")).is("counted");
    assert_eq!(server.conn().call(&format!("GET {counter}")), "100");
    let commands = calls(server, "dlock.") - before;
    assert!(commands < 260, "{commands} commands for 100 grants");
}

fn a_sentinel_failover_with_confirmed_holds(client: Client) {
    fail_over(client, 1, |_, _| {});
}

fn a_sentinel_failover_without_confirmed_holds(client: Client) {
    fail_over(client, 0, |driver, promoted| {
        driver.ask("try acquire keys=other wait=0").fails("grace");
        assert_eq!(stat(promoted, "grants"), 0);
        promoted.conn().call("DLOCK.GRACE END");
    });
}

fn a_cluster_failover_spares_holders_and_waiters(client: Client) {
    let builder = Server::builder().config("cluster-node-timeout 2000\ndlock.failover-grace-ms 0");
    let mut cluster = Cluster::start(builder, 3, true);
    let mut driver = client.start(&format!("cluster={}", ports(&cluster.nodes)));
    let [failing, healthy] = ["a", "b"].map(|key| cluster.owner_of(cluster.slot_of(key)));
    let hold = driver.ask("a acquire keys=a wait=60000 lease=30000").held();
    let bystander = driver.ask("b acquire keys=b wait=60000 lease=30000").held();
    driver.say("c acquire keys=a wait=forever");
    await_waiters(&cluster.nodes[failing], 1);
    cluster.nodes[failing + 3].catch_up_with(&cluster.nodes[failing]);

    cluster.nodes[failing].kill();
    let promoted = &cluster.nodes[failing + 3];
    await_waiters(promoted, 1);
    await_renewal(promoted, "a", &hold);
    assert_holds(&cluster.nodes[healthy], "b", &bystander);
    driver.release("a");
    driver.release("b");
    assert_holds(promoted, "a", &driver.hear("c").held());
}

fn resharding_moves_holders_and_waiters(client: Client) {
    let cluster = Cluster::start(Server::builder(), 3, false);
    let mut driver = client.start(&format!("cluster={}", ports(&cluster.nodes)));
    // These lie on three different nodes.
    for key in ["a", "b", "c"] {
        let node = &cluster.nodes[cluster.owner_of(cluster.slot_of(key))];
        wakes_by_poll(&mut driver, node, key);
    }
    let hold = driver.ask("a acquire keys={k}x,{k}y wait=0 lease=9000").held();
    driver.say("b acquire keys={k}x wait=forever");
    let slot = cluster.slot_of("k");
    let from = cluster.owner_of(slot);
    let to = (from + 1) % 3;
    await_waiters(&cluster.nodes[from], 1);

    cluster.open_slot(slot, from, to);
    cluster.move_keys(slot, from, to);
    let target = &cluster.nodes[to];
    wait_until("the waiter to follow ASK", || stat(target, "waiters") == 1);
    cluster.close_slot(slot, from, to);
    await_renewal(target, "{k}y", &hold);
    driver.release("a");
    assert_holds(target, "{k}x", &driver.hear("b").held());
    driver.release("b");
    assert_eq!(stat(target, "holds"), 0);
}
