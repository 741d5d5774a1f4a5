//! What the server's own commands do to a lock: `DEL`, `RENAME`, `RESTORE`, flushes and the rest.

use crate::support::{Checks, Messages, blocked, start};
use dlock_harness::{Conn, Reply, Server};
use std::time::Instant;

type Runner = fn(&mut Conn, &[&str]) -> Vec<Reply>;

/// Directly, in `MULTI` and in a script.
const RUNNERS: [Runner; 3] = [|conn, lines| conn.pipeline(lines), Conn::multi, Conn::script];

/// Commands that take the lock `k` away and leave its name empty.
const REMOVALS: [&str; 8] = [
    "DEL k",
    "UNLINK k",
    "EXPIRE k 0",
    "PEXPIRE k 1",
    "RENAME k new",
    "RENAMENX k new",
    "MOVE k 1",
    "SUNIONSTORE k nothing",
];

/// On an empty server, `a` holds `k` and `b` blocks for it. Events are watched from then on.
fn contend(server: &Server, conn: &mut Conn) -> (Conn, Messages) {
    conn.expect("FLUSHALL\nDLOCK.ACQUIRE k a 600000 => token\nSET text v\nSADD set v");
    (blocked(server, "DLOCK.ACQUIRE k b 600000 WAIT 600000"), Messages::events(server))
}

#[track_caller]
fn restore(conn: &mut Conn, key: &str, payload: &Reply) {
    let reply = conn.call_args(&[b"RESTORE", key.as_bytes(), b"0", payload.bytes(), b"REPLACE"]);
    assert_eq!(reply, "OK");
}

#[test]
fn removing_a_lock_frees_its_name_and_moves_its_queue_on() {
    let (server, mut conn) = start();
    conn.ok("CONFIG SET hz 100");
    for (run, line) in RUNNERS.into_iter().flat_map(|run| REMOVALS.map(|line| (run, line))) {
        println!("{line}");
        let (mut waiter, mut events) = contend(&server, &mut conn);
        run(&mut conn, &[line]);
        waiter.expect_reply("token");
        events.expect(&["free k", "acquired k"]);
        conn.expect("DLOCK.RELEASE k a => -NOTHELD\nDLOCK.RELEASE k b => 0");
    }
}

#[test]
fn removing_a_shared_lock_that_nobody_waits_for_fires_free_once() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    for line in REMOVALS {
        println!("{line}");
        conn.expect("FLUSHALL\nDLOCK.ACQUIRE k a 600000 SHARED\nDLOCK.ACQUIRE k b 600000 SHARED");
        conn.expect(line);
        events.expect(&["acquired k", "acquired k", "free k"]);
    }
}

#[test]
fn overwriting_a_lock_gives_its_waiters_wrongtype() {
    let (server, mut conn) = start();
    let mut outcomes = Messages::on(&server, "ch");
    for run in RUNNERS {
        for (line, kind) in [
            ("SET k v", "string"),
            ("MSET other v k v", "string"),
            ("SUNIONSTORE k set", "set"),
            ("RENAME text k", "string"),
            ("COPY set k REPLACE", "set"),
        ] {
            println!("{line}");
            let (mut waiter, mut events) = contend(&server, &mut conn);
            conn.expect("DLOCK.ACQUIRE k q 600000 QUEUE 600000 ch => null");
            run(&mut conn, &[line]);
            waiter.expect_reply("-WRONGTYPE");
            outcomes.expect(&["0 wrongtype q k"]);
            events.expect(&["free k"]);
            conn.expect(&format!("TYPE k => {kind}\nDEL k => 1\nDLOCK.INFO k => null"));
        }
    }
}

#[test]
fn flushes_and_swapdb_move_queues_on_without_free() {
    let (server, mut conn) = start();
    for run in RUNNERS {
        for line in ["FLUSHDB", "FLUSHDB ASYNC", "FLUSHALL SYNC", "FLUSHALL ASYNC", "SWAPDB 0 1"] {
            println!("{line}");
            let (mut waiter, mut events) = contend(&server, &mut conn);
            run(&mut conn, &[line]);
            waiter.expect_reply("token");
            events.expect(&["acquired k"]);
            conn.expect_lock("k", &["b"], &[]);
        }
    }
}

#[test]
fn an_acquire_right_behind_an_override_does_not_overtake_the_queue() {
    let (server, mut conn) = start();
    for run in RUNNERS {
        for line in ["DEL k", "RENAME k new", "MOVE k 1", "FLUSHALL", "SWAPDB 0 1"] {
            let (mut waiter, _) = contend(&server, &mut conn);
            let replies = run(&mut conn, &[line, "DLOCK.ACQUIRE k c 600000"]);
            assert!(replies[1].is_null(), "{line}: {replies:?}");
            waiter.expect_reply("token");
        }
    }
}

#[test]
fn free_comes_before_the_grant_that_follows_an_override() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    for run in RUNNERS {
        let acquire = "DLOCK.ACQUIRE k a 600000";
        run(&mut conn, &[acquire, "DEL k", acquire, "UNLINK k", acquire, "DLOCK.RELEASE k a"]);
        events.expect_next(&["acquired k", "free k"].repeat(2));
        events.expect(&["acquired k", "released k", "free k"]);
    }
}

#[test]
fn the_lease_of_a_removed_lock_does_not_end_its_successor() {
    let (server, mut conn) = start();
    for line in ["DEL k", "FLUSHALL", "SWAPDB 0 1", "RENAME k new"] {
        conn.multi(&["FLUSHALL", "DLOCK.ACQUIRE k a 20", line, "DLOCK.ACQUIRE k a 600000"]);
        server.conn().expect("DLOCK.ACQUIRE k later 600000 WAIT 40 => null");
        conn.expect_lock("k", &["a"], &[]);
    }
}

#[test]
fn what_leaves_a_lock_in_place_leaves_its_queue_waiting() {
    let (server, mut conn) = start();
    for lines in [
        &["EXPIRE k 600", "PERSIST k"][..],
        &["RENAME k k"],
        &["SET k v NX", "RENAMENX text k", "COPY text k"],
        &["SELECT 1", "SET k v", "MOVE k 0", "DEL k", "FLUSHDB", "SWAPDB 1 2", "SELECT 0"],
        &["SWAPDB 0 0"],
        &["SWAPDB 0 1", "SWAPDB 0 1"],
        &["DEBUG RELOAD"],
    ] {
        println!("{lines:?}");
        let (mut waiter, mut events) = contend(&server, &mut conn);
        conn.multi(lines);
        events.expect(&[]);
        conn.expect_lock("k", &["a"], &["b"]);
        conn.expect("DLOCK.RELEASE k a => 0");
        waiter.expect_reply("token");
    }
}

#[test]
fn a_lock_that_replaces_another_inherits_its_queue() {
    let (server, mut conn) = start();
    for (lines, expected) in [
        (&["DLOCK.ACQUIRE src c 600000", "RENAME src k"][..], &["acquired src", "free src"][..]),
        (&["SELECT 1", "DLOCK.ACQUIRE k c 600000", "SWAPDB 0 1", "SELECT 0"], &["acquired k@1"]),
    ] {
        let (mut waiter, mut events) = contend(&server, &mut conn);
        conn.pipeline(lines);
        events.expect(expected);
        conn.expect_lock("k", &["c"], &["b"]);
        conn.expect("DLOCK.RELEASE k c => 0");
        waiter.expect_reply("token");
    }
}

#[test]
fn a_lock_that_is_renamed_and_back_is_not_granted_twice() {
    let (server, mut conn) = start();
    let _contest = contend(&server, &mut conn);
    conn.multi(&["RENAME k new", "RENAME new k"]);
    server.conn().expect("DLOCK.ACQUIRE k later 600000 WAIT 5 => null");
    conn.expect_lock("k", &["a"], &["b"]);
}

#[test]
fn a_renamed_or_moved_hold_still_ends_with_its_lease() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    for (lines, name) in [
        (&["RENAME k new"][..], "new"),
        (&["RENAME k step", "RENAME step new"], "new"),
        (&["MOVE k 7"], "k@7"),
        (&["SWAPDB 0 2"], "k@2"),
        (&["RENAME k new", "MOVE new 3", "SWAPDB 3 4"], "new@4"),
    ] {
        println!("{lines:?}");
        conn.multi(&[&["DLOCK.ACQUIRE k a 200"], lines].concat());
        while events.recv() != format!("expired {name}") {}
        events.expect(&[&format!("free {name}")]);
        assert_eq!(conn.call("INFO keyspace").text().trim(), "# Keyspace");
    }
}

#[test]
fn locks_renamed_while_a_scan_is_under_way_are_all_found() {
    let (_server, mut conn) = start();
    conn.ok("DEBUG POPULATE 50000");
    for key in 0..20 {
        conn.multi(&[&format!("DLOCK.ACQUIRE k{key} a 1"), &format!("RENAME k{key} new{key}")]);
        conn.expect("DEBUG SLEEP 0.002");
    }
    dlock_harness::wait_until("every lease to end", || conn.call("DBSIZE") == 50_000);
    assert_eq!(conn.stat("expiries"), 20);
}

#[test]
fn a_renamed_hold_answers_to_its_new_name_at_once() {
    let (_server, mut conn) = start();
    for run in RUNNERS {
        let token = conn.token("DLOCK.ACQUIRE k a 600000");
        let release = format!("DLOCK.RELEASE new a TOKEN {token}");
        let replies = run(&mut conn, &["RENAME k new", "DLOCK.CHECK k a", &release]);
        assert_eq!((replies[1].code(), &replies[2]), (Some("NOTHELD"), &Reply::Int(0)));
    }
}

#[test]
fn a_restored_hold_gets_the_time_that_it_had_left() {
    let (server, mut conn) = start();
    let dumped = conn.multi(&["DLOCK.ACQUIRE k a 400", "DUMP k", "DLOCK.CHECK k a"]);
    conn.wait_until_gone("k");
    let mut events = Messages::events(&server);
    let sent = Instant::now();
    restore(&mut conn, "new", &dumped[1]);
    events.expect(&["expired new", "free new"]);
    assert!(sent.elapsed().as_millis() as i64 >= dumped[2].int() - 1);
}

#[test]
fn restore_replaces_a_lock_like_any_other_value() {
    let (server, mut conn) = start();
    let lock = conn.expect("DLOCK.ACQUIRE src c 600000\nDUMP src");
    let (mut waiter, mut events) = contend(&server, &mut conn);
    assert_eq!(conn.call_args(&[b"RESTORE", b"k", b"0", lock.bytes()]).code(), Some("BUSYKEY"));
    restore(&mut conn, "k", &lock);
    events.expect(&[]);
    conn.expect_lock("k", &["c"], &["b"]);

    conn.call_args(&[b"RESTORE", b"k", b"1", lock.bytes(), b"REPLACE", b"ABSTTL"]);
    waiter.expect_reply("token");
    events.expect(&["free k", "acquired k"]);

    let mut waiter = blocked(&server, "DLOCK.ACQUIRE k d 600000 WAIT 600000");
    let text = conn.call("DUMP text");
    restore(&mut conn, "k", &text);
    waiter.expect_reply("-WRONGTYPE");
    events.expect(&["free k"]);
    assert_eq!(conn.stat("holds"), 0);
}

#[test]
fn two_restored_copies_of_a_hold_are_separate_locks() {
    let (_server, mut conn) = start();
    let payload = conn.expect("DLOCK.ACQUIRE k a 600000\nDUMP k");
    restore(&mut conn, "twin", &payload);
    conn.expect("DLOCK.RELEASE k a => 0\nDLOCK.REENTER twin a => 2");
    assert_eq!(conn.stat("holds"), 1);
}

#[test]
fn copy_of_a_lock_is_refused() {
    let (server, mut conn) = start();
    let (_waiter, mut events) = contend(&server, &mut conn);
    conn.expect("COPY k new => -ERR\nCOPY k text REPLACE => -ERR\nEXISTS new => 0\nGET text => v");
    events.expect(&[]);
    conn.expect_lock("k", &["a"], &["b"]);
}

/// Valkey 9.1 does this to every key once a module listens to generic keyspace events.
#[test]
fn move_and_copy_leave_the_client_in_its_database() {
    let (_server, mut conn) = start();
    conn.expect(
        "SET here v
         DLOCK.ACQUIRE k a 600000
         MOVE k 1 => 1
         GET here => v
         COPY here there DB 1 => 1
         GET here => v",
    );
}
