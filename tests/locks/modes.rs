//! Readers, writers and semaphores.

use crate::support::{Checks, blocked, close, start};
use dlock_harness::Conn;

/// Queues each `owner options` for the lock `k`.
#[track_caller]
fn enqueue(conn: &mut Conn, requests: &[&str]) {
    for request in requests {
        let (owner, mode) = request.split_once(' ').unwrap_or((request, ""));
        conn.expect(&format!("DLOCK.ACQUIRE k {owner} 600000 {mode} QUEUE 600000 ch => null"));
    }
}

#[test]
fn readers_exclude_writers_and_not_each_other() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k r1 600000 SHARED => token
         DLOCK.ACQUIRE k r2 600000 SHARED => token
         DLOCK.ACQUIRE k w 600000 => null
         DLOCK.RELEASE k r1 => 0
         DLOCK.ACQUIRE k w 600000 => null
         DLOCK.RELEASE k r2 => 0
         EXISTS k => 0
         DLOCK.ACQUIRE k w 600000 => token
         DLOCK.ACQUIRE k r1 600000 SHARED => null",
    );
}

#[test]
fn every_holder_has_its_own_token_depth_and_lease() {
    let (_server, mut conn) = start();
    let a = conn.token("DLOCK.ACQUIRE k a 200000 SHARED");
    let b = conn.token("DLOCK.ACQUIRE k b 400000 SHARED");
    conn.expect(&format!(
        "DLOCK.ACQUIRE k short 1 SHARED => token
         DLOCK.REENTER k a => 2
         DLOCK.RENEW k b 600000 => 600000
         DLOCK.CHECK k a => 140000..200000
         DLOCK.RELEASE k a TOKEN {b} => -NOTHELD
         DLOCK.RELEASE k stranger => -NOTHELD
         DEBUG SLEEP 0.002"
    ));
    let holds: Vec<_> = conn.holds("k").iter().map(|hold| (hold.token, hold.depth)).collect();
    assert!(a < b);
    assert_eq!(holds, [(a, 2), (b, 1)]);
}

#[test]
fn a_reader_does_not_overtake_a_waiting_writer() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k r1 600000 SHARED");
    enqueue(&mut conn, &["w1", "r2 SHARED", "r3 SHARED", "w2", "r4 SHARED"]);
    conn.expect(
        "DLOCK.ACQUIRE k r5 600000 SHARED => null
         DLOCK.REENTER k r1 => 2
         DLOCK.RELEASE k r1 => 1",
    );
    for (releasing, holders, waiters) in [
        ("r1", &["w1"][..], &["r2", "r3", "w2", "r4"][..]),
        ("w1", &["r2", "r3"], &["w2", "r4"]),
        ("r3", &["r2"], &["w2", "r4"]),
        ("r2", &["w2"], &["r4"]),
        ("w2", &["r4"], &[]),
    ] {
        conn.expect(&format!("DLOCK.RELEASE k {releasing} => 0"));
        conn.expect_lock("k", holders, waiters);
    }
}

#[test]
fn readers_move_up_however_the_writer_before_them_leaves() {
    let (server, mut conn) = start();
    for how in ["cancel", "time out", "close", "close while blocked"] {
        conn.expect("FLUSHALL\nDLOCK.ACQUIRE k r1 600000 SHARED => token");
        let mut writer = server.conn();
        enqueue(&mut writer, &["w"]);
        let mut reader = blocked(&server, "DLOCK.ACQUIRE k r2 600000 SHARED WAIT 600000");
        match how {
            "cancel" => drop(conn.expect("DLOCK.CANCEL k w => 1")),
            "time out" => drop(conn.expect("DLOCK.ACQUIRE k w 600000 WAIT 1 => null")),
            "close" => close(&server, writer),
            _ => drop(blocked(&server, "DLOCK.ACQUIRE k w 600000 WAIT 600000")),
        }
        reader.expect_reply("token");
        conn.expect_lock("k", &["r1", "r2"], &[]);
    }
}

#[test]
fn a_semaphore_has_one_permit_for_each_owner() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 SHARED LIMIT 2 => token
         DLOCK.REENTER k a => 2
         DLOCK.ACQUIRE k b 600000 SHARED LIMIT 2 => token
         DLOCK.ACQUIRE k c 600000 SHARED LIMIT 2 => null
         DLOCK.ACQUIRE k c 600000 SHARED LIMIT 3 => token
         DLOCK.ACQUIRE k d 600000 SHARED => token
         DLOCK.ACQUIRE k e 600000 SHARED LIMIT 4 => null",
    );
}

#[test]
fn each_request_is_judged_by_its_own_limit_in_its_turn() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k w 600000");
    let requests = ["a SHARED LIMIT 1", "b SHARED LIMIT 2", "c SHARED LIMIT 2", "d SHARED LIMIT 9"];
    enqueue(&mut conn, &requests);
    conn.expect("DLOCK.RELEASE k w => 0\nDLOCK.ACQUIRE k e 600000 SHARED => null");
    conn.expect_lock("k", &["a", "b"], &["c", "d"]);
    conn.expect("DLOCK.RELEASE k a => 0");
    conn.expect_lock("k", &["b", "c", "d"], &[]);
}

#[test]
fn a_permit_whose_lease_ends_goes_to_the_next_waiter() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 SHARED LIMIT 2 => token
         DLOCK.ACQUIRE k b 50 SHARED LIMIT 2 => token
         DLOCK.ACQUIRE k c 600000 SHARED LIMIT 2 WAIT 600000 => token",
    );
    conn.expect_lock("k", &["a", "c"], &[]);
}

#[test]
fn limit_zero_replies_null_at_once() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 SHARED LIMIT 0 => null
         DLOCK.ACQUIRE k a 600000 SHARED LIMIT 0 WAIT 600000 => null
         DLOCK.ACQUIRE k a 600000 SHARED LIMIT 0 QUEUE 600000 ch => null
         DLOCK.INFO k => null",
    );
}

#[test]
fn an_owner_that_holds_or_waits_cannot_ask_for_the_other_mode() {
    let (_server, mut conn) = start();
    for (held, other) in [("", "SHARED"), ("SHARED", "")] {
        conn.token(&format!("DLOCK.ACQUIRE k a 600000 {held}"));
        enqueue(&mut conn, &[&format!("b {other}")]);
        for options in ["", "IDEMPOTENT", "WAIT 600000", "QUEUE 600000 ch"] {
            conn.expect(&format!(
                "DLOCK.ACQUIRE k a 600000 {other} {options} => -WRONGMODE
                 DLOCK.ACQUIRE k b 600000 {held} {options} => -WRONGMODE"
            ));
        }
        conn.expect_lock("k", &["a"], &["b"]);
        conn.expect("DLOCK.RELEASE k a => 0\nDLOCK.RELEASE k b => 0");
    }
}
