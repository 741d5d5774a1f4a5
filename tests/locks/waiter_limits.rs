//! What waiters may cost others: how long an absent one blocks a lock, and how many there may be.

use crate::support::{Checks, Messages, assert_reply, counted_keys, start};
use dlock_harness::{Conn, Server, wait_until};

#[test]
fn a_keep_of_over_five_minutes_is_refused_with_the_limit() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    for keep in ["300001", "3000000000"] {
        let refusal = conn.expect(&format!("DLOCK.ACQUIRE k b 1000 KEEP {keep} => -ERR"));
        assert!(refusal.error().contains("KEEP") && refusal.error().contains("300000"));
    }
    conn.expect_lock("k", &["a"], &[]);
    conn.expect("DLOCK.ACQUIRE k b 1000 KEEP 300000 => null");
    conn.expect_lock("k", &["a"], &["b"]);
}

#[test]
fn breaking_a_lock_ends_its_kept_places_and_serves_those_who_listen() {
    for command in ["DEL k", "UNLINK k", "RENAME k new", "MOVE k 1", "FLUSHDB", "FLUSHALL ASYNC"] {
        println!("{command}");
        let (server, mut conn) = start();
        let mut outcomes = Messages::on(&server, "ch");
        conn.token("DLOCK.ACQUIRE k holder 600000");
        // More than one step removes.
        conn.pipeline((0..1_000).map(|n| format!("DLOCK.ACQUIRE k {n} 1000 KEEP 300000")));
        conn.expect(&format!(
            "DLOCK.MACQUIRE 2 free k wide 1000 KEEP 300000 => null
             DLOCK.ACQUIRE k live 600000 QUEUE 600000 ch KEEP 300000 => null
             {command}"
        ));
        assert!(outcomes.recv().ends_with(" granted live k"));
        assert_eq!(conn.stat("waiters"), 0);
    }
}

#[test]
fn a_flush_ends_the_kept_places_of_free_locks_in_its_own_database_only() {
    let (_server, mut conn) = start();
    for db in [0, 2, 1] {
        conn.expect(&format!(
            "SELECT {db}
             DLOCK.ACQUIRE k a 600000 => token
             DLOCK.ACQUIRE k absent 1000 KEEP 300000 => null
             DLOCK.RELEASE k a => 0"
        ));
    }
    conn.expect(
        "FLUSHDB
         DLOCK.ACQUIRE k b 600000 => token
         SELECT 0
         DLOCK.ACQUIRE k b 600000 => null
         SELECT 2
         DLOCK.ACQUIRE k b 600000 => null
         FLUSHALL
         DLOCK.ACQUIRE k b 600000 => token",
    );
    assert_eq!(conn.stat("waiters"), 0);
}

#[test]
fn a_waiter_counts_against_the_limit_once_for_each_key() {
    let (_server, mut conn) = start();
    conn.expect(
        "CONFIG SET dlock.max-waiters 4
         DLOCK.ACQUIRE k holder 600000 => token
         DLOCK.MACQUIRE 3 k x y a 1000 KEEP 300000 => null
         DLOCK.MACQUIRE 2 k z b 1000 KEEP 300000 => -QUEUEFULL
         DLOCK.ACQUIRE k c 1000 KEEP 300000 => null
         DLOCK.ACQUIRE k d 1000 KEEP 300000 => -QUEUEFULL
         DLOCK.MACQUIRE 3 k x y a 1000 KEEP 300000 => null
         DLOCK.CANCEL x a => 1
         DLOCK.MACQUIRE 2 k z b 1000 KEEP 300000 => null",
    );
    conn.expect_lock("k", &["holder"], &["c", "b"]);
}

/// Queues readers for 1,000 keys each, and says how many were let in before the first `OOM`.
fn fill_the_queue(conn: &mut Conn) -> i64 {
    let keys = counted_keys(1_000);
    let is_refused = |n: &i64| {
        let reply = conn.call(&format!("DLOCK.MACQUIRE {keys} {n} 600000 SHARED QUEUE 600000 ch"));
        assert!(reply.is_null() || reply.code() == Some("OOM"), "{reply:?}");
        !reply.is_null()
    };
    (0..300).find(is_refused).expect("a refusal")
}

#[test]
fn waiters_and_their_grants_take_at_most_a_quarter_of_maxmemory() {
    const MAX_MEMORY: i64 = 32 << 20;
    let config = format!("maxmemory {MAX_MEMORY}\nmaxmemory-policy volatile-lru");
    let server = Server::builder().config(&config).start();
    let mut conn = server.conn();
    conn.pipeline((0..10_000).map(|n| format!("SET cached:{n} value EX 600")));
    conn.token("DLOCK.ACQUIRE k0 writer 600000");
    let before = conn.info_int("memory", "used_memory");
    let assert_within_a_quarter = |conn: &mut Conn| {
        let growth = conn.info_int("memory", "used_memory") - before;
        assert!(growth <= MAX_MEMORY / 4, "{growth} bytes");
        assert_eq!(conn.info_int("stats", "evicted_keys"), 0);
    };

    let readers = fill_the_queue(&mut conn);
    assert!(readers >= 7 && conn.stat("waiters") == readers, "{readers} readers");
    assert_within_a_quarter(&mut conn);
    conn.expect("DLOCK.ACQUIRE free a 600000 WAIT 600000 => token\nDLOCK.RELEASE k0 writer => 0");
    wait_until("the grants", || conn.stat("holds") == 1 + 1_000 * readers);
    assert_within_a_quarter(&mut conn);
}

#[test]
fn the_waiters_share_follows_maxmemory_and_comes_back_when_they_leave() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k0 writer 600000 => token\nCONFIG SET maxmemory 16mb");
    let readers = fill_the_queue(&mut conn);
    conn.expect("DLOCK.CANCEL k0 0 => 1");
    // The others ask again, which takes no more room.
    assert_eq!(fill_the_queue(&mut conn), readers);
    conn.ok("CONFIG SET maxmemory 32mb");
    assert!(fill_the_queue(&mut conn) >= 2 * readers);
}

#[test]
fn a_script_that_has_passed_maxmemory_cannot_take_a_place() {
    let server = Server::builder().config("maxmemory 8mb").start();
    let mut conn = server.conn();
    conn.token("DLOCK.ACQUIRE k holder 600000");
    let replies = conn.script(&["SETRANGE large 10000000 x", "DLOCK.ACQUIRE k a 1000 KEEP 300000"]);
    assert_reply(&replies[1], "-OOM", "the request");
    conn.expect_lock("k", &["holder"], &[]);
}

#[test]
fn a_deadlock_ends_the_place_that_was_kept_for_its_owner() {
    let (_server, mut conn) = start();
    let [a, b] = ["x a", "y b"].map(|it| conn.token(&format!("DLOCK.ACQUIRE {it} 600000")));
    conn.expect(&format!(
        "DLOCK.ACQUIRE y a 1000 KEEP 300000 HOLDING 1 {a} => null
         DLOCK.ACQUIRE x b 1000 QUEUE 600000 ch HOLDING 1 {b} => null
         DLOCK.ACQUIRE y a 1000 KEEP 300000 HOLDING 1 {a} => -DEADLOCK"
    ));
    conn.expect_lock("y", &["b"], &[]);
    conn.expect_lock("x", &["a"], &["b"]);
}
