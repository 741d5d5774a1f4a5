//! A lock is a key like any other: `SCAN`, `WATCH`, client-side caching, memory and defrag.

use crate::support::{Checks, start, start_for_bulk};
use dlock_harness::{Reply, wait_until};

/// How a lock comes to be, and a change to it.
const CHANGES: [(&str, &str); 7] = [
    ("PING", "DLOCK.ACQUIRE k a 600000"),
    ("DLOCK.ACQUIRE k a 600000 SHARED", "DLOCK.ACQUIRE k b 600000 SHARED"),
    ("DLOCK.ACQUIRE k a 600000", "DLOCK.REENTER k a"),
    ("DLOCK.ACQUIRE k a 600000", "DLOCK.RENEW k a 700000"),
    ("DLOCK.ACQUIRE k a 600000", "DLOCK.RELEASE k a"),
    ("DLOCK.ACQUIRE k a 600000\nDLOCK.REENTER k a", "DLOCK.RELEASE k a"),
    ("DLOCK.ACQUIRE k a 1000", "EXISTS k"),
];

#[test]
fn scan_finds_locks_by_type() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000\nSET text v");
    let found = conn.call("SCAN 0 TYPE dlock-key COUNT 1000");
    assert_eq!(found.items()[1].items(), [Reply::Bytes(b"k".into())]);
}

#[test]
fn every_change_trips_watch_and_invalidates_a_cached_info() {
    let (server, mut conn) = start();
    for (setup, change) in CHANGES {
        println!("{change}");
        let (mut watcher, mut cache) = (server.conn(), server.conn());
        cache.expect("HELLO 3\nCLIENT TRACKING ON");
        conn.expect(&format!("DEL k\n{setup}"));
        watcher.ok("WATCH k");
        cache.expect("DLOCK.INFO k");
        conn.expect(change);
        let push = cache.recv();
        assert!(push.items()[0] == "invalidate" && push.items()[1].items()[0] == "k", "{push:?}");
        watcher.expect("MULTI\nPING\nEXEC => null");
    }
}

#[test]
fn reads_and_refusals_leave_a_cache_valid() {
    let (server, mut conn) = start();
    let mut cache = server.conn();
    conn.token("DLOCK.ACQUIRE k a 600000");
    cache.expect("HELLO 3\nCLIENT TRACKING ON\nDLOCK.INFO k");
    conn.expect("DLOCK.CHECK k a\nDLOCK.ACQUIRE k b 9 => null\nDLOCK.RELEASE k b => -NOTHELD");
    cache.expect("PING => PONG");
}

#[test]
fn memory_usage_follows_owners_and_holders() {
    let (_server, mut conn) = start_for_bulk();
    let owner = "o".repeat(1_000);
    conn.pipeline((0..100).map(|n| format!("DLOCK.ACQUIRE many {owner}{n} 600000 SHARED")));
    conn.expect(&format!(
        "DLOCK.ACQUIRE short a 600000
         DLOCK.ACQUIRE long {owner} 600000
         MEMORY USAGE short => 60..400
         MEMORY USAGE long => 1060..1500
         MEMORY USAGE many SAMPLES 0 => 100000..300000"
    ));
}

#[test]
fn active_defrag_does_no_harm() {
    let (_server, mut conn) = start_for_bulk();
    let acquire = |n: usize| format!("DLOCK.ACQUIRE k{n} a 600000 {}", ["", "SHARED"][n / 2 % 2]);
    conn.pipeline((0..10_000).map(acquire));
    conn.pipeline((0..10_000).step_by(2).map(|n| format!("DLOCK.RELEASE k{n} a")));
    conn.expect("DLOCK.ACQUIRE k1 b 600000 QUEUE 600000 ch => null");
    let digest = conn.call("DEBUG DIGEST");

    // Only a server built with its own copy of jemalloc accepts this.
    let enabled = conn.call(
        "CONFIG SET activedefrag yes active-defrag-ignore-bytes 1 active-defrag-threshold-lower 0 \
         active-defrag-cycle-min 25 hz 100",
    );
    if enabled == "OK" {
        wait_until("defrag to visit every key", || {
            let visited = ["active_defrag_key_hits", "active_defrag_key_misses"];
            visited.iter().map(|field| conn.info_int("stats", field)).sum::<i64>() >= 5_000
        });
    } else {
        assert!(enabled.error().contains("Jemalloc"), "{enabled:?}");
    }

    assert_eq!(conn.call("DEBUG DIGEST"), digest);
    let replies = conn.pipeline((1..10_000).step_by(2).map(|n| format!("DLOCK.RELEASE k{n} a")));
    assert!(replies.iter().all(|reply| *reply == 0));
    conn.expect("DLOCK.RELEASE k1 b => 0\nDBSIZE => 0");
}
