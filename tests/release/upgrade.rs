//! A group whose primary still has a release, by the steps of the manual and the changelog.

use crate::clients::rust::steps::{ask, await_replica, await_shard, fail_over};
use crate::clients::support::{KEY, await_renewal, service_url};
use crate::failover::group::*;
use crate::load::Load;
use crate::releases::{self, Release, V0_2};
use crate::storage::assert_no_errors;
use crate::support::{Checks, excuse_errors};
use dlock_harness::{Cluster, Sentinels, Server};

/// Step 1.
fn upgrade_replica(release: Release, replica: &mut Server, primary: &Server) {
    assert_eq!(ask(replica, "CONFIG REWRITE"), "OK");
    replica.stop();
    release.upgrade(replica);
    await_replica(primary, replica);
}

/// Step 2, which makes it safe to end the grace.
fn assert_nothing_is_waited_out(primary: &Server) {
    let mut conn = primary.conn();
    assert_eq!((conn.stat("grace_left_ms"), conn.info_int("stats", "evicted_keys")), (0, 0));
}

/// Steps 4 to 6.
fn upgrade_old_primary(release: Release, old: &mut Server, new: &Server) {
    await_replica(new, old);
    assert_eq!(ask(old, "CONFIG REWRITE"), "OK");
    old.conn().try_call("SHUTDOWN NOSAVE").expect_err("the server closes the connection");
    old.stop();
    excuse_errors(old, &["unknown command 'dlock.heartbeat'", "EXECABORT"]);

    assert!(ask(new, "DLOCK.GRACE END").int() > 0, "the new primary had no grace");

    let _ = std::fs::remove_file(old.dir().join("dump.rdb"));
    release.upgrade(old);
    await_replica(new, old);
    assert_no_errors(old);
}

#[test]
fn a_rolling_upgrade_keeps_the_holds() {
    for release in releases::all() {
        let mut old = release.start(|it| it.config(LONG_GRACE));
        let follow = format!("replicaof 127.0.0.1 {}\ndlock.restart-grace-ms 600000", old.port());
        let mut new = release.start(|it| it.config(LONG_GRACE).config(&follow));
        let leases = [300_000, 3_600_000];
        let tokens = leases.map(|ms| old.conn().token(&format!("DLOCK.ACQUIRE {ms} o {ms}")));
        let assert_both_renew = |server: &Server| {
            for (ms, token) in leases.into_iter().zip(tokens) {
                server.conn().expect(&format!("DLOCK.RENEW {ms} o {ms} TOKEN {token} => {ms}"));
            }
        };
        settle(&old, [&new]);
        upgrade_replica(release, &mut new, &old);
        assert_nothing_is_waited_out(&old);

        hand_over(&old, &new, "");
        assert_grace_runs_on(&new);
        assert_both_renew(&new);
        let full_syncs = syncs(&new, "full");
        upgrade_old_primary(release, &mut old, &new);
        assert_eq!(syncs(&new, "full"), full_syncs + 1);
        assert!(new.conn().token("DLOCK.ACQUIRE other o 1000") > tokens[1]);

        settle(&new, [&old]);
        assert_grace_ends(hand_over(&new, &old, ""));
        assert_both_renew(&old);
    }
}

/// The servers have the default grace, so the load has both ordinary and long leases.
#[test]
fn holders_at_work_lose_nothing_under_sentinel() {
    let mut old = V0_2.builder().start();
    let [mut new, mut other] = [(); 2].map(|()| V0_2.builder().start_replica_of(old.port()));
    let sentinels = Sentinels::watch(&old, 2, 30_000);
    for node in &sentinels.nodes {
        node.conn().ok(&format!("SENTINEL SET {} failover-timeout 180000", Sentinels::SERVICE));
    }
    let load = Load::start(&service_url(&sentinels));

    for replica in [&mut new, &mut other] {
        upgrade_replica(V0_2, replica, &old);
        load.await_grants();
    }
    assert_nothing_is_waited_out(&old);
    fail_over(&service_url(&sentinels), &new);
    upgrade_old_primary(V0_2, &mut old, &new);
    await_replica(&new, &other);

    await_renewal(&new);
    load.finish();
}

#[test]
fn holders_at_work_lose_nothing_in_a_cluster() {
    let builder = V0_2.builder().config("cluster-allow-replica-migration no");
    let mut cluster = Cluster::start(builder, 2, true);
    // A job that starts while one node restarts needs another.
    let url = format!("{}?addr=127.0.0.1:{}", cluster.nodes[0].url(), cluster.nodes[1].port());
    let load = Load::start(&url);

    for (old, new) in [(0, 2), (1, 3)] {
        let [primary, replica] = cluster.nodes.get_disjoint_mut([old, new]).unwrap();
        upgrade_replica(V0_2, replica, primary);
        await_shard(&cluster, old, 1);
        assert_nothing_is_waited_out(&cluster.nodes[old]);
        fail_over(&cluster.nodes[0].url(), &cluster.nodes[new]);
        await_shard(&cluster, new, 1);
        let [replica, primary] = cluster.nodes.get_disjoint_mut([old, new]).unwrap();
        upgrade_old_primary(V0_2, replica, primary);
        await_shard(&cluster, new, 1);
        load.await_grants();
    }

    await_renewal(&cluster.nodes[cluster.owner_of(cluster.slot_of(KEY))]);
    load.finish();
}

#[test]
fn a_single_server_that_has_saved_keeps_its_holds() {
    for release in releases::all() {
        let mut server = release.start(|it| it);
        let token = server.conn().token("DLOCK.ACQUIRE k o 600000");
        server.conn().try_call("SHUTDOWN SAVE").expect_err("the server closes the connection");
        server.stop();
        release.upgrade(&mut server);
        let mut conn = server.conn();
        conn.expect(&format!("DLOCK.RENEW k o 600000 TOKEN {token} => 600000"));
        assert!(conn.token("DLOCK.ACQUIRE other o 1000") > token);
    }
}

#[test]
fn a_new_replica_confirms_the_holds_of_0_2_and_keeps_them() {
    let mut primary = V0_2.start(|it| it.config(CONFIRMED).config("dlock.restart-grace-ms 600000"));
    let replica = Server::builder().config(LONG_GRACE).start_replica_of(primary.port());
    // The primary tells its replicas of its grace, and then of the end of that.
    settle(&primary, [&replica]);
    let mut conn = primary.conn();
    conn.expect("DLOCK.GRACE END => 1..600000");
    let token = conn.token("DLOCK.ACQUIRE k o 600000");
    conn.expect("DLOCK.RENEW k o 900000 => 800000..900000");
    settle(&primary, [&replica]);
    assert!(calls(&replica, "dlock.info") > 0, "the primary told it nothing");
    assert_no_errors(&replica);

    primary.kill();
    let check = format!("DBSIZE => 1\nDLOCK.CHECK k o TOKEN {token} => 800000..905000");
    promote(&replica).conn().expect(&check);
}
