//! A lease of more than two thirds of the grace is kept by name, and lengthens no grace.

use crate::failover::group::*;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::support::{Checks, Messages, blocked, start};
use dlock_harness::{Server, wait_until};

#[test]
fn a_lease_above_the_limit_is_refused_and_changes_nothing() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE old o 900000 => token\nCONFIG SET dlock.max-lease-ms 600000");
    conn.token("DLOCK.ACQUIRE k o 600000");
    for line in [
        "DLOCK.ACQUIRE new o 600001",
        "DLOCK.ACQUIRE k other 600001 WAIT 600000",
        "DLOCK.ACQUIRE k o 600001 IDEMPOTENT",
        "DLOCK.RENEW k o 600001",
        "DLOCK.REENTER k o LEASE 600001",
    ] {
        let refusal = conn.expect(&format!("{line} => -ERR"));
        assert!(refusal.error().contains("dlock.max-lease-ms"), "{refusal:?}");
    }
    conn.expect(
        "EXISTS new => 0
         DLOCK.RELEASE k o => 0
         DLOCK.CHECK old o => 800000..900000
         DLOCK.ACQUIRE capped o 1000 MAXHOLD 900000 => token",
    );
}

#[test]
fn it_survives_a_crash_or_a_stop_that_saves_nothing_and_takes_no_other_name() {
    let mut server = Server::start();
    let holds = [30_001, DAY_MS].map(|ms| (ms.to_string(), take(&server, &ms.to_string(), ms)));
    for (key, is_clean) in [("x", false), ("y", true), ("z", false)] {
        if is_clean {
            server.stop();
        }
        server.restart();
        assert!(next_holder(&server, key, about(1_000)).token > holds[1].1.token);
        holds.iter().for_each(|(key, promise)| assert_kept(&server, key, promise));
    }
    server.conn().expect(&format!("DLOCK.RELEASE {DAY_MS} a => 0"));
    next_holder(&server, &DAY_MS.to_string(), 0);
}

#[test]
fn it_survives_a_crash_however_it_was_promised() {
    let mut server = Server::start();
    let (mut conn, mut messages) = (server.conn(), Messages::on(&server, "mine"));
    conn.expect(
        "DLOCK.MACQUIRE 3 renewed entered resent a 20000 => token
         DLOCK.RENEW renewed a 600000
         DLOCK.REENTER entered a LEASE 600000
         DLOCK.ACQUIRE resent a 600000 IDEMPOTENT
         DLOCK.MACQUIRE 2 left right a 600000
         DLOCK.ACQUIRE shared b 600000 SHARED
         DLOCK.ACQUIRE shared a 600000 SHARED
         DLOCK.ACQUIRE minimum a 20000 MINHOLD 600000
         DLOCK.RELEASE minimum a
         DLOCK.MACQUIRE 2 waited queued first 20000
         DLOCK.ACQUIRE queued a 600000 QUEUE 600000 mine => null",
    );
    let mut waiter = blocked(&server, "DLOCK.ACQUIRE waited a 600000 WAIT 600000");
    conn.expect("DLOCK.MRELEASE 2 waited queued first");
    waiter.expect_reply("token");
    assert!(messages.recv().ends_with(" granted a queued"));
    conn.expect("SELECT 3\nDLOCK.ACQUIRE elsewhere a 600000");
    conn.multi(&["SELECT 0", "DLOCK.ACQUIRE in-multi a 600000"]);
    conn.script(&["DLOCK.ACQUIRE in-script a 600000"]);
    server.restart();
    let mut conn = server.conn();
    conn.expect("DLOCK.GRACE END\nDLOCK.ACQUIRE minimum b 1000 => null");
    conn.expect_lock("shared", &["a", "b"], &[]);
    for key in "renewed entered resent left right waited queued in-multi in-script".split(' ') {
        conn.expect(&format!("DLOCK.CHECK {key} a => 500000..600000"));
    }
    conn.expect("EXISTS elsewhere => 0\nSELECT 3\nDLOCK.CHECK elsewhere a => 500000..600000");
}

#[test]
fn a_check_near_its_end_does_not_lengthen_the_grace() {
    let mut server = Server::start();
    let held = take(&server, "k", 30_001);
    let mut conn = server.conn();
    wait_until("an ordinary time to be left", || conn.call("DLOCK.CHECK k a").int() < 30_000);
    server.restart();
    next_holder(&server, "other", about(1_000));
    assert_kept(&server, "k", &held);
}

#[test]
fn a_restart_brings_back_its_last_holder_and_none_that_has_gone() {
    let mut server = Server::start();
    let mut conn = server.conn();
    conn.expect(
        "DLOCK.MACQUIRE 3 k released deleted first 600000 => token
         SAVE
         DLOCK.MRELEASE 2 k released first => [0,0]
         DEL deleted => 1",
    );
    let last = take(&server, "k", DAY_MS);
    server.restart();
    assert_kept(&server, "k", &last);
    for key in ["released", "deleted"] {
        next_holder(&server, key, about(1_000));
    }
}

#[test]
fn it_waits_for_every_member_and_an_ordinary_lease_waits_for_none() {
    let group = Group::of(Server::builder(), 2);
    group.links[1].stall();
    let mut long = blocked(&group.primary, "DLOCK.ACQUIRE long a 30001");
    take(&group.primary, "ordinary", 30_000);
    let_run(&group.primary, 200);
    assert_eq!(group.primary.conn().info_int("clients", "blocked_clients"), 1);
    group.links[1].heal();
    long.expect_reply("token");
    group.replicas[1].conn().expect_lock("long", &["a"], &[]);
}

#[test]
fn with_members_it_is_an_error_in_multi_or_a_script_where_ordinary_leases_and_check_work() {
    let group = Group::of(Server::builder(), 1);
    let mut conn = group.primary.conn();
    take(&group.primary, "long", 600_000);
    for run in [Checks::multi, Checks::script] {
        let replies = run(
            &mut conn,
            &[
                "DLOCK.ACQUIRE k a 30000",
                "DLOCK.RENEW k a 30000",
                "DLOCK.CHECK long a",
                "DLOCK.ACQUIRE new a 30001",
                "DLOCK.RENEW k a 30001",
            ],
        );
        assert!(replies[..3].iter().all(|reply| reply.int() > 0), "{replies:?}");
        for refusal in &replies[3..] {
            assert_eq!(refusal.code(), Some("ERR"), "{replies:?}");
            assert!(refusal.error().contains("dlock.failover-grace-ms"), "{refusal:?}");
        }
        conn.expect("EXISTS new => 0\nDLOCK.CHECK k a => 1..30000\nDLOCK.RELEASE k a => 0");
    }
    // The cure that the error names.
    group.replicas[0].conn().ok("CONFIG SET dlock.failover-grace-ms 90000");
    conn.ok("CONFIG SET dlock.failover-grace-ms 90000");
    group.settle();
    assert!(conn.multi(&["DLOCK.ACQUIRE new a 60000"])[0].int() > 0);
}

/// A crash with confirmed holds that cannot end on proof.
fn crash_after_a_lease_of_a_day(pace: Pace, spoil: impl FnOnce(&Group)) {
    let mut group = Group::of(pace.builder().config(CONFIRMED), 2);
    let released = take_and_release(&group.primary, "released", DAY_MS);
    let held = take(&group.primary, "held", DAY_MS);
    spoil(&group);
    let last = take(&group.primary, "last", pace.ordinary_ms());
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    follow(&group.replicas[1], heir);
    assert_grace_within(heir, pace.grace_ms());
    let mut conn = heir.conn();
    wait_until("a renewal", || conn.call(&format!("DLOCK.RENEW held a {DAY_MS}")).code().is_none());
    next_holder(heir, "released", pace.grace_ms()).assert_follows(&released);
    next_holder(heir, "last", pace.ordinary_ms()).assert_follows(&last);
    assert_kept(heir, "held", &held);
}

pub fn replica_behind(pace: Pace) {
    crash_after_a_lease_of_a_day(pace, |group| group.links[0].mute());
}

#[test]
fn it_does_not_lengthen_the_grace_of_a_replica_that_was_behind() {
    replica_behind(Pace::Quick);
}

pub fn backup_tool_attached(pace: Pace) {
    let mut tool = None;
    crash_after_a_lease_of_a_day(pace, |group| tool = Some(BackupTool::attach(&group.primary)));
}

#[test]
fn it_does_not_lengthen_the_grace_when_a_backup_tool_was_attached() {
    backup_tool_attached(Pace::Quick);
}

#[test]
fn a_chained_replica_keeps_it() {
    let builder = Pace::Quick.builder().config(CONFIRMED);
    let mut group = Group::of(builder.clone(), 2);
    let chained = builder.start_replica_of(group.replicas[0].port());
    let held = take(&group.primary, "k", 120_000);
    chained.catch_up_with(&group.primary);
    group.primary.kill();
    promote(&chained);
    group.replicas.iter().for_each(|replica| follow(replica, &chained));
    next_holder(&chained, "other", Pace::Quick.grace_ms());
    assert_kept(&chained, "k", &held);
}

#[test]
fn the_only_replica_keeps_it_and_serves_when_the_old_primary_is_back() {
    let mut group = Group::of(Pace::Quick.builder().config(CONFIRMED), 1);
    let held = take(&group.primary, "k", 120_000);
    group.crash();
    let heir = &group.replicas[0];
    add_config(&group.primary, &format!("replicaof 127.0.0.1 {}", heir.port()));
    group.primary.restart();
    next_holder(heir, "other", Pace::Quick.grace_ms());
    assert_kept(heir, "k", &held);
}

pub fn restart_in_the_grace(pace: Pace) {
    let mut group = Group::of(pace.builder().config(CONFIRMED), 2);
    let held = take(&group.primary, "k", 120_000);
    group.links[0].mute();
    let lost = take(&group.primary, "lost", pace.ordinary_ms());
    group.primary.kill();
    promote(&group.replicas[0]).conn().ok("CONFIG REWRITE");
    follow(&group.replicas[1], &group.replicas[0]);
    group.replicas[0].restart();
    let heir = &group.replicas[0];
    next_holder(heir, "lost", pace.grace_ms()).assert_follows(&lost);
    assert_kept(heir, "k", &held);
}

#[test]
fn a_new_primary_that_restarts_in_its_grace_keeps_it() {
    restart_in_the_grace(Pace::Quick);
}

#[test]
fn a_server_that_was_replaced_does_not_bring_back_one_that_was_released_since() {
    let mut group = Group::start(1, "");
    take(&group.primary, "k", DAY_MS);
    let heir = group.hand_over();
    assert_grace_ends(heir);
    heir.conn().expect("DLOCK.RELEASE k a => 0");
    settle(heir, [&group.primary]);
    assert_grace_ends(hand_over(heir, &group.primary, ""));
    group.primary.restart();
    group.primary.conn().expect_lock("k", &[], &[]);
}
