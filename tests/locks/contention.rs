//! `DLOCK.CONTENDED`, and the other figures on waiting.

use crate::support::{Checks, block, start};
use dlock_harness::{Cluster, Conn, Reply, Server, wait_until};

/// `key@db holders/waiters` for each.
fn contended(conn: &mut Conn, option: &str) -> Vec<String> {
    let line = |lock: &Reply| {
        let [db, holders, waiters] =
            ["db", "holder_count", "waiter_count"].map(|name| lock.field(name).int());
        format!("{}@{db} {holders}/{waiters}", lock.field("key").text())
    };
    conn.call(&format!("DLOCK.CONTENDED {option}")).items().iter().map(line).collect()
}

#[test]
fn locks_are_listed_by_their_longest_wait_across_databases() {
    let (_server, mut conn) = start();
    assert_eq!(contended(&mut conn, ""), [""; 0]);
    conn.expect(
        "DLOCK.ACQUIRE quiet a 600000
         DLOCK.ACQUIRE x a 600000
         DLOCK.ACQUIRE x b 600000 QUEUE 600000 ch
         SELECT 3
         DLOCK.ACQUIRE y a 600000 SHARED
         DLOCK.ACQUIRE y b 600000 SHARED
         DLOCK.MACQUIRE 2 y free c 600000 KEEP 300000
         SELECT 0
         DEBUG SLEEP 0.03
         DLOCK.ACQUIRE x c 600000 QUEUE 600000 ch",
    );
    assert_eq!(contended(&mut conn, ""), ["x@0 1/2", "y@3 2/1", "free@3 0/1"]);
    assert_eq!(contended(&mut conn, "count 1"), ["x@0 1/2"]);
    assert!(conn.call("DLOCK.CONTENDED").items()[0].field("waited_ms").int() >= 30);
    assert!(conn.stat("longest_wait_ms") >= 30);
    assert_eq!(conn.stat("contended_locks"), 3);

    conn.expect("DLOCK.RELEASE x a\nHELLO 3");
    assert_eq!(contended(&mut conn, ""), ["y@3 2/1", "free@3 0/1", "x@0 1/1"]);
    conn.expect("DLOCK.CANCEL x c\nSELECT 3\nDLOCK.CANCEL free c");
    assert_eq!((conn.stat("contended_locks"), conn.stat("longest_wait_ms")), (0, 0));
    conn.expect("DLOCK.CONTENDED COUNT -1 => -ERR\nDLOCK.CONTENDED 5 => -ERR");
}

#[test]
fn a_hundred_are_listed_by_default_from_any_slot() {
    let cluster = Cluster::start(Server::builder(), 1, false);
    let mut conn = cluster.nodes[0].conn();
    for owner in ["a 600000", "b 600000 QUEUE 600000 ch"] {
        conn.pipeline((0..120).map(|n| format!("DLOCK.ACQUIRE k{n} {owner}")));
    }
    assert!(contended(&mut conn, "").into_iter().eq((0..100).map(|n| format!("k{n}@0 1/1"))));
    assert_eq!(contended(&mut conn, "COUNT 1000").len(), 120);
}

#[test]
fn holders_are_counted_rightly_after_keys_move() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.MACQUIRE 2 k z a 600000 SHARED
         SELECT 1
         DLOCK.ACQUIRE k a 600000 SHARED
         DLOCK.ACQUIRE k b 600000 SHARED
         DLOCK.MACQUIRE 2 k z w 600000 QUEUE 600000 ch
         SWAPDB 0 1",
    );
    wait_until("the swap to be seen", || contended(&mut conn, "") == ["k@1 1/1", "z@1 1/1"]);
    conn.expect("DEL k");
    assert_eq!(contended(&mut conn, ""), ["k@1 0/1", "z@1 1/1"]);
}

#[test]
fn a_waiter_with_a_connection_has_its_client_id() {
    let (server, mut conn) = start();
    let mut waiter = server.conn();
    let (own_id, waiter_id) = (conn.call("CLIENT ID"), waiter.call("CLIENT ID"));
    conn.expect("DLOCK.ACQUIRE k a 600000");
    let _waiter = block(&server, waiter, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    conn.expect("DLOCK.ACQUIRE k c 600000 QUEUE 600000 ch\nDLOCK.ACQUIRE k d 600000 KEEP 300000");
    let info = conn.call("DLOCK.INFO k");
    let [blocked, queued, kept] = info.field("waiters").items() else { panic!("{info:?}") };
    assert_eq!((blocked.field("client_id"), queued.field("client_id")), (&waiter_id, &own_id));
    assert!(!kept.items().iter().any(|word| *word == "client_id"));
}

#[test]
fn waits_and_holds_are_counted_by_length() {
    let (_server, mut conn) = start();
    // A lease and a wait that run out count with their exact lengths.
    for (key, ms) in [("a", 1), ("b", 10), ("c", 11)] {
        conn.expect(&format!("DLOCK.ACQUIRE {key} o {ms}"));
        conn.wait_until_gone(key);
    }
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k b 600000 WAIT 31 => null");
    let bounds = ["1", "3", "10", "30", "100", "1000000", "inf"];
    let mut counts = |name| bounds.map(|bound| conn.stat(&format!("{name}_ms_le_{bound}")));
    assert_eq!(counts("hold"), [1, 1, 2, 3, 3, 3, 3]);
    assert_eq!(counts("wait"), [0, 0, 0, 0, 1, 1, 1]);
    assert_eq!((conn.stat("hold_time_ms"), conn.stat("wait_time_ms")), (22, 31));
}
