//! The queue of a lock, and `WAIT`, which blocks a connection in it.

use crate::support::{Checks, Messages, block, blocked, close, start};
use dlock_harness::{Conn, Flavor, Server};
use std::time::{Duration, Instant};

fn waiter(server: &Server, owner: &str) -> Conn {
    blocked(server, &format!("DLOCK.ACQUIRE k {owner} 600000 WAIT 600000"))
}

#[test]
fn waiters_of_both_kinds_are_served_in_order_with_notifications_off() {
    let (server, mut conn) = start();
    assert_eq!(conn.call_args(&[b"CONFIG", b"SET", b"notify-keyspace-events", b""]), "OK");
    let mut outcomes = Messages::on(&server, "ch");
    let first = conn.token("DLOCK.ACQUIRE k a 600000");
    let mut z = waiter(&server, "z");
    conn.expect("DLOCK.ACQUIRE k q 600000 QUEUE 600000 ch => null");
    let mut b = waiter(&server, "b");
    conn.expect_lock("k", &["a"], &["z", "q", "b"]);

    conn.expect("DLOCK.RELEASE k a => 0");
    let second = z.expect_reply("token").int();
    conn.expect_lock("k", &["z"], &["q", "b"]);
    z.expect(&format!("DLOCK.RELEASE k z TOKEN {second} => 0"));
    let third = conn.holds("k")[0].token;
    outcomes.expect(&[&format!("{third} granted q k")]);
    conn.expect("DLOCK.RELEASE k q => 0");
    let fourth = b.expect_reply("token").int();
    assert!(first < second && second < third && third < fourth);
}

#[test]
fn a_wait_for_a_free_lock_returns_at_once() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000 WAIT 600000");
}

#[test]
fn an_inner_release_hands_nothing_over() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000");
    let _b = waiter(&server, "b");
    conn.expect("DLOCK.REENTER k a => 2\nDLOCK.RELEASE k a => 1");
    conn.expect_lock("k", &["a"], &["b"]);
}

#[test]
fn a_waiter_holds_nothing_yet() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let _b = waiter(&server, "b");
    conn.expect(
        "DLOCK.CHECK k b => -NOTHELD
         DLOCK.RENEW k b 600000 => -NOTHELD
         DLOCK.REENTER k b => -NOTHELD
         DLOCK.RELEASE k b => -NOTHELD
         DLOCK.ACQUIRE k b 600000 => null",
    );
    conn.expect_lock("k", &["a"], &["b"]);
}

#[test]
fn a_lease_starts_at_the_grant_and_its_end_hands_the_lock_over() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let mut b = blocked(&server, "DLOCK.ACQUIRE k b 100 WAIT 600000 MAXHOLD 100");
    let mut c = waiter(&server, "c");
    conn.expect("DEBUG SLEEP 0.1");
    let released = Instant::now();
    conn.expect("DLOCK.RELEASE k a => 0");
    b.expect_reply("token");
    c.expect_reply("token");
    assert!(released.elapsed() >= Duration::from_millis(100));
}

#[test]
fn a_wait_that_runs_out_replies_null_and_leaves_nothing() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    for protocol in [2, 3] {
        let sent = Instant::now();
        conn.expect(&format!("HELLO {protocol}\nDLOCK.ACQUIRE k b 600000 WAIT 100 => null"));
        assert!(sent.elapsed() >= Duration::from_millis(100));
    }
    conn.expect("DLOCK.CANCEL k b => 0\nDLOCK.RELEASE k a => 0\nDLOCK.INFO k => null");
}

#[test]
fn a_reply_matches_the_hold_when_the_time_limit_and_the_grant_coincide() {
    let (_server, mut conn) = start();
    for round in 0..100 {
        let replies = conn.pipeline([
            format!("DLOCK.ACQUIRE k{round} a 2"),
            format!("DLOCK.ACQUIRE k{round} b 600000 WAIT {}", 1 + round % 3),
            format!("DLOCK.CHECK k{round} b"),
        ]);
        assert_eq!(replies[1].is_null(), replies[2].code() == Some("NOTHELD"), "{replies:?}");
    }
}

#[test]
fn cancel_ends_a_wait_as_a_time_out_would() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let [mut b, mut c, _d] = ["b", "c", "d"].map(|owner| waiter(&server, owner));
    conn.expect("DLOCK.CANCEL k c => 1\nDLOCK.CANCEL k c => 0\nDLOCK.CANCEL k a => 0");
    c.expect_reply("null");
    conn.expect_lock("k", &["a"], &["b", "d"]);
    conn.expect("DLOCK.RELEASE k a => 0\nDLOCK.CANCEL k b => 0");
    b.expect_reply("token");
    conn.expect_lock("k", &["b"], &["d"]);
}

#[test]
fn a_place_is_lost_when_its_connection_closes_or_is_killed() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let closing = waiter(&server, "b");
    let mut doomed = server.conn();
    let id = doomed.call("CLIENT ID").int();
    let _doomed = block(&server, doomed, "DLOCK.ACQUIRE k c 600000 WAIT 600000");
    let mut d = waiter(&server, "d");
    drop(closing);
    conn.wait_for_waiters("k", 2);
    conn.multi(&[&format!("CLIENT KILL ID {id}"), "DLOCK.RELEASE k a"]);
    d.expect_reply("token");
    conn.expect_lock("k", &["d"], &[]);
}

#[test]
fn a_second_wait_takes_over_the_place_and_the_first_gets_null() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let [mut first, _c] = ["b", "c"].map(|owner| waiter(&server, owner));
    let mut second = waiter(&server, "b");
    first.expect_reply("null");
    close(&server, first);
    conn.expect_lock("k", &["a"], &["b", "c"]);
    conn.expect("DLOCK.RELEASE k a => 0");
    second.expect_reply("token");
}

#[test]
fn a_second_wait_has_its_own_time_limit() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let mut long = waiter(&server, "b");
    conn.expect("DLOCK.ACQUIRE k b 600000 WAIT 10 => null");
    long.expect_reply("null");
    conn.expect_lock("k", &["a"], &[]);

    conn.pipeline([
        "DLOCK.ACQUIRE k b 600000 QUEUE 50 ch",
        "DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch",
        "DLOCK.ACQUIRE k later 600000 WAIT 100",
    ]);
    conn.expect_lock("k", &["a"], &["b"]);
}

#[test]
fn wait_does_not_block_in_multi_or_a_script() {
    let (_server, mut conn) = start();
    for run in [Conn::multi, Conn::script] {
        let replies = run(
            &mut conn,
            &["DLOCK.ACQUIRE k a 600000 WAIT 600000", "DLOCK.ACQUIRE k b 600000 WAIT 600000"],
        );
        assert!(replies[0].int() > 0 && replies[1].is_null(), "{replies:?}");
        conn.expect("DLOCK.RELEASE k a => 0\nDLOCK.INFO k => null");
    }
}

/// Valkey does not let a module block a subscriber.
#[test]
fn wait_on_a_resp3_subscriber_blocks_or_is_refused_and_leaves_no_place() {
    let (server, mut conn) = start();
    conn.expect("HELLO 3\nSUBSCRIBE ch\nDLOCK.ACQUIRE k a 600000 WAIT 600000 => token");
    let reply = conn.call("DLOCK.ACQUIRE k b 600000 WAIT 10");
    let refused = matches!(server.flavor(), Flavor::Valkey(..)) && reply.code() == Some("ERR");
    assert!(reply.is_null() || refused, "{reply:?}");
    conn.expect("DLOCK.RELEASE k a => 0\nDLOCK.INFO k => null");
}

#[test]
fn a_release_in_multi_or_a_script_hands_over() {
    let (server, mut conn) = start();
    for run in [Conn::multi, Conn::script] {
        conn.token("DLOCK.ACQUIRE k a 600000");
        let mut b = waiter(&server, "b");
        assert_eq!(run(&mut conn, &["DLOCK.RELEASE k a"])[0], 0);
        b.expect_reply("token");
        b.expect("DLOCK.RELEASE k b => 0");
    }
}

#[test]
fn nobody_overtakes_a_waiter_between_the_end_of_a_lease_and_the_timer() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k b 5 QUEUE 600000 ch");
    let mut c = waiter(&server, "c");
    let replies =
        conn.multi(&["DLOCK.RELEASE k a", "DEBUG SLEEP 0.01", "DLOCK.ACQUIRE k d 600000"]);
    assert!(replies[2].is_null(), "{replies:?}");
    c.expect_reply("token");
}

#[test]
fn a_wait_that_has_run_out_is_not_granted_before_the_timer_sees_it() {
    let (_server, mut conn) = start();
    conn.pipeline([
        "DLOCK.ACQUIRE k a 600000",
        "DLOCK.ACQUIRE k b 600000 QUEUE 5 ch",
        "DEBUG SLEEP 0.01",
        "DLOCK.RELEASE k a",
    ]);
    conn.expect_lock("k", &[], &[]);
}

#[test]
fn each_database_has_its_own_queue() {
    let (server, mut conn) = start();
    let mut other = server.conn();
    other.expect("SELECT 5\nDLOCK.ACQUIRE k a 600000");
    let mut other = block(&server, other, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    conn.expect(
        "DLOCK.ACQUIRE k c 600000 => token
         DLOCK.CANCEL k b => 0
         DLOCK.RELEASE k c => 0
         SELECT 5
         DLOCK.RELEASE k a => 0",
    );
    other.expect_reply("token");
    other.expect("DLOCK.RELEASE k b => 0");
}

#[test]
fn a_demotion_ends_every_wait() {
    let (server, mut conn) = start();
    let new_primary = Server::start();
    let mut outcomes = Messages::on(&server, "ch");
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k q 600000 QUEUE 600000 ch");
    let mut b = waiter(&server, "b");
    conn.ok(&format!("REPLICAOF 127.0.0.1 {}", new_primary.port()));
    b.expect_reply("-UNBLOCKED");
    outcomes.expect(&["0 retry q k"]);
    assert_eq!(conn.stat("waiters"), 0);
}
