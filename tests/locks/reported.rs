//! Failures that users have reported against other locks. Each comment names the report.

use crate::support::{Checks, blocked, start};
use dlock_harness::{Conn, Proxy, wait_until};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// go-redis 2985
#[test]
fn a_resent_acquire_does_not_fail_against_its_own_lock() {
    let (server, mut conn) = start();
    let proxy = Proxy::to(server.port());
    let acquire = "DLOCK.ACQUIRE k a 600000 IDEMPOTENT";
    proxy.drop_next_reply();
    assert!(Conn::open(proxy.port()).unwrap().try_call(acquire).is_err());
    let granted = conn.holds("k")[0].token;
    assert_eq!(Conn::open(proxy.port()).unwrap().token(acquire), granted);
    assert_eq!(conn.holds("k")[0].depth, 1);
}

/// Redisson 4871
#[test]
fn an_unlock_that_runs_twice_does_not_free_the_outer_hold() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 => token
         DLOCK.REENTER k a => 2
         DLOCK.RELEASE k a DEPTH 1 => 1
         DLOCK.RELEASE k a DEPTH 1 => 1",
    );
    conn.expect_lock("k", &["a"], &[]);
}

/// Redisson 4178
#[test]
fn a_job_after_a_lost_unlock_does_not_become_a_reentry() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k uuid:thread 600000 => token
         DLOCK.ACQUIRE k uuid:thread 600000 => -HELD
         DLOCK.RELEASE k uuid:thread => 0",
    );
}

/// Sends the two lines at the same moment. Odd rounds send the second one first.
fn race(round: u32, mut racers: [(&mut Conn, &str); 2]) {
    racers.rotate_left(round as usize % 2);
    for (conn, line) in racers {
        conn.send(line);
    }
}

/// Curator 600
#[test]
fn a_cancelled_waiter_does_not_block_everyone_later() {
    let (server, mut holder) = start();
    let mut waiter = server.conn();
    for round in 0..300 {
        holder.token("DLOCK.ACQUIRE k a 600000");
        waiter.expect("DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch => null");
        race(round, [(&mut waiter, "DLOCK.CANCEL k b"), (&mut holder, "DLOCK.RELEASE k a")]);
        let cancelled = waiter.expect_reply("0..1") == 1;
        waiter
            .expect(&format!("DLOCK.RELEASE k b => {}", if cancelled { "-NOTHELD" } else { "0" }));
        holder.expect_reply("0");
        holder.expect("DLOCK.INFO k => null");
    }
}

/// redsync 144
#[test]
fn an_expired_lock_is_not_reported_as_taken() {
    let (_server, mut conn) = start();
    let mut messages = HashSet::new();
    for (setup, code) in [
        ("DLOCK.ACQUIRE k a 1\nDEBUG SLEEP 0.002", "NOTHELD"),
        ("DLOCK.ACQUIRE k b 600000", "NOTHELD"),
        ("SET k a", "WRONGTYPE"),
    ] {
        let refusal = conn.expect(&format!("{setup}\nDLOCK.RELEASE k a => -{code}"));
        assert!(messages.insert(refusal.error().to_owned()), "{refusal:?}");
    }
}

/// DistributedLock 169
#[test]
fn a_hung_worker_cannot_renew_for_ever() {
    let (_server, mut conn) = start();
    let (sent, cap) = (Instant::now(), Duration::from_secs(3));
    conn.token("DLOCK.ACQUIRE k a 2000 MAXHOLD 3000");
    let granted = Instant::now();
    wait_until("the cap", || {
        let overdue = granted.elapsed() > cap;
        let replies = conn.pipeline(["DLOCK.RENEW k a 2000", "DLOCK.REENTER k a"]);
        let lost = replies[1].code() == Some("NOTHELD");
        assert!(lost || !overdue, "still held after {:?}", granted.elapsed());
        lost
    });
    conn.wait_until_gone("k");
    assert!(sent.elapsed() >= cap);
    conn.token("DLOCK.ACQUIRE k b 600000");
}

/// Redisson 1763
#[test]
fn a_waiter_does_not_sleep_through_the_release() {
    let (server, mut holder) = start();
    let mut waiter = server.conn();
    for round in 0..1_000 {
        holder.token("DLOCK.ACQUIRE k a 600000");
        let wait = "DLOCK.ACQUIRE k b 600000 WAIT 600000";
        race(round, [(&mut waiter, wait), (&mut holder, "DLOCK.RELEASE k a")]);
        holder.expect_reply("0");
        assert!(holder.waiters("k").is_empty());
        waiter.expect_reply("token");
        waiter.expect("DLOCK.RELEASE k b => 0");
    }
}

/// node-redlock 218
#[test]
fn the_releaser_cannot_jump_straight_back_in() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let mut waiter = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    let replies = conn.multi(&["DLOCK.RELEASE k a", "DLOCK.ACQUIRE k a 600000"]);
    assert!(replies[0] == 0 && replies[1].is_null(), "{replies:?}");
    waiter.expect_reply("token");
}

/// Redisson 1542
#[test]
fn queued_readers_do_not_run_one_at_a_time() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k writer 600000");
    let owners = ["r1", "r2", "r3", "r4", "r5"];
    let wait =
        |owner| blocked(&server, &format!("DLOCK.ACQUIRE k {owner} 600000 SHARED WAIT 600000"));
    let readers = owners.map(wait);
    conn.expect("DLOCK.RELEASE k writer => 0");
    conn.expect_lock("k", &owners, &[]);
    assert!(readers.map(|mut reader| reader.recv().int()).is_sorted_by(|a, b| a < b));
}
