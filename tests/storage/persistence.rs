//! Holds in RDB files, the AOF and `DUMP` payloads.

use crate::support::workload::Snapshot;
use crate::support::{Checks, Messages, digest, start, under_load};
use crate::support::{sample, sample_v2, workload};
use dlock_harness::{Conn, Server, wait_until};

const AOF: &str = "appendonly yes\nappendfsync no";

/// How a server is set up, and the command that stores its data.
const STORES: [(&str, &str); 5] = [
    ("", "SAVE"),
    ("", "BGSAVE"),
    (AOF, "PING"),
    ("appendonly yes\naof-use-rdb-preamble yes", "BGREWRITEAOF"),
    ("appendonly yes\naof-use-rdb-preamble no", "BGREWRITEAOF"),
];

#[track_caller]
fn store(conn: &mut Conn, command: &str) {
    conn.expect(&format!("CONFIG SET hz 100\n{command}"));
    wait_until("the background save", || {
        let busy = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        busy.iter().all(|field| conn.info_int("persistence", field) == 0)
    });
    for field in ["rdb_last_bgsave_status", "aof_last_bgrewrite_status"] {
        assert_eq!(conn.info("persistence", field).as_deref(), Some("ok"));
    }
}

/// For each way to store: prepares a server, stores, kills and restarts it, and checks it.
fn across_a_crash<T>(prepare: impl Fn(&Server) -> T, check: impl Fn(&Server, T)) {
    for (config, command) in STORES {
        println!("{config:?}, {command}");
        let mut server = Server::builder().config(config).start();
        let prepared = prepare(&server);
        // A release does not wait for the module's journal, so a crash right after it could bring
        // a long hold back. There is no grace to end, but this command does wait.
        server.conn().expect("DLOCK.GRACE END => 0");
        store(&mut server.conn(), command);
        server.restart();
        check(&server, prepared);
    }
}

#[test]
fn holds_survive_kill_9_whole() {
    across_a_crash(
        |server| sample::create(&mut server.conn()),
        |server, tokens| sample::assert_whole(&mut server.conn(), &tokens, 0),
    );
}

#[test]
fn a_random_workload_survives_kill_9() {
    across_a_crash(
        |server| {
            workload::run(server, 1);
            Snapshot::of(server)
        },
        |server, snapshot| snapshot.assert_matches(server),
    );
}

#[test]
fn binary_names_survive_and_queues_do_not() {
    let (key, owner) = (b"\0\xff\r\n k", [0xfe; 1_024]);
    across_a_crash(
        |server| {
            let mut conn = server.conn();
            conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k b 600000 QUEUE 600000 ch");
            conn.call_args(&[b"DLOCK.ACQUIRE", key, &owner, b"600000"]);
            conn
        },
        |server, _still_waiting| {
            let mut conn = server.conn();
            conn.expect_lock("k", &["a"], &[]);
            assert_eq!(conn.call_args(&[b"DLOCK.RELEASE", key, &owner]), 0);
        },
    );
}

#[test]
fn a_loaded_lease_ends_with_nobody_touching_the_key() {
    across_a_crash(
        |server| server.conn().expect("SELECT 3\nDLOCK.ACQUIRE k a 300"),
        |server, _| {
            let mut conn = server.conn();
            conn.ok("SELECT 3");
            conn.wait_until_gone("k");
        },
    );
}

#[test]
fn the_aof_replays_what_followed_a_lease_that_has_since_run_out() {
    let mut server = Server::builder().config(AOF).start();
    let mut conn = server.conn();
    let replies = conn.multi(&[
        "DLOCK.ACQUIRE renewed a 400",
        "DLOCK.RENEW renewed a 600000",
        "DLOCK.ACQUIRE released a 400 SHARED",
        "DLOCK.ACQUIRE released b 600000 SHARED",
        "DLOCK.RELEASE released a",
        "DLOCK.ACQUIRE expired a 400",
    ]);
    conn.token("DLOCK.ACQUIRE expired b 600000 WAIT 600000");
    server.restart();
    let mut conn = server.conn();
    conn.expect(&format!("DLOCK.CHECK renewed a TOKEN {} => 540000..600000", replies[0].int()));
    conn.expect_lock("released", &["b"], &[]);
    conn.expect_lock("expired", &["b"], &[]);
}

#[test]
fn final_releases_are_remembered_in_memory_only() {
    let (mut server, mut conn) = start();
    let token = conn.token("DLOCK.ACQUIRE k a 600000");
    let release = format!("DLOCK.RELEASE k a TOKEN {token} DEPTH 0");
    conn.expect(&format!("{release} => 0\nSAVE"));
    server.restart();
    server.conn().expect(&format!("{release} => -NOTHELD"));
}

#[test]
fn each_change_counts_towards_a_save_point() {
    let (_server, mut conn) = start();
    for line in ["DLOCK.ACQUIRE k a 600000", "DLOCK.RENEW k a 700000", "DLOCK.RELEASE k a"] {
        conn.expect(&format!("SAVE\n{line}"));
        assert!(conn.info_int("persistence", "rdb_changes_since_last_save") > 0, "{line}");
    }
}

#[test]
fn dump_and_restore_carry_holds_to_another_server() {
    let ((_source, mut from), (target, mut to)) = (start(), start());
    let tokens = sample::create(&mut from);
    let mut events = Messages::events(&target);
    for key in sample::KEYS {
        let payload = from.call(&format!("DUMP {key}"));
        assert_eq!(to.call_args(&[b"RESTORE", key.as_bytes(), b"0", payload.bytes()]), "OK");
    }
    events.expect(&[]);
    assert_eq!(to.call("DEBUG DIGEST"), from.call("DEBUG DIGEST"));
    sample::assert_whole(&mut to, &tokens, 0);
}

#[test]
fn migrate_carries_holds_to_another_server() {
    let ((_source, mut from), (target, mut to)) = (start(), start());
    let tokens = sample::create(&mut from);
    for key in sample::KEYS {
        from.ok(&format!("MIGRATE 127.0.0.1 {} {key} 0 60000", target.port()));
    }
    from.expect("DBSIZE => 0");
    sample::assert_whole(&mut to, &tokens, 0);
}

#[test]
fn tokens_rise_past_one_that_was_restored_from_a_faster_clock() {
    let source = Server::builder().clock_shift_ms(3_600_000).start();
    let mut from = source.conn();
    let ahead = from.token("DLOCK.ACQUIRE k a 600000");
    let payload = from.call("DUMP k");
    across_a_crash(
        |server| {
            let mut conn = server.conn();
            assert_eq!(conn.call_args(&[b"RESTORE", b"k", b"0", payload.bytes()]), "OK");
            let before = conn.token("DLOCK.ACQUIRE before a 600000");
            assert!(before > ahead);
            before
        },
        |server, before| {
            assert!(server.conn().token("DLOCK.ACQUIRE after a 600000 WAIT 600000") > before)
        },
    );
}

#[test]
fn the_digest_tells_holds_apart() {
    let (_server, mut conn) = start();
    let mut digests = std::collections::HashSet::new();
    for change in [
        "DLOCK.ACQUIRE k a 600000 SHARED",
        "DLOCK.REENTER k a",
        "DLOCK.ACQUIRE k b 600000 SHARED",
        "DEL k\nDLOCK.ACQUIRE k a 600000 SHARED",
    ] {
        let digest = conn.expect(&format!("{change}\nDEBUG DIGEST")).text();
        assert!(digests.insert(digest), "{change}");
    }
}

#[test]
fn an_rdb_with_no_locks_loads_without_the_module() {
    let (server, mut conn) = start();
    conn.expect("SET text v\nDLOCK.ACQUIRE k a 600000\nDLOCK.RELEASE k a\nSAVE");
    let rdb = std::fs::read(server.dir().join("dump.rdb")).unwrap();
    let plain = Server::builder().without_module().file("dump.rdb", rdb).start();
    plain.conn().expect("GET text => v");
}

#[test]
fn an_aof_that_is_turned_on_misses_nothing() {
    let (mut server, mut conn) = start();
    under_load(&server, || {
        conn.ok("CONFIG SET appendonly yes appendfsync always");
        wait_until("the rewrite", || conn.info_int("persistence", "aof_rewrite_in_progress") == 0);
    });
    let before = digest(&server);
    conn.ok("CONFIG REWRITE");
    server.restart();
    assert_eq!(digest(&server), before);
}

#[test]
fn each_change_counts_once_towards_a_save_point() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k o 600000\nDLOCK.RENEW k o 600000\nDLOCK.RELEASE k o");
    assert_eq!(conn.info_int("persistence", "rdb_changes_since_last_save"), 3);
}

#[test]
fn weights_and_minimum_holds_survive_kill_9_whole() {
    across_a_crash(
        |server| sample_v2::create(&mut server.conn()),
        |server, tokens| sample_v2::assert_whole(&mut server.conn(), &tokens, 0),
    );
}
