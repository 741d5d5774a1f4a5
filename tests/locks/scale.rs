//! Many waits, holders and leases.

use crate::support::{ALL_LEASES_ORDINARY, Checks, Messages, close, start_for_bulk};
use dlock_harness::{Conn, Reply, Server, wait_until};

#[test]
fn ten_thousand_waits_on_one_connection_are_served_in_order() {
    let (server, mut conn) = start_for_bulk();
    let mut outcomes = Messages::on(&server, "ch");
    let mut token = conn.token("DLOCK.ACQUIRE k 0 600000");
    let waits = (1..=10_000).map(|n| format!("DLOCK.ACQUIRE k {n} 600000 QUEUE 600000 ch"));
    assert!(conn.pipeline(waits).iter().all(Reply::is_null));

    let turn = |n| [format!("DLOCK.RENEW k {n} 700000"), format!("DLOCK.RELEASE k {n}")];
    let replies = conn.pipeline((0..=10_000).flat_map(turn));
    assert!(replies.chunks(2).all(|pair| pair[0] == 700_000 && pair[1] == 0));
    for owner in 1..=10_000 {
        let message = outcomes.recv();
        let next = message.strip_suffix(&format!(" granted {owner} k")).expect(&message);
        assert!(std::mem::replace(&mut token, next.parse().unwrap()) < token);
    }
    outcomes.expect(&[]);
}

#[test]
fn one_connection_waits_for_ten_thousand_locks_whose_leases_end_together() {
    let (server, mut conn) = start_for_bulk();
    let mut outcomes = Messages::on(&server, "ch");
    conn.pipeline((0..10_000).flat_map(|n| {
        ["gate 600000", "a 1 QUEUE 600000 unheard", "b 600000 QUEUE 600000 ch"]
            .map(|request| format!("DLOCK.ACQUIRE k{n} {request}"))
    }));
    conn.ok("FLUSHALL");
    let key = |message: String| message.split_once(" granted b ").expect(&message).1.to_owned();
    let keys: std::collections::HashSet<_> = (0..10_000).map(|_| key(outcomes.recv())).collect();
    assert_eq!(keys.len(), 10_000);
    assert_eq!(["holds", "waiters", "expiries"].map(|name| conn.stat(name)), [10_000, 0, 10_000]);
}

#[test]
fn a_crowd_of_readers_is_granted_and_expires_with_nobody_slipping_in() {
    let (server, mut conn) = start_for_bulk();
    conn.token("DLOCK.ACQUIRE k writer 600000");
    conn.pipeline((0..2_000).map(|n| format!("DLOCK.ACQUIRE k {n} 500 SHARED QUEUE 600000 ch")));
    let (mut outcomes, mut events) = (Messages::on(&server, "ch"), Messages::events(&server));
    let late = "DLOCK.ACQUIRE k late 600000 QUEUE 600000 ch";
    assert!(conn.pipeline(["DLOCK.RELEASE k writer", late])[1].is_null());
    for owner in (0..2_000).map(|n| n.to_string()).chain(["late".into()]) {
        assert!(outcomes.recv().ends_with(&format!(" granted {owner} k")), "{owner}");
    }
    events.expect_next(&["released k", "free k"]);
    events.expect_next(&[["acquired k"; 2_000], ["expired k"; 2_000]].concat());
    events.expect(&["free k", "acquired k"]);
}

#[test]
fn a_hold_that_is_renamed_among_many_keys_still_ends() {
    let (server, mut conn) = start_for_bulk();
    let mut events = Messages::events(&server);
    conn.ok("DEBUG POPULATE 100000");
    conn.multi(&["DLOCK.ACQUIRE k a 200", "RENAME k new"]);
    events.expect(&["acquired k", "free k", "expired new", "free new"]);
}

/// Asserts that each line of the transcript adds little to the replication stream.
/// The AOF has what the replicas get, but no heartbeats.
fn start_with_aof() -> (Server, Conn) {
    let server = Server::builder()
        .config(ALL_LEASES_ORDINARY)
        .config("appendonly yes\nappendfsync no")
        .start();
    let conn = server.conn();
    (server, conn)
}

#[track_caller]
fn assert_replicates_little(conn: &mut Conn, transcript: &str) {
    for line in transcript.lines() {
        let before = conn.info_int("persistence", "aof_current_size");
        conn.expect(line);
        let bytes = conn.info_int("persistence", "aof_current_size") - before;
        assert!((1..500).contains(&bytes), "{line}: {bytes} bytes");
    }
}

#[test]
fn a_lock_with_100000_holders_replicates_only_what_changes() {
    let (primary, mut conn) = start_with_aof();
    let source = b"for n = 1, 100000 do redis.call('DLOCK.ACQUIRE', 'k', n, 600000, 'SHARED') end";
    assert!(conn.call_args(&[b"EVAL", source, b"1", b"k"]).is_null());
    let replica = Server::builder().start_replica_of(primary.port());
    assert_replicates_little(
        &mut conn,
        "DLOCK.ACQUIRE k new 600000 SHARED => token
         DLOCK.ACQUIRE k 50000 600000 SHARED IDEMPOTENT => token
         DLOCK.REENTER k 50000 => 2
         DLOCK.RENEW k 50000 700000 => 700000
         DLOCK.RELEASE k 50000 => 1
         DLOCK.RELEASE k 50000 => 0
         DLOCK.ACQUIRE k brief 20 SHARED LIMIT 100001 => token
         DLOCK.ACQUIRE k next 600000 SHARED LIMIT 100001 WAIT 600000 => token",
    );
    replica.catch_up_with(&primary);
    let mut reader = replica.conn();
    assert_eq!(*reader.call("DLOCK.INFO k").field("holder_count"), 100_001);
    assert_eq!(reader.call("DEBUG DIGEST"), conn.call("DEBUG DIGEST"));
}

#[test]
fn a_lock_with_100000_waiters_replicates_only_its_holder() {
    let (primary, mut conn) = start_with_aof();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let mut crowd = primary.conn();
    crowd.pipeline((0..100_000).map(|n| format!("DLOCK.ACQUIRE k {n} 600000 QUEUE 600000 ch")));
    conn.expect("DLOCK.CANCEL k 50000 => 1");
    assert_replicates_little(
        &mut conn,
        "DLOCK.RENEW k a 700000 => 700000
         DLOCK.RELEASE k a => 0
         DLOCK.RELEASE k 0 => 0",
    );
    assert_eq!(*conn.call("DLOCK.INFO k").field("waiter_count"), 99_997);
    close(&primary, crowd);
    wait_until("the crowd to leave", || conn.stat("waiters") == 0);
    conn.expect_lock("k", &["1"], &[]);
}

#[test]
fn free_locks_leave_no_memory_behind() {
    let (_server, mut conn) = start_for_bulk();
    let mut churn = |round: u32| {
        conn.pipeline((0..3_000).flat_map(|n| {
            [
                format!("DLOCK.ACQUIRE {round}:{n} a 600000 MAXHOLD 900000 AUTORENEW"),
                format!("DLOCK.ACQUIRE {round}:{n} b 600000 SHARED QUEUE 600000 ch"),
                format!("DLOCK.RELEASE {round}:{n} a"),
                [format!("DLOCK.RELEASE {round}:{n} b"), format!("DEL {round}:{n}")][n % 2].clone(),
            ]
        }));
        conn.expect("DBSIZE => 0");
        assert_eq!(conn.stat("grants"), i64::from(round + 1) * 6_000);
        conn.info_int("memory", "used_memory")
    };
    let used: Vec<_> = (0..5).map(&mut churn).collect();
    // Buffers come and go, so the smallest step is the one that shows a leak.
    let growth = used.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap();
    assert!(growth < 3_000 * 8, "{used:?}");
}
