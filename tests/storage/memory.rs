//! Eviction and `maxmemory`.

use crate::support::{Checks, Messages, blocked, start, start_for_bulk};
use dlock_harness::{Conn, Reply, wait_until};
use std::time::{Duration, Instant};

const LOCKS: usize = 1_000;

fn granted(conn: &mut Conn, owner: &str) -> usize {
    let replies =
        conn.pipeline((0..LOCKS).map(|key| format!("DLOCK.ACQUIRE lock:{key} {owner} 600000")));
    assert_eq!(replies.iter().find(|reply| reply.code().is_some()), None);
    replies.iter().filter(|reply| matches!(reply, Reply::Int(_))).count()
}

#[test]
fn no_policy_lets_a_held_lock_be_granted_again() {
    let policies = [
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
        "noeviction",
    ];
    for policy in policies {
        let (_server, mut conn) = start_for_bulk();
        assert_eq!(granted(&mut conn, "first"), LOCKS);
        let limit = conn.info_int("memory", "used_memory") + (2 << 20);
        conn.ok(&format!("CONFIG SET maxmemory-policy {policy} maxmemory {limit}"));
        let value = "v".repeat(2_000);
        conn.pipeline((0..5_000).map(|key| format!("SET filler:{key} {value} EX 600")));
        conn.ok("CONFIG SET maxmemory 0");

        let checks = conn.pipeline((0..LOCKS).map(|key| format!("DLOCK.CHECK lock:{key} first")));
        let evicted = checks.iter().filter(|reply| reply.code() == Some("NOTHELD")).count();
        assert_eq!(evicted > 0, policy.starts_with("allkeys"), "{policy} evicted {evicted}");
        assert_eq!(granted(&mut conn, "second"), 0, "{policy}");
    }
}

/// Runs the lines, and in the same write evicts every key.
fn evict_after(conn: &mut Conn, lines: &[&str]) {
    conn.pipeline([lines, &["CONFIG SET maxmemory-policy allkeys-random maxmemory 1"]].concat());
    wait_until("the eviction", || conn.call("DBSIZE") == 0);
    conn.ok("CONFIG SET maxmemory 0");
}

#[test]
fn an_evicted_lock_is_freed_when_its_last_lease_would_have_ended() {
    let (server, mut conn) = start();
    let (mut events, start) = (Messages::events(&server), Instant::now());
    evict_after(
        &mut conn,
        &["DLOCK.ACQUIRE k short 400 SHARED", "DLOCK.ACQUIRE k long 800 SHARED"],
    );
    conn.expect(
        "DLOCK.RENEW k long 1000 => -NOTHELD\nDLOCK.ACQUIRE k next 600000 WAIT 50000 => token",
    );
    assert!(start.elapsed() >= Duration::from_millis(800));
    events.expect(&["acquired k", "acquired k", "free k", "acquired k"]);
}

#[test]
fn a_flush_forgets_an_eviction() {
    let (server, mut conn) = start();
    evict_after(&mut conn, &["DLOCK.ACQUIRE k first 600000"]);
    let mut waiter = blocked(&server, "DLOCK.ACQUIRE k second 1000 WAIT 600000");
    conn.ok("FLUSHDB");
    waiter.expect_reply("token");
}

#[test]
fn over_maxmemory_only_acquire_is_refused() {
    let (server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k o 600000 => token\nDLOCK.ACQUIRE k quitter 1000 QUEUE 600000 c => null",
    );
    let mut waiter = blocked(&server, "DLOCK.ACQUIRE k next 600000 WAIT 600000");
    conn.expect(
        "CONFIG SET maxmemory-policy noeviction maxmemory 1
         DLOCK.ACQUIRE other o 1000 => -OOM
         DLOCK.REENTER k o => 2
         DLOCK.RENEW k o 900000 => 900000
         DLOCK.CHECK k o => 1..900000
         DLOCK.CANCEL k quitter => 1
         DLOCK.INFO k
         DLOCK.RELEASE k o => 1
         DLOCK.RELEASE k o => 0",
    );
    waiter.expect_reply("token");
}

#[test]
fn memory_comes_back_however_the_locks_go() {
    const MANY: usize = 30_000;
    let (_server, mut conn) = start_for_bulk();
    let lines = |line: &'static str| (0..MANY).map(move |n| line.replace('#', &n.to_string()));
    for (take, drop) in [
        ("DLOCK.ACQUIRE # o 600000", lines("DLOCK.RELEASE # o").collect()),
        ("DLOCK.ACQUIRE # o 600000", vec!["FLUSHALL ASYNC".to_owned()]),
        ("DLOCK.ACQUIRE k # 600000 SHARED", vec!["UNLINK k".to_owned()]),
    ] {
        let before = conn.info_int("memory", "used_memory");
        conn.pipeline(lines(take));
        let taken = conn.info_int("memory", "used_memory") - before;
        assert!(taken > MANY as i64 * 56, "the server counts our memory: {taken}");
        conn.pipeline(drop);
        wait_until("the memory to come back", || {
            conn.info_int("memory", "used_memory") - before < taken / 5
        });
        wait_until("no holds", || conn.stat("holds") == 0);
    }
}
