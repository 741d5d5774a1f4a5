//! What ends a failover grace early, and what must not.

use crate::failover::group::*;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::support::{Checks, blocked};
use dlock_harness::{Server, wait_until};

#[test]
fn a_failover_with_the_whole_stream_ends_it_and_can_be_repeated() {
    for config in ["", CONFIRMED] {
        let group = Group::start(1, config);
        let token = group.primary.conn().token("DLOCK.ACQUIRE k o 600000");
        let (mut from, mut to) = (&group.primary, &group.replicas[0]);
        for _ in 0..3 {
            hand_over(from, to, "");
            wait_until("the grace to end", || grace(to).0 == 0);
            settle(to, [from]);
            to.conn().expect(&format!(
                "DLOCK.RENEW k o 600000 TOKEN {token} => 500000..600000
                 DLOCK.ACQUIRE new o 600000 => token
                 DLOCK.RELEASE new o => 0"
            ));
            wait_for_proof_in_log(to);
            (from, to) = (to, from);
        }
    }
}

#[test]
fn a_forced_failover_that_lost_writes_does_not() {
    let group = Group::start(1, "");
    group.links[0].mute();
    group.primary.conn().token("DLOCK.ACQUIRE lost first 300000");
    let heir = hand_over(&group.primary, &group.replicas[0], "FORCE TIMEOUT 50");
    assert_grace_runs_on(heir);
    // This is why an operator must not end that grace.
    heir.conn().expect("DLOCK.GRACE END\nDLOCK.ACQUIRE lost second 1000 => token");
}

#[test]
fn a_crash_without_confirmed_holds_does_not_even_if_the_other_replica_follows() {
    let mut group = Group::start(2, "");
    group.crash();
    follow(&group.replicas[1], &group.replicas[0]);
    assert_eq!(syncs(&group.replicas[0], "partial_ok"), 1);
    assert_grace_runs_on(&group.replicas[0]);
}

#[test]
fn a_primary_that_never_said_what_it_waits_out_leaves_doubt() {
    let group = Group::start(1, "");
    // Its complaints about unknown commands would be taken for a crash.
    let silent = Server::builder().without_module().config("logfile complaints").start();
    // What the earlier primary said must not count.
    follow(&group.replicas[0], &silent);
    assert_grace_runs_on(hand_over(&silent, &group.replicas[0], ""));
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
    group.primary.conn().token("DLOCK.ACQUIRE k o 300000");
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
    group.primary.conn().token("DLOCK.ACQUIRE lost first 300000");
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
fn an_old_primary_that_restarts_from_an_old_file_is_no_witness() {
    let mut group = Group::start(2, CONFIRMED);
    let mut conn = group.primary.conn();
    conn.expect("DLOCK.ACQUIRE k o 600000 => token\nSAVE");
    group.settle();
    group.links[0].mute();
    conn.token("DLOCK.ACQUIRE lost first 300000");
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
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    wait_until("a partial resync", || syncs(heir, "partial_ok") == 1);
    wait_until_online(heir, &chained);
    assert_grace_runs_on(heir);
}

#[test]
fn a_proof_serves_those_who_waited() {
    let group = Group::start(1, "");
    group.primary.conn().ok("CLIENT PAUSE 600000 WRITE");
    group.replicas[0].catch_up_with(&group.primary);
    let heir = promote(&group.replicas[0]);
    let mut waiter = blocked(heir, "DLOCK.ACQUIRE k o 1000 WAIT 600000");
    follow(&group.primary, heir);
    waiter.expect_reply("token");
}

#[test]
fn a_replica_that_restarts_from_an_old_file_is_no_witness() {
    let mut group = Group::start(2, CONFIRMED);
    take(&group.primary, "k", 300_000);
    group.replicas[1].conn().ok("SAVE");
    group.settle();
    group.links[0].mute();
    take(&group.primary, "lost", 300_000);
    group.primary.kill();
    let [heir, other] = &mut group.replicas[..] else { unreachable!() };
    add_config(other, &format!("replicaof 127.0.0.1 {}", promote(heir).port()));
    other.restart();
    wait_until_online(heir, other);
    assert_eq!((syncs(heir, "full"), syncs(heir, "partial_ok")), (0, 1));
    assert_grace_runs_on(heir);
}

#[test]
fn a_stranger_at_the_address_of_a_replica_is_no_witness() {
    let mut group = Group::start(2, CONFIRMED);
    let address = format!("replica-announce-port {}", group.replicas[1].port());
    let stranger = Server::builder().config(&address).start_replica_of(group.replicas[0].port());
    group.links[0].mute();
    take(&group.primary, "lost", 300_000);
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    wait_until("a partial resync", || syncs(heir, "partial_ok") == 1);
    stranger.wait_for_link();
    assert_grace_runs_on(heir);
}

pub fn new_empty_replica(pace: Pace) {
    let builder = pace.builder().config(CONFIRMED);
    let group = Group::of(builder.clone(), 2);
    let heir = promote(&group.replicas[0]);
    let _stranger = builder.start_replica_of(heir.port());
    // The old primary still has a replica to confirm with.
    let first = Loyal::to(&group.primary, "k", pace.ordinary_ms()).wait_for_hold(&group.primary);
    let_run(heir, pace.grace_ms() + 1_000);
    let early = ask(heir.port(), "k", "b", 1_000);
    assert!(early.is_err(), "two holders");
    follow(&group.replicas[1], heir);
    follow(&group.primary, heir);
    first.assert_gave_way_to(&next_holder(heir, "k", pace.grace_ms()));
}

#[test]
fn a_new_empty_replica_does_not_let_a_new_primary_grant() {
    new_empty_replica(Pace::Quick);
}

pub fn fewer_confirmations(pace: Pace) {
    let mut group = Group::of(pace.builder().config("dlock.confirm-replicas 2"), 2);
    let first = take(&group.primary, "k", pace.ordinary_ms());
    group.crash();
    let heir = &group.replicas[0];
    follow(&group.replicas[1], heir);
    heir.conn().expect("DLOCK.ACQUIRE new b 1000 => -NOREPLICAS");
    group.replicas.iter().for_each(|it| it.conn().ok("CONFIG SET dlock.confirm-replicas 1"));
    next_holder(heir, "k", pace.grace_ms()).assert_follows(&first);
}

#[test]
fn lowering_the_confirmations_lets_a_new_primary_serve() {
    fewer_confirmations(Pace::Quick);
}
