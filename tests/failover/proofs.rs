//! What ends a failover grace early, and what must not.

use crate::failover::group::*;
use crate::support::{Checks, blocked};
use dlock_harness::{Server, wait_until};
use std::time::{Duration, Instant};

#[test]
fn a_failover_with_the_whole_stream_ends_it_and_can_be_repeated() {
    for config in ["", CONFIRMED] {
        let group = Group::start(1, config);
        let token = group.primary.conn().token("DLOCK.ACQUIRE k o 600000");
        let (mut from, mut to) = (&group.primary, &group.replicas[0]);
        for _ in 0..3 {
            let start = Instant::now();
            hand_over(from, to, "");
            wait_until("the grace to end", || grace(to).0 == 0);
            println!("no grants for {:?}", start.elapsed());
            to.conn().expect(&format!(
                "DLOCK.RENEW k o 600000 TOKEN {token} => 500000..600000
                 DLOCK.ACQUIRE new o 600000 => token
                 DLOCK.RELEASE new o => 0"
            ));
            wait_for_proof_in_log(to);
            settle(to, [from]);
            (from, to) = (to, from);
        }
    }
}

#[test]
fn a_forced_failover_that_lost_writes_does_not() {
    let group = Group::start(1, "");
    group.links[0].mute();
    group.primary.conn().token("DLOCK.ACQUIRE lost first 600000");
    let heir = hand_over(&group.primary, &group.replicas[0], "FORCE TIMEOUT 50");
    assert_grace_runs_on(heir);
    // This is why an operator must not end that grace.
    heir.conn().expect("DLOCK.GRACE END\nDLOCK.ACQUIRE lost second 1000 => token");
}

#[test]
fn a_promotion_without_confirmed_holds_does_not_even_if_all_follow() {
    let group = Group::start(2, "");
    // Or it would tell the other replica that this one has left, and so put it ahead.
    group.primary.freeze();
    let heir = promote(&group.replicas[0]);
    follow(&group.replicas[1], heir);
    assert_eq!(syncs(heir, "partial_ok"), 1);
    group.primary.thaw();
    follow(&group.primary, heir);
    assert_grace_runs_on(heir);
}

/// The arguments with which a primary that has sent everything hands over to this replica.
fn whole_stream(replica: &Server) -> String {
    let mut conn = replica.conn();
    let id = conn.info("replication", "master_replid").unwrap();
    format!("{id} {}", conn.info_int("replication", "master_repl_offset") + 1)
}

#[test]
fn a_refused_psync_is_no_proof() {
    let group = Group::start(2, "user limited on nopass +@all -psync");
    let replica = &group.replicas[0];
    let replies = replica.conn().pipeline([
        format!("PSYNC {} 1 FAILOVER", "0".repeat(40)),
        "AUTH limited any".into(),
        format!("PSYNC {} FAILOVER", whole_stream(replica)),
        "REPLICAOF NO ONE".into(),
    ]);
    let codes: Vec<_> = replies.iter().map(|reply| reply.code()).collect();
    assert_eq!(codes, [Some("ERR"), None, Some("NOPERM"), None]);
    follow(&group.replicas[1], replica);
    follow(&group.primary, replica);
    assert_grace_runs_on(replica);
}

#[test]
fn a_hand_over_counts_only_once_the_old_primary_follows() {
    let group = Group::start(2, "");
    let heir = &group.replicas[0];
    // As from a primary whose failover is aborted just after it has sent this.
    let mut conn = heir.conn();
    conn.ok(&format!("REPLCONF listening-port {}", group.primary.port()));
    assert!(
        conn.call(&format!("PSYNC {} FAILOVER", whole_stream(heir))).text().contains("CONTINUE")
    );
    follow(&group.replicas[1], heir);
    assert_grace_runs_on(heir);
    let offset = heir.conn().info_int("replication", "master_repl_offset");
    conn.send(&format!("REPLCONF ACK {offset}"));
    assert_grace_ends(heir);
}

/// A server with no module, which ignores what a primary tells its replicas.
fn silent_primary() -> Server {
    Server::builder().without_module().config("rename-command ECHO DLOCK.BRIEF").start()
}

#[test]
fn a_primary_that_never_said_what_it_waits_out_leaves_doubt() {
    let primary = silent_primary();
    let replica = Server::builder().config(LONG_GRACE).start_replica_of(primary.port());
    settle(&primary, [&replica]);
    assert_grace_runs_on(hand_over(&primary, &replica, ""));
}

#[test]
fn what_an_earlier_primary_said_does_not_count() {
    let group = Group::start(1, "");
    let (silent, replica) = (silent_primary(), &group.replicas[0]);
    follow(replica, &silent);
    assert_grace_runs_on(hand_over(&silent, replica, ""));
}

#[test]
fn after_a_crash_with_confirmed_holds_it_ends_when_the_other_replica_follows() {
    let mut group = Group::start(2, CONFIRMED);
    let token = group.primary.conn().token("DLOCK.ACQUIRE k o 3600000");
    assert_grace_runs_on(group.crash());
    let heir = &group.replicas[0];
    follow(&group.replicas[1], heir);
    assert_grace_ends(heir);
    heir.conn().expect(&format!("DLOCK.CHECK k o TOKEN {token}\nDLOCK.ACQUIRE k b 1000 => null"));
}

#[test]
fn the_most_advanced_replica_has_every_confirmed_hold() {
    let mut group = Group::start(2, CONFIRMED);
    group.links[1].mute();
    group.primary.conn().token("DLOCK.ACQUIRE k o 3600000");
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    follow(&group.replicas[1], heir);
    assert_grace_ends(heir);
    heir.conn().expect("DLOCK.ACQUIRE k other 1000 => null");
}

#[test]
fn two_confirmations_need_two_followers() {
    let mut group = Group::start(4, "dlock.confirm-replicas 2");
    group.crash();
    let heir = &group.replicas[0];
    follow(&group.replicas[1], heir);
    // The same replica again is not a second one.
    heir.conn().expect("CLIENT KILL TYPE replica => 1");
    wait_until("a second resync", || syncs(heir, "partial_ok") == 2);
    assert_grace_runs_on(heir);
    follow(&group.replicas[2], heir);
    assert_grace_ends(heir);
}

#[test]
fn it_is_the_old_primary_that_must_have_confirmed() {
    let mut group = Group::start(2, CONFIRMED);
    group.primary.conn().ok("CONFIG SET dlock.confirm-replicas 0");
    group.crash();
    follow(&group.replicas[1], &group.replicas[0]);
    assert_grace_runs_on(&group.replicas[0]);
}

/// Promotes the first replica, which has missed a hold on `lost` that the second confirmed.
fn promote_one_that_is_behind(group: &mut Group) {
    group.settle();
    group.links[0].mute();
    group.primary.conn().token("DLOCK.ACQUIRE lost first 600000");
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    follow(&group.replicas[1], heir);
    assert_eq!((syncs(heir, "full"), syncs(heir, "partial_ok")), (1, 0));
}

#[test]
fn a_promoted_replica_that_was_behind_runs_it_in_full() {
    let mut group = Group::start(2, CONFIRMED);
    promote_one_that_is_behind(&mut group);
    let heir = &group.replicas[0];
    assert_grace_runs_on(heir);
    // By now the other replica has the new history, so this resync shows nothing.
    heir.conn().expect("CLIENT KILL TYPE replica => 1");
    wait_until("a partial resync", || syncs(heir, "partial_ok") == 1);
    assert_grace_runs_on(heir);
}

#[test]
fn it_then_lasts_as_long_as_the_longest_lease() {
    let mut group = Group::start(2, &format!("{CONFIRMED}\ndlock.failover-grace-ms 300"));
    group.primary.conn().expect("DLOCK.ACQUIRE k o 600000 => token\nDLOCK.RELEASE k o => 0");
    promote_one_that_is_behind(&mut group);
    assert_grace_runs_on(&group.replicas[0]);
}

#[test]
fn an_old_primary_that_restarts_from_an_old_file_is_no_witness() {
    let mut group = Group::start(2, CONFIRMED);
    let mut conn = group.primary.conn();
    conn.expect("DLOCK.ACQUIRE k o 600000 => token\nSAVE");
    group.settle();
    group.links[0].mute();
    conn.token("DLOCK.ACQUIRE lost first 600000");
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    add_config(&group.primary, &format!("replicaof 127.0.0.1 {}", heir.port()));
    group.primary.restart();
    wait_until_online(heir, &group.primary);
    assert_eq!((syncs(heir, "full"), syncs(heir, "partial_ok")), (0, 1));
    assert_grace_runs_on(heir);
}

#[test]
fn a_server_that_was_not_a_replica_of_the_old_primary_is_no_witness() {
    let mut group = Group::start(2, CONFIRMED);
    let chained = Server::builder().start_replica_of(group.replicas[0].port());
    let heir = group.crash();
    wait_until("a partial resync", || syncs(heir, "partial_ok") == 1);
    wait_until_online(heir, &chained);
    assert_grace_runs_on(heir);
}

#[test]
fn an_unproven_grace_starts_again_with_the_first_replica() {
    let group = Group::start(2, &format!("{CONFIRMED}\ndlock.failover-grace-ms 1500"));
    let heir = promote(&group.replicas[0]);
    let_run(heir, 1_600);
    // The old primary still has a replica to confirm with.
    let sent = Instant::now();
    group.primary.conn().token("DLOCK.ACQUIRE k first 1400");
    follow(&group.replicas[1], heir);
    heir.conn().token("DLOCK.ACQUIRE k second 1000 WAIT 50000");
    assert!(sent.elapsed() >= Duration::from_millis(1_500));
}

#[test]
fn a_proof_serves_those_who_waited() {
    let mut group = Group::start(2, CONFIRMED);
    group.crash();
    let heir = &group.replicas[0];
    let stranger = Server::builder().start_replica_of(heir.port());
    wait_until_online(heir, &stranger);
    let mut waiter = blocked(heir, "DLOCK.ACQUIRE k o 1000 WAIT 600000");
    follow(&group.replicas[1], heir);
    waiter.expect_reply("token");
}
