//! Redis Cluster: locks in many slots, and slots that move.

use crate::failover::cluster::{SLOT, cluster, cluster_failover, long_grace};
use crate::failover::group::*;
use crate::failover::promises::*;
use crate::support::{ALL_LEASES_ORDINARY, Checks, Messages, aof, blocked};
use dlock_harness::{Cluster, Server, wait_until};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn two_shards(config: &str, with_replicas: bool) -> Cluster {
    let cluster = cluster(Server::builder().config(config), 2, with_replicas.into());
    assert_eq!((cluster.slot_of("b"), cluster.owner_of(SLOT)), (SLOT, 0));
    cluster
}

fn a_hold_moves_and_its_waiters_retry(cluster: &Cluster, migrate: fn(&Cluster, i64, usize)) {
    let (source, target) = (&cluster.nodes[0], &cluster.nodes[1]);
    let (mut conn, mut messages) = (source.conn(), Messages::on(source, "mine"));
    let token = conn.token("DLOCK.ACQUIRE b holder 600000 MAXHOLD 900000");
    conn.expect(
        "DLOCK.REENTER b holder => 2
         DLOCK.ACQUIRE b queued 1000 QUEUE 600000 mine => null
         DLOCK.ACQUIRE {b}watched o 1500 MAXHOLD 600000 AUTORENEW => token",
    );
    let mut waiter = blocked(source, "DLOCK.ACQUIRE b blocked 1000 WAIT 600000");
    let mut events = Messages::events(source);
    migrate(cluster, SLOT, 1);

    waiter.expect_reply("-TRYAGAIN");
    messages.expect(&["0 retry queued b"]);
    let mut conn_to_target = target.conn();
    conn_to_target.expect(&format!(
        "DLOCK.ACQUIRE b other 1000 => null
         DLOCK.RENEW b holder 2000000 TOKEN {token} => 700000..900000
         DLOCK.RELEASE b holder => 1"
    ));
    conn_to_target.wait_until_gone("{b}watched");
    wait_until("the source to forget the locks", || conn.stat("holds") == 0);
    assert!(!events.drain().contains(&"free b".to_owned()));
}

#[test]
fn a_hold_moves_in_each_kind_of_migration_that_the_server_has() {
    let cluster = two_shards("", false);
    a_hold_moves_and_its_waiters_retry(&cluster, Cluster::migrate);
    if cluster.migrates_atomically() {
        a_hold_moves_and_its_waiters_retry(&two_shards("", false), Cluster::migrate_atomically);
    }
}

/// On a server without it, the classic kind stands in.
fn migrate_newest_way(cluster: &Cluster, slot: i64, to: usize) {
    if cluster.migrates_atomically() {
        cluster.migrate_atomically(slot, to)
    } else {
        cluster.migrate(slot, to)
    }
}

#[test]
fn half_way_through_a_migration_each_node_serves_the_locks_that_it_has() {
    let cluster = two_shards("", false);
    let (source, target) = (&cluster.nodes[0], &cluster.nodes[1]);
    source.conn().expect("DLOCK.ACQUIRE b first 600000 => token");
    cluster.open_slot(SLOT, 0, 1);
    let mut second = blocked(source, "DLOCK.ACQUIRE b second 100 WAIT 600000");
    let mut third = blocked(source, "DLOCK.ACQUIRE b third 600000 WAIT 600000");
    source.conn().expect("DLOCK.RELEASE b first => 0");
    second.expect_reply("token");
    third.expect_reply("token");

    cluster.move_keys(SLOT, 0, 1);
    source.conn().expect("DLOCK.ACQUIRE b other 1000 => -ASK");
    let [mut fourth, mut fifth] = [("fourth", 100), ("fifth", 600_000)].map(|(owner, lease)| {
        let mut conn = target.conn();
        let id = conn.call("CLIENT ID").int();
        conn.ok("ASKING");
        conn.send(&format!("DLOCK.ACQUIRE b {owner} {lease} WAIT 600000"));
        wait_until("it to block", || {
            target.conn().call(&format!("CLIENT LIST ID {id}")).text().contains("flags=b")
        });
        conn
    });
    target.conn().expect("ASKING\nDLOCK.RELEASE b third => 0");
    fourth.expect_reply("token");
    fifth.expect_reply("token");
    cluster.close_slot(SLOT, 0, 1);
    target.conn().expect_lock("b", &["fifth"], &[]);
}

#[test]
fn an_override_in_a_stable_slot_moves_the_queue_on() {
    let cluster = two_shards("", false);
    let node = &cluster.nodes[0];
    let (mut conn, mut events) = (node.conn(), Messages::events(node));
    conn.expect("DLOCK.ACQUIRE b first 600000 => token");
    let mut waiter = blocked(node, "DLOCK.ACQUIRE b second 1000 WAIT 600000");
    conn.expect("DEL b => 1");
    waiter.expect_reply("token");
    conn.ok("RENAME b {b}new");
    events.expect_next(&[
        "acquired b",
        "free b",
        "acquired b",
        "free b",
        "expired {b}new",
        "free {b}new",
    ]);
}

#[test]
fn the_timer_writes_to_many_slots_at_once_and_replicas_and_the_aof_follow() {
    let mut cluster = two_shards(&format!("{ALL_LEASES_ORDINARY}\n{}", aof::ALWAYS), true);
    let mut conn = cluster.nodes[0].conn();
    let keys: Vec<_> = (0..400).filter(|key| cluster.slot_of(&key.to_string()) < 8_192).collect();
    let take = |key| {
        [
            format!("DLOCK.ACQUIRE {key} first 300"),
            format!("DLOCK.ACQUIRE {key} second 600000 QUEUE 600000 c"),
        ]
    };
    conn.pipeline(keys.iter().flat_map(take));
    wait_until("every hand-over", || conn.stat("grants") == 2 * keys.len() as i64);

    let all_held = |node: &Server| {
        let mut conn = node.conn();
        conn.ok("READONLY");
        keys.iter().for_each(|key| conn.expect_lock(&key.to_string(), &["second"], &[]));
    };
    cluster.nodes[2].catch_up_with(&cluster.nodes[0]);
    all_held(&cluster.nodes[2]);
    cluster.nodes[0].restart();
    cluster.wait_until_up();
    all_held(&cluster.nodes[0]);
}

#[test]
fn renewals_by_the_timer_follow_a_slot_while_it_moves() {
    let cluster = two_shards("", false);
    let mut conn = cluster.nodes[0].conn();
    let keys: Vec<_> = (0..300).flat_map(|n| [format!("{{b}}{n}"), format!("{{f}}{n}")]).collect();
    conn.pipeline(
        keys.iter().map(|key| format!("DLOCK.ACQUIRE {key} o 30 MAXHOLD 600000 AUTORENEW")),
    );
    assert_eq!(conn.stat("grants"), keys.len() as i64);
    conn.expect("DLOCK.ACQUIRE b o 600000 => token");
    migrate_newest_way(&cluster, SLOT, 1);
    let mut target = cluster.nodes[1].conn();
    wait_until("the moved leases to end", || target.call("DBSIZE") == 1);
    assert_eq!(target.stat("holds"), 1);
    target.expect_lock("b", &["o"], &[]);
}

#[test]
fn a_failover_keeps_holds_and_sends_waiters_away() {
    let cluster = two_shards("dlock.failover-grace-ms 600000", true);
    let (primary, replica) = (&cluster.nodes[0], &cluster.nodes[2]);
    let token = primary.conn().token("DLOCK.ACQUIRE b holder 600000");
    let mut waiter = blocked(primary, "DLOCK.ACQUIRE b waiter 1000 WAIT 600000");
    replica.conn().ok("CLUSTER FAILOVER");
    waiter.expect_reply("-UNBLOCKED");
    wait_until("the promotion", || cluster.owner_of(SLOT) == 2);
    replica.conn().expect(&format!(
        "DLOCK.RENEW b holder 900000 TOKEN {token} => 900000
         DLOCK.ACQUIRE {{b}}new o 1000 WAIT 50000 => token"
    ));
}

#[test]
fn a_node_whose_cluster_is_down_grants_and_renews_nothing() {
    let cluster = two_shards("", false);
    let node = &cluster.nodes[0];
    let (mut conn, mut messages) = (node.conn(), Messages::on(node, "mine"));
    conn.expect(
        "DLOCK.ACQUIRE b first 1000 MAXHOLD 600000 AUTORENEW => token
         DLOCK.ACQUIRE b second 600000 QUEUE 600000 mine => null",
    );
    // With a slot unassigned, the node counts the cluster as down.
    conn.ok("CLUSTER DELSLOTS 0");
    wait_until("the cluster to be down", || {
        conn.call("CLUSTER INFO").text().contains("cluster_state:fail")
    });
    let changes = conn.info_int("persistence", "rdb_changes_since_last_save");
    let since = std::time::Instant::now();
    wait_until("the lease to run out", || since.elapsed().as_millis() > 1_300);
    assert_eq!(conn.info_int("persistence", "rdb_changes_since_last_save"), changes);
    messages.expect(&[]);
    conn.ok("CLUSTER ADDSLOTS 0");
    assert!(messages.recv().ends_with(" granted second b"));
}

#[test]
fn an_importing_node_warns_once_that_it_needs_restore_asking() {
    let cluster = two_shards("rename-command RESTORE-ASKING \"\"", false);
    cluster.open_slot(SLOT, 0, 1);
    let target = &cluster.nodes[1];
    let mut conn = target.conn();
    for key in ["{b}1", "{b}2", "{b}3"] {
        conn.expect(&format!(
            "ASKING\nDLOCK.ACQUIRE {key} o 300 MAXHOLD 600000 AUTORENEW => token"
        ));
    }
    // This key is the target's own. When it has gone, the timer has been to all the others.
    conn.token("DLOCK.ACQUIRE a o 1000");
    conn.wait_until_gone("a");
    assert_eq!(target.log().lines().filter(|line| line.contains("RESTORE-ASKING")).count(), 1);
}

#[test]
fn several_keys_are_routed_and_must_share_a_slot() {
    let cluster = two_shards("", false);
    let (mut conn, mut other) = (cluster.nodes[0].conn(), cluster.nodes[1].conn());
    for (name, args, reply) in [
        ("DLOCK.MACQUIRE", "a 600000", "token"),
        ("DLOCK.MRENEW", "a 700000", "700000"),
        ("DLOCK.MRELEASE", "a", "[0,0]"),
    ] {
        other.expect(&format!("{name} 2 b {{b}}2 {args} => -MOVED"));
        conn.expect(&format!(
            "{name} 2 b f {args} => -CROSSSLOT\n{name} 2 b {{b}}2 {args} => {reply}"
        ));
    }
    // A script with no flags may touch keys that it has not declared.
    let replies = conn.script(&["DLOCK.MACQUIRE 2 b f a 600000"]);
    assert!(replies[0].code().is_some(), "{replies:?}");
    conn.expect("DBSIZE => 0");
}

#[test]
fn several_keys_move_with_their_slot_and_each_waiter_retries_once() {
    for migrate in [Cluster::migrate, migrate_newest_way] {
        let cluster = two_shards("", false);
        let source = &cluster.nodes[0];
        let (mut conn, mut messages) = (source.conn(), Messages::on(source, "mine"));
        conn.expect(
            "DLOCK.MACQUIRE 2 b {b}2 a 600000 SHARED LIMIT 3 WEIGHT 3 MINHOLD 600000 => token
             DLOCK.MACQUIRE 3 {b}free b {b}2 queued 1000 QUEUE 600000 mine => null
             DLOCK.MACQUIRE 2 b {b}2 absent 1000 KEEP 300000 => null",
        );
        let mut waiter = blocked(source, "DLOCK.MACQUIRE 2 {b}free b blocked 1000 WAIT 600000");
        migrate(&cluster, SLOT, 1);
        waiter.expect_reply("-TRYAGAIN");
        messages.expect(&["0 retry queued {b}free"]);
        wait_until("the source to forget", || conn.stat("holds") + conn.stat("waiters") == 0);
        cluster.nodes[1].conn().expect(
            "DLOCK.MRELEASE 2 b {b}2 a => [0,0]
             DLOCK.MACQUIRE 2 b {b}2 c 1000 SHARED LIMIT 3 => null
             DLOCK.MACQUIRE 2 b {b}2 c 1000 SHARED LIMIT 4 => token",
        );
    }
}

#[test]
fn half_way_through_a_migration_the_source_grants_no_key_that_the_target_may_have() {
    let cluster = two_shards("", false);
    let (source, target) = (&cluster.nodes[0], &cluster.nodes[1]);
    source.conn().token("DLOCK.ACQUIRE b first 600000");
    let mut waiter = blocked(source, "DLOCK.MACQUIRE 2 b {b}free second 600000 WAIT 600000");
    cluster.open_slot(SLOT, 0, 1);
    source.conn().expect("DLOCK.ACQUIRE {b}free other 600000 => -ASK");
    target.conn().expect("ASKING\nDLOCK.ACQUIRE {b}free other 600000 => token");
    source.conn().expect("DLOCK.RELEASE b first => 0");
    waiter.expect_reply("-TRYAGAIN");
}

#[test]
fn the_timer_grants_several_keys_in_many_slots_and_replicas_and_the_aof_follow() {
    let mut cluster = two_shards(&format!("{ALL_LEASES_ORDINARY}\n{}", aof::ALWAYS), true);
    let mut conn = cluster.nodes[0].conn();
    let take = |tag| {
        [
            format!("DLOCK.ACQUIRE {{{tag}}}1 first 300"),
            format!("DLOCK.MACQUIRE 2 {{{tag}}}1 {{{tag}}}2 second 600000 QUEUE 600000 c"),
        ]
    };
    conn.pipeline(["b", "f"].into_iter().flat_map(take));
    wait_until("both hand-overs", || conn.stat("waiters") == 0);
    cluster.nodes[2].catch_up_with(&cluster.nodes[0]);
    cluster.nodes[0].restart();
    cluster.wait_until_up();
    for node in [0, 2] {
        let mut conn = cluster.nodes[node].conn();
        conn.ok("READONLY");
        ["{b}1", "{b}2", "{f}1", "{f}2"]
            .iter()
            .for_each(|key| conn.expect_lock(key, &["second"], &[]));
    }
}

fn a_grace_follows_its_slot(migrate: fn(&Cluster, i64, usize)) {
    let mut cluster = two_shards("", false);
    let lost = take(&cluster.nodes[0], "b", 8_000);
    cluster.nodes[0].restart();
    cluster.wait_until_up();
    migrate(&cluster, SLOT, 1);
    // This key was always the target's.
    take(&cluster.nodes[1], "a", 1_000);
    next_holder(&cluster.nodes[1], "b", about(8_000)).assert_follows(&lost);
}

#[test]
fn a_grace_follows_its_slot_and_closes_no_other_in_a_classic_migration() {
    a_grace_follows_its_slot(Cluster::migrate);
}

#[test]
fn a_grace_follows_its_slot_and_closes_no_other_in_an_atomic_migration() {
    a_grace_follows_its_slot(migrate_newest_way);
}

#[test]
fn a_failover_grace_is_kept_from_half_way_through_a_migration_and_through_a_restart() {
    let mut cluster = cluster(long_grace(""), 2, 1);
    sever_replicas(&cluster.nodes[0]);
    take(&cluster.nodes[0], "b", 300_000);
    cluster_failover(&cluster.nodes[2], "TAKEOVER");
    wait_until("the new owner", || cluster.owner_of(SLOT) == 2);
    cluster.open_slot(SLOT, 2, 1);
    cluster.nodes[1].conn().expect("ASKING\nDLOCK.ACQUIRE b other 1000 => -GRACE");
    cluster.close_slot(SLOT, 2, 1);
    cluster.nodes[1].conn().expect("DLOCK.ACQUIRE b other 1000 => -GRACE");
    cluster.nodes[1].restart();
    next_holder(&cluster.nodes[1], "a", 600_000);
    cluster.nodes[1].conn().expect("DLOCK.ACQUIRE b other 1000 => -GRACE");
}

#[test]
fn a_node_that_learns_of_a_promotion_has_already_closed_its_slots() {
    let cluster = cluster(long_grace(""), 2, 1);
    sever_replicas(&cluster.nodes[0]);
    take(&cluster.nodes[0], "b", 300_000);
    let import = format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", cluster.id(2));
    let mut target = cluster.nodes[1].conn();
    cluster_failover(&cluster.nodes[2], "TAKEOVER");
    // The server refuses to import from a replica.
    wait_until("the news", || target.call(&import) == "OK");
    target.expect("ASKING\nDLOCK.ACQUIRE b other 1000 => -GRACE");
}

#[test]
fn a_replica_that_is_reset_closes_no_slot() {
    let cluster = cluster(long_grace(""), 2, 1);
    cluster.nodes[2].conn().ok("CLUSTER RESET");
    let primary = &cluster.nodes[0];
    wait_until("its link to close", || {
        primary.conn().info_int("replication", "connected_slaves") == 0
    });
    cluster.open_slot(SLOT, 0, 1);
    cluster.nodes[1].conn().expect("ASKING\nDLOCK.ACQUIRE b other 1000 => token");
    primary.conn().expect("DLOCK.ACQUIRE f other 1000 => token");
}

#[test]
fn tokens_rise_when_a_slot_moves_to_a_node_whose_clock_is_behind() {
    for migrate in [Cluster::migrate, migrate_newest_way] {
        let mut cluster = cluster(Server::builder().clock_shift_ms(0), 2, 0);
        replace_machine(&mut cluster.nodes[1], -2_000);
        cluster.wait_until_up();
        let last = take_and_release(&cluster.nodes[0], "b", 1_000);
        migrate(&cluster, SLOT, 1);
        next_holder(&cluster.nodes[1], "b", 0).assert_follows(&last);
    }
}

#[test]
fn a_crash_of_the_target_covers_the_holds_that_it_imported() {
    let mut cluster = two_shards("", false);
    let long = take(&cluster.nodes[0], "{b}long", DAY_MS);
    let short = take(&cluster.nodes[0], "b", 8_000);
    migrate_newest_way(&cluster, SLOT, 1);
    // An import cannot wait for the disk.
    let_run(&cluster.nodes[1], 500);
    cluster.nodes[1].restart();
    next_holder(&cluster.nodes[1], "b", about(8_000)).assert_follows(&short);
    assert_kept(&cluster.nodes[1], "{b}long", &long);
}

fn no_proof_while_an_imported_hold_may_be_missing(migrate: fn(&Cluster, i64, usize)) {
    let mut cluster = cluster(long_grace(CONFIRMED), 2, 2);
    take(&cluster.nodes[0], "b", 300_000);
    sever_replicas(&cluster.nodes[1]);
    migrate(&cluster, SLOT, 1);
    cluster.nodes[1].kill();
    let heir = cluster_failover(&cluster.nodes[3], "TAKEOVER");
    wait_until_online(heir, &cluster.nodes[5]);
    assert_eq!(heir.conn().call("EXISTS b"), 0);
    assert_grace_runs_on(heir);
    heir.conn().expect("DLOCK.GRACE END");
    next_holder(heir, "{b}other", 0);
}

#[test]
fn no_grace_ends_on_proof_while_a_hold_from_a_classic_migration_may_be_missing() {
    no_proof_while_an_imported_hold_may_be_missing(Cluster::migrate);
}

#[test]
fn no_grace_ends_on_proof_while_a_hold_from_an_atomic_migration_may_be_missing() {
    no_proof_while_an_imported_hold_may_be_missing(migrate_newest_way);
}

#[test]
fn heartbeats_and_long_leases_do_not_break_a_migration() {
    let cluster = cluster(Server::builder(), 2, 1);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for (node, key) in cluster.nodes.iter().zip(["c", "a"]) {
            let (mut conn, is_done) = (node.conn(), &is_done);
            scope.spawn(move || {
                for _ in (0..20_000).take_while(|_| !is_done.load(Relaxed)) {
                    conn.call(&format!("DLOCK.ACQUIRE {key} a {DAY_MS}"));
                    conn.call(&format!("DLOCK.RELEASE {key} a"));
                }
            });
        }
        [1, 0, 1, 0].into_iter().for_each(|to| migrate_newest_way(&cluster, SLOT, to));
        is_done.store(true, Relaxed);
    });
    assert!(cluster.nodes[..2].iter().all(|node| node.conn().stat("grants") > 0));
}
