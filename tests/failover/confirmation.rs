//! Confirmed holds: no client is told of time that the replicas do not have.

use crate::failover::group::*;
use crate::support::aof;
use crate::support::{ALL_LEASES_ORDINARY, Checks, Messages, blocked};
use dlock_harness::{Conn, Server, wait_until};
use std::time::{Duration, Instant};

/// Every way for the holder of `k` to learn how long it holds, and the reply to each.
const PROMISES: [(&str, &str); 4] = [
    ("DLOCK.RENEW k o 900000", "800000..900000"),
    ("DLOCK.CHECK k o", "800000..900000"),
    ("DLOCK.REENTER k o", "2"),
    ("DLOCK.ACQUIRE k o 900000 IDEMPOTENT", "token"),
];

/// A confirming group in which `o` holds `k`.
fn holding(replicas: usize) -> (Group, Conn) {
    let group = Group::start(replicas, &format!("{CONFIRMED}\n{ALL_LEASES_ORDINARY}"));
    let mut conn = group.primary.conn();
    conn.token("DLOCK.ACQUIRE k o 600000");
    (group, conn)
}

/// Asserts that this many clients stay without a reply.
#[track_caller]
fn assert_unanswered(server: &Server, clients: i64) {
    let_run(server, 200);
    assert_eq!(server.conn().info_int("clients", "blocked_clients"), clients);
}

#[test]
fn every_promise_waits_for_a_replica_and_nothing_else_does() {
    let (group, mut conn) = holding(1);
    let (primary, mut messages) = (&group.primary, Messages::on(&group.primary, "mine"));
    conn.expect(
        "DLOCK.ACQUIRE waited first 600000 => token
         DLOCK.ACQUIRE queued first 600000 => token
         DLOCK.ACQUIRE queued next 600000 QUEUE 600000 mine => null",
    );
    let waiter = blocked(primary, "DLOCK.ACQUIRE waited next 600000 WAIT 600000");
    group.replicas[0].freeze();
    let mut pending = vec![(waiter, "token")];
    let promises = PROMISES.into_iter().chain([("DLOCK.ACQUIRE new o 600000", "token")]);
    pending.extend(promises.map(|(line, reply)| (blocked(primary, line), reply)));
    conn.expect(
        "DLOCK.RELEASE waited first => 0
         DLOCK.RELEASE queued first => 0
         DLOCK.ACQUIRE k other 1000 => null
         DLOCK.ACQUIRE new other 1000 => null
         DLOCK.ACQUIRE k other 1000 WAIT 1 => null
         DLOCK.ACQUIRE k o 1000 => -HELD
         DLOCK.RENEW k other 1000 => -NOTHELD
         DLOCK.CHECK k other => -NOTHELD
         DLOCK.CANCEL k other => 0",
    );
    assert_unanswered(primary, 6);
    messages.expect(&[]);

    group.replicas[0].thaw();
    for (mut conn, reply) in pending {
        conn.expect_reply(reply);
    }
    assert!(messages.recv().ends_with(" granted next queued"));
    group.replicas[0].conn().expect_lock("queued", &["next"], &[]);
}

#[test]
fn a_check_waits_for_renewals_that_the_server_made_itself() {
    let (group, mut conn) = holding(1);
    conn.token("DLOCK.ACQUIRE watched o 3000 MAXHOLD 600000 AUTORENEW");
    group.replicas[0].freeze();
    wait_until("a renewal", || {
        let hold = &conn.holds("watched")[0];
        hold.held_ms + hold.ttl_ms > 3_500
    });
    let mut check = blocked(&group.primary, "DLOCK.CHECK watched o");
    assert_unanswered(&group.primary, 1);
    group.replicas[0].thaw();
    check.expect_reply("1..3000");
}

#[test]
fn a_check_sends_nothing_to_the_replicas_while_writes_are_paused() {
    let (group, mut conn) = holding(1);
    group.settle();
    conn.ok("CLIENT PAUSE 600000 WRITE");
    let offset = conn.info_int("replication", "master_repl_offset");
    let mut check = group.primary.conn();
    check.send("DLOCK.CHECK k o");
    let_run(&group.primary, 200);
    assert_eq!(conn.info_int("replication", "master_repl_offset"), offset);
    conn.ok("CLIENT UNPAUSE");
    let reply = check.recv();
    assert!(reply.code() == Some("NOREPLICAS") || reply.int() > 500_000, "{reply:?}");
    check.expect("DLOCK.CHECK k o => 500000..600000");
}

#[test]
fn it_takes_as_many_replicas_as_the_setting_says() {
    let (group, mut conn) = holding(2);
    group.replicas[1].freeze();
    conn.expect("DLOCK.ACQUIRE one o 600000 => token\nCONFIG SET dlock.confirm-replicas 2");
    let mut pending = blocked(&group.primary, "DLOCK.ACQUIRE two o 600000");
    assert_unanswered(&group.primary, 1);
    group.replicas[1].thaw();
    pending.expect_reply("token");
    conn.expect("CONFIG SET dlock.confirm-replicas 3\nDLOCK.ACQUIRE three o 1000 => -NOREPLICAS");
}

#[test]
fn many_replies_share_an_acknowledgement() {
    let (group, _conn) = holding(1);
    let mut conns: Vec<_> = (0..100).map(|_| group.primary.conn()).collect();
    conns.iter_mut().for_each(|conn| drop(conn.call("PING")));
    let before = calls(&group.replicas[0], "replconf");
    // So that the server finds all the commands at once.
    group.primary.freeze();
    for (key, conn) in conns.iter_mut().enumerate() {
        conn.send(&format!("DLOCK.ACQUIRE {key} o 600000"));
    }
    group.primary.thaw();
    conns.iter_mut().for_each(|conn| drop(conn.expect_reply("token")));
    let asked = calls(&group.replicas[0], "replconf") - before;
    assert!((1..50).contains(&asked), "the replica was asked {asked} times");
}

#[test]
fn with_too_few_replicas_nothing_changes_and_waiters_wait() {
    let (group, mut conn) = holding(1);
    let mut waiter = blocked(&group.primary, "DLOCK.ACQUIRE k next 600000 WAIT 600000");
    group.links[0].cut();
    wait_for_replicas(&group.primary, 0);
    for (line, _) in PROMISES {
        conn.expect(&format!("{line} => -NOREPLICAS"));
    }
    conn.expect(
        "DLOCK.ACQUIRE new o 1000 => -NOREPLICAS
         DLOCK.ACQUIRE new o 1000 WAIT 600000 => -NOREPLICAS
         DLOCK.ACQUIRE new o 1000 QUEUE 600000 mine => -NOREPLICAS
         DLOCK.INFO new => null",
    );
    let hold = &conn.holds("k")[0];
    assert!(hold.depth == 1 && hold.ttl_ms <= 600_000, "{hold:?}");

    conn.expect("DLOCK.RELEASE k o => 0");
    assert_unanswered(&group.primary, 1);
    conn.expect_lock("k", &[], &["next"]);
    group.links[0].heal();
    waiter.expect_reply("token");
}

#[test]
fn a_time_out_ends_a_new_hold_and_leaves_an_older_one() {
    let (group, mut conn) = holding(1);
    conn.ok("CONFIG SET dlock.confirm-timeout-ms 200");
    group.replicas[0].freeze();
    let (mut events, start) = (Messages::events(&group.primary), Instant::now());
    conn.expect("DLOCK.ACQUIRE new o 600000 => -NOREPLICAS");
    assert!(start.elapsed() >= Duration::from_millis(199));
    events.expect(&["acquired new", "expired new", "free new"]);
    for (line, _) in PROMISES {
        conn.expect(&format!("{line} => -NOREPLICAS"));
        conn.expect_lock("k", &["o"], &[]);
    }
    group.replicas[0].thaw();
    group.settle();
    group.replicas[0].conn().expect("EXISTS new => 0\nEXISTS k => 1");
}

#[test]
fn a_time_out_sends_away_waiters_that_were_granted() {
    let (group, mut conn) = holding(1);
    let mut messages = Messages::on(&group.primary, "mine");
    let mut waiter = blocked(&group.primary, "DLOCK.ACQUIRE k blocked 600000 WAIT 600000");
    conn.expect("DLOCK.ACQUIRE k queued 600000 QUEUE 600000 mine => null");
    group.replicas[0].freeze();
    conn.expect("CONFIG SET dlock.confirm-timeout-ms 100\nDLOCK.RELEASE k o => 0");
    waiter.expect_reply("-NOREPLICAS");
    messages.expect(&["0 retry queued k"]);
    conn.wait_until_gone("k");
}

#[test]
fn a_time_out_spares_a_hold_that_a_resend_was_told_of() {
    let (group, mut conn) = holding(1);
    conn.ok("CONFIG SET dlock.confirm-timeout-ms 1000");
    group.replicas[0].freeze();
    let mut first = blocked(&group.primary, "DLOCK.ACQUIRE new o 600000");
    let_run(&group.primary, 500);
    let mut resend = blocked(&group.primary, "DLOCK.ACQUIRE new o 600000 IDEMPOTENT");
    first.expect_reply("-NOREPLICAS");
    group.replicas[0].thaw();
    // Either answer will do, if it is true.
    let is_told = resend.recv().code().is_none();
    assert_eq!(conn.holds("new").len(), usize::from(is_told));
}

#[test]
fn transactions_and_scripts_cannot_wait_but_check_works_there() {
    let (group, mut conn) = holding(1);
    group.replicas[0].freeze();
    for line in PROMISES.map(|promise| promise.0).into_iter().chain(["DLOCK.ACQUIRE new o 1000"]) {
        if line.contains("CHECK") {
            continue;
        }
        for refusal in [conn.multi(&[line]), conn.script(&[line])].concat() {
            assert_eq!(refusal.code(), Some("ERR"), "{line}: {refusal:?}");
            assert!(refusal.error().contains("dlock.confirm-replicas"), "{refusal:?}");
        }
    }
    for run in [Checks::multi, Checks::script] {
        let checks = run(&mut conn, &["DLOCK.CHECK k o", "DLOCK.CHECK k other"]);
        assert!((500_000..=600_000).contains(&checks[0].int()));
        assert_eq!(checks[1].code(), Some("NOTHELD"));
    }

    group.links[0].cut();
    wait_for_replicas(&group.primary, 0);
    assert_eq!(conn.script(&["DLOCK.CHECK k o"])[0], 0);
    assert_eq!(conn.multi(&["DLOCK.RELEASE k o"])[0], 0);
    conn.expect("DBSIZE => 0");
}

#[test]
fn turning_it_off_releases_the_replies() {
    let (group, mut conn) = holding(1);
    group.replicas[0].freeze();
    let mut pending = blocked(&group.primary, "DLOCK.ACQUIRE new o 600000");
    conn.ok("CONFIG SET dlock.confirm-replicas 0");
    pending.expect_reply("token");
    conn.expect("DLOCK.CHECK new o => 500000..600000");
}

#[test]
fn in_a_grace_a_known_holder_goes_on_but_cannot_acquire_again() {
    let (mut group, _conn) = holding(2);
    group.links[0].mute();
    group.primary.conn().token("DLOCK.ACQUIRE lost o 600000");
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    follow(&group.replicas[1], heir);
    let mut conn = heir.conn();
    wait_until("a replica that confirms", || conn.call("DLOCK.CHECK k o").code().is_none());
    for (line, reply) in PROMISES {
        let reply = if line.contains("IDEMPOTENT") { "-GRACE" } else { reply };
        conn.expect(&format!("{line} => {reply}"));
    }
}

#[test]
fn a_demotion_fails_the_replies_that_wait() {
    let (group, mut conn) = holding(1);
    let mut messages = Messages::on(&group.primary, "mine");
    conn.expect("DLOCK.ACQUIRE k queued 600000 QUEUE 600000 mine => null");
    group.links[0].mute();
    conn.expect("DLOCK.RELEASE k o => 0");
    let mut pending = blocked(&group.primary, "DLOCK.ACQUIRE new o 600000");
    follow(&group.primary, promote(&group.replicas[0]));
    assert!(pending.recv().code().is_some());
    messages.expect(&["0 retry queued k"]);
}

#[test]
fn a_client_may_go_away_while_its_reply_waits() {
    let (group, mut conn) = holding(1);
    group.replicas[0].freeze();
    drop(blocked(&group.primary, "DLOCK.ACQUIRE new o 600000"));
    wait_until("the close", || conn.info_int("clients", "blocked_clients") == 0);
    group.replicas[0].thaw();
    conn.expect("DLOCK.ACQUIRE new o 600000 IDEMPOTENT => token\nDLOCK.RELEASE new o => 0");
}

#[test]
fn a_primary_that_wakes_after_it_was_replaced_promises_nothing() {
    let (group, mut conn) = holding(2);
    conn.ok("CONFIG SET dlock.confirm-timeout-ms 200");
    group.settle();
    group.primary.freeze();
    let heir = promote(&group.replicas[0]);
    follow(&group.replicas[1], heir);
    assert_grace_ends(heir);
    heir.conn().token("DLOCK.ACQUIRE new second 600000");
    conn.send("DLOCK.ACQUIRE new first 600000");
    group.primary.thaw();
    conn.expect_reply("-NOREPLICAS");
    conn.expect("DLOCK.RENEW k o 900000 => -NOREPLICAS");
}

#[test]
fn a_lost_release_cannot_give_an_owner_its_hold_back_beside_another() {
    let (mut group, mut conn) = holding(1);
    conn.ok("CONFIG SET dlock.confirm-timeout-ms 100");
    group.links[0].mute();
    conn.expect("DLOCK.RELEASE k o => 0\nDLOCK.ACQUIRE k other 600000 => -NOREPLICAS");
    group.primary.kill();
    promote(&group.replicas[0]).conn().expect_lock("k", &["o"], &[]);
}

#[test]
fn the_aof_has_only_the_locks() {
    let group = Group::start(1, &format!("{CONFIRMED}\n{}", aof::ALWAYS));
    group.primary.conn().expect("DLOCK.ACQUIRE k o 600000 => token\nDLOCK.CHECK k o");
    group.settle();
    assert!(calls(&group.replicas[0], "dlock.heartbeat") > 0, "the replica was told nothing");
    let mut names = aof::names(&group.primary);
    names.retain(|name| name != "MULTI" && name != "EXEC");
    names.dedup();
    assert_eq!(names, ["DLOCK.APPLY"]);
}
