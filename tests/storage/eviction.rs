//! The notes that keep evicted locks from being granted again are small, bounded and shown.

use crate::support::{Checks, blocked, start_for_bulk};
use dlock_harness::{Conn, Reply, wait_until};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Redis 8 replies `OOM` to any write if its sample finds no key to evict, even to `SET`. With the
/// default sample of 5, that is about one write in a million.
const LRU: &str = "maxmemory-policy allkeys-lru maxmemory-samples 64";

fn acquire(conn: &mut Conn, keys: Range<i64>, terms: &str) -> Vec<Reply> {
    conn.pipeline(keys.map(|key| format!("DLOCK.ACQUIRE lock:{key} {terms}")))
}

fn grants(replies: &[Reply]) -> i64 {
    replies.iter().filter(|reply| matches!(reply, Reply::Int(_))).count() as i64
}

#[test]
fn many_evicted_locks_leave_room_for_other_keys() {
    const LOCKS: i64 = 100_000;
    let (_server, mut conn) = start_for_bulk();
    conn.ok(&format!("CONFIG SET {LRU} maxmemory 6mb"));
    let first = acquire(&mut conn, 0..LOCKS, "first 600000");
    assert_eq!(first.iter().find(|reply| reply.code().is_some()), None);
    // About once in a thousand runs, two names share a hash. Then one is busy, or has no note.
    let granted = grants(&first);
    assert!(granted >= LOCKS - 1, "{granted} were granted");
    let kept = conn.call("DBSIZE").int();
    assert!((1_000..LOCKS).contains(&kept), "{kept} keys remain");
    conn.ok("SET text v");

    conn.expect("DEL text\nCONFIG SET maxmemory 0");
    let evicted = granted - conn.call("DBSIZE").int();
    let notes = evicted - i64::from(granted == LOCKS)..=evicted;
    wait_until("a note for each evicted lock", || notes.contains(&conn.stat("evicted_locks")));
    let bytes = conn.stat("evicted_bytes");
    assert!((evicted..evicted * 14).contains(&bytes), "{bytes} bytes for {evicted} notes");
    let second = acquire(&mut conn, 0..LOCKS, "second 600000");
    assert_eq!(second.iter().find(|reply| !reply.is_null()), None);
}

#[test]
fn acquire_is_refused_once_the_notes_fill_a_quarter_of_maxmemory() {
    const LIMIT: i64 = 3 << 20;
    let (_server, mut conn) = start_for_bulk();
    conn.ok(&format!("CONFIG SET {LRU} maxmemory {LIMIT}"));
    let refusal = (0..300).find_map(|batch| {
        let replies = acquire(&mut conn, batch * 1_000..(batch + 1) * 1_000, "first 600000");
        replies.into_iter().find(|reply| reply.code().is_some())
    });
    let refusal = refusal.expect("a refusal");
    assert!(refusal.error().starts_with("OOM the server has evicted too many"), "{refusal:?}");
    conn.expect("SET text v => OK\nDLOCK.ACQUIRE other o 1000 => -OOM");
    let bytes = conn.stat("evicted_bytes");
    assert!((LIMIT / 5..LIMIT / 2).contains(&bytes), "the notes have {bytes} bytes");
    conn.expect("CONFIG SET maxmemory 100mb\nDLOCK.ACQUIRE other o 1000 => token");
}

#[test]
fn notes_go_and_waiters_are_served_when_the_leases_would_have_ended() {
    const LOCKS: i64 = 3_000;
    let (server, mut conn) = start_for_bulk();
    let start = Instant::now();
    acquire(&mut conn, 0..LOCKS, "first 8000");
    conn.ok("CONFIG SET maxmemory-policy allkeys-random maxmemory 1");
    wait_until("the eviction", || conn.call("DBSIZE") == 0);
    conn.ok("CONFIG SET maxmemory 0");
    let peak = conn.stat("evicted_bytes");
    assert_eq!(conn.stat("evicted_locks"), LOCKS);

    // Enough that most are past the first few hundred, whose notes have names.
    let wait = |key| blocked(&server, &format!("DLOCK.ACQUIRE lock:{key} next 600000 WAIT 600000"));
    for mut waiter in (0..10).map(wait).collect::<Vec<_>>() {
        waiter.expect_reply("token");
        assert!(start.elapsed() >= Duration::from_secs(8));
    }
    wait_until("the notes to go", || {
        conn.stat("evicted_locks") == 0 && conn.stat("evicted_bytes") < peak / 4
    });
    assert_eq!(grants(&acquire(&mut conn, 10..LOCKS, "next 600000")), LOCKS - 10);
}

/// The keys that are evicted when `maxmemory` is set 1% below what is used.
fn evicted_by_a_cut(take: &str) -> i64 {
    let (_server, mut conn) = start_for_bulk();
    conn.pipeline((0..100_000).map(|key| take.replace('#', &format!("{key:020}"))));
    // The end of a rehash frees memory too, and lookups drive it.
    conn.pipeline((0..100_000).map(|key| format!("EXISTS {key:020}")));
    let limit = conn.info_int("memory", "used_memory") * 99 / 100;
    conn.ok(&format!("CONFIG SET maxmemory-policy allkeys-lru maxmemory {limit}"));
    wait_until("the eviction", || {
        conn.info_int("stats", "evicted_keys") > 0
            && conn.info_int("stats", "current_eviction_exceeded_time") == 0
    });
    conn.info_int("stats", "evicted_keys")
}

#[test]
fn a_small_cut_of_maxmemory_evicts_few_locks() {
    let owner = "o".repeat(40);
    let locks = evicted_by_a_cut(&format!("DLOCK.ACQUIRE # {owner} 600000"));
    let strings = evicted_by_a_cut(&format!("SET # {owner} NX PX 600000"));
    assert!(locks < 4 * strings, "{locks} locks were evicted, and {strings} strings");
}
