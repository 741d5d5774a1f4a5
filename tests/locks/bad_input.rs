//! Bad arguments, limits, wrong types and awkward bytes.

use crate::support::{Checks, Messages, assert_reply, start, start_for_bulk};
use dlock_harness::{Conn, Server};

const YEAR_MS: i64 = 365 * 86_400_000;

/// A valid use of each command.
const COMMANDS: [&str; 9] = [
    "DLOCK.ACQUIRE k a 600000",
    "DLOCK.ACQUIRE k b 600000 SHARED WAIT 600000",
    "DLOCK.ACQUIRE k b 600000 IDEMPOTENT QUEUE 600000 ch",
    "DLOCK.REENTER k a",
    "DLOCK.RENEW k a 600000",
    "DLOCK.CHECK k a",
    "DLOCK.CANCEL k a",
    "DLOCK.INFO k",
    "DLOCK.RELEASE k a TOKEN 1 DEPTH 0",
];

const BAD_SYNTAX: &str = "ACQUIRE k a
    ACQUIRE k b 9 NX
    ACQUIRE k b 9 WAIT
    ACQUIRE k b 9 QUEUE 9
    ACQUIRE k b 9 MAXHOLD
    ACQUIRE k b 9 SHARED LIMIT
    ACQUIRE k b 9 LIMIT 2
    ACQUIRE k b 9 WAIT 9 QUEUE 9 ch
    ACQUIRE k b 9 QUEUE 9 ch WAIT 9
    ACQUIRE k b 9 AUTORENEW
    ACQUIRE k b 9 MAXHOLD 8
    ACQUIRE k b 9 TOKEN 1
    ACQUIRE k * 9 IDEMPOTENT
    ACQUIRE k * 9 QUEUE 9 ch
    ACQUIRE k b 9 SHARED shared
    ACQUIRE k b 9 SHARED LIMIT 2 LIMIT 2
    ACQUIRE k b 9 WAIT 9 WAIT 9
    ACQUIRE k b 9 QUEUE 9 ch QUEUE 9 ch
    ACQUIRE k b 9 MAXHOLD 9 MAXHOLD 9
    ACQUIRE k b 9 MAXHOLD 9 AUTORENEW AUTORENEW
    ACQUIRE k b 9 IDEMPOTENT IDEMPOTENT
    REENTER k
    REENTER k a 9
    REENTER k a LEASE
    REENTER k a AUTORENEW
    REENTER k a LEASE 9 LEASE 9
    REENTER k a DEPTH 2 DEPTH 2
    RENEW k a
    RENEW k a 9 DEPTH 1
    RENEW k a 9 TOKEN
    RENEW k a 9 AUTORENEW AUTORENEW
    RELEASE k
    RELEASE k a LEASE 9
    RELEASE k a DEPTH
    RELEASE k a TOKEN 1 TOKEN 1
    CHECK k
    CHECK k a DEPTH 1
    CANCEL k
    CANCEL k a TOKEN 1
    INFO
    INFO k 9
    INFO k COUNT
    INFO k COUNT 1 COUNT 1";

/// Each place for a number, and the integers just outside its range.
const NUMBERS: [(&str, &[i64]); 14] = [
    ("ACQUIRE k b #", &[0, YEAR_MS + 1]),
    ("ACQUIRE k b 9 WAIT #", &[0, YEAR_MS + 1]),
    ("ACQUIRE k b 9 QUEUE # ch", &[0, YEAR_MS + 1]),
    ("ACQUIRE k b 9 MAXHOLD #", &[0, YEAR_MS + 1]),
    ("ACQUIRE k b 9 SHARED LIMIT #", &[]),
    ("REENTER k a LEASE #", &[0, YEAR_MS + 1]),
    ("REENTER k a DEPTH #", &[1, 1_000_001]),
    ("REENTER k a TOKEN #", &[0, 1 << 53]),
    ("RENEW k a #", &[0, YEAR_MS + 1]),
    ("RENEW k a 9 TOKEN #", &[0, 1 << 53]),
    ("RELEASE k a DEPTH #", &[1_000_001, 1 << 32]),
    ("RELEASE k a TOKEN #", &[0, 1 << 53]),
    ("CHECK k a TOKEN #", &[0, 1 << 53]),
    ("INFO k COUNT #", &[]),
];

/// `''` stands for an empty argument.
fn bad_lines() -> Vec<String> {
    let mut lines: Vec<_> = BAD_SYNTAX.lines().map(String::from).collect();
    let junk =
        ["-1", "''", "ten", "9ms", "2.5", "1e3", "0x10", "18446744073709551617", "9\0", "９"];
    for (line, outside) in NUMBERS {
        let values = outside.iter().map(i64::to_string).chain(junk.map(String::from));
        lines.extend(values.map(|value| line.replace('#', &value)));
    }
    for line in
        ["ACQUIRE k # 9", "REENTER k #", "RENEW k # 9", "RELEASE k #", "CHECK k #", "CANCEL k #"]
    {
        lines.extend(["''".into(), "o".repeat(1_025)].map(|owner| line.replace('#', &owner)));
    }
    lines.iter().map(|line| format!("DLOCK.{}", line.trim())).collect()
}

/// Asserts that `refuse` leaves no trace: in the data, the replication stream, events or `WATCH`.
#[track_caller]
fn assert_changes_nothing(server: &Server, refuse: impl FnOnce(&mut Conn)) {
    let (mut watcher, mut events) = (server.conn(), Messages::events(server));
    let state = |conn: &mut Conn| {
        let changes = conn.info_int("persistence", "rdb_changes_since_last_save");
        (conn.call("DEBUG DIGEST"), changes, conn.stat("waiters"))
    };
    watcher.ok("WATCH k");
    let before = state(&mut watcher);
    refuse(&mut server.conn());
    assert_eq!(state(&mut watcher), before);
    events.expect(&[]);
    assert_eq!(watcher.multi(&["PING"])[0], "PONG");
}

#[test]
fn bad_arguments_get_err_before_the_key_is_looked_at() {
    let (server, mut conn) = start();
    for setup in ["DEL k", "DLOCK.ACQUIRE k a 600000 MAXHOLD 900000", "SET k text"] {
        conn.expect(setup);
        assert_changes_nothing(&server, |conn| {
            for line in bad_lines() {
                let args = line.split(' ').map(|arg| arg.trim_matches('\'').as_bytes());
                let reply = conn.call_args(&args.collect::<Vec<_>>());
                assert_reply(&reply, "-ERR", &format!("{line} after {setup}"));
            }
        });
    }
}

#[test]
fn an_error_names_its_cause() {
    let (_server, mut conn) = start();
    for (line, cause) in [
        ("DLOCK.ACQUIRE k a 0", "lease"),
        ("DLOCK.ACQUIRE k a 9 WAIT 0", "wait"),
        ("DLOCK.ACQUIRE k a 9 LIMIT 2", "shared"),
        ("DLOCK.ACQUIRE k a 9 AUTORENEW", "maxhold"),
        ("DLOCK.ACQUIRE k a 9 MAXHOLD 8", "maxhold"),
        ("DLOCK.ACQUIRE k * 9 IDEMPOTENT", "idempotent"),
        ("DLOCK.RELEASE k a TOKEN x", "token"),
        ("DLOCK.REENTER k a DEPTH 1", "depth"),
        (&format!("DLOCK.CHECK k {}", "o".repeat(1_025)), "owner"),
    ] {
        let reply = conn.call(line);
        assert!(reply.error().to_lowercase().contains(cause), "{line}: {reply:?}");
    }
}

#[test]
fn a_refusal_by_the_lock_changes_nothing() {
    let (server, mut conn) = start();
    conn.expect("CONFIG SET dlock.max-waiters 1\nDLOCK.ACQUIRE k a 600000");
    conn.expect("DLOCK.ACQUIRE k waiting 600000 QUEUE 600000 ch");
    assert_changes_nothing(&server, |conn| {
        conn.expect(
            "DLOCK.ACQUIRE k b 600000 => null
             DLOCK.ACQUIRE k a 900000 => -HELD
             DLOCK.ACQUIRE k a 900000 SHARED => -WRONGMODE
             DLOCK.ACQUIRE k b 600000 WAIT 600000 => -QUEUEFULL
             DLOCK.REENTER k a DEPTH 3 => -WRONGDEPTH
             DLOCK.RENEW k a 900000 AUTORENEW => -ERR
             DLOCK.RENEW k b 900000 => -NOTHELD
             DLOCK.RELEASE k a TOKEN 1 => -NOTHELD
             DLOCK.CANCEL k b => 0
             DLOCK.INFO k
             DLOCK.CHECK k a => 540000..600000",
        );
    });
}

#[test]
fn a_key_of_another_type_gets_wrongtype_and_stays_as_it_is() {
    let (server, mut conn) = start();
    let mut makers = vec![
        "SET k a NX PX 600000",
        "LPUSH k a",
        "SADD k a",
        "ZADD k 1 a",
        "HSET k a 1",
        "XADD k * a 1",
    ];
    if !conn.call("COMMAND INFO ARSET").items()[0].is_null() {
        makers.push("ARSET k 0 a");
    }
    for maker in makers {
        conn.expect(&format!("DEL k\n{maker}"));
        assert_changes_nothing(&server, |conn| {
            for line in COMMANDS {
                assert_reply(&conn.call(line), "-WRONGTYPE", &format!("{line} after {maker}"));
            }
        });
    }
}

#[test]
fn commands_for_other_types_leave_a_lock_alone() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    assert_changes_nothing(&server, |conn| {
        for line in ["GET k", "GETDEL k", "INCR k", "APPEND k a", "HSET k a 1", "LPUSH k a"] {
            conn.expect(&format!("{line} => -WRONGTYPE"));
        }
        conn.expect("SET k b NX PX 600000 => null");
    });
}

#[test]
fn the_limits_themselves_are_allowed() {
    let (_server, mut conn) = start();
    let owner = "o".repeat(1_024);
    conn.expect(&format!(
        "DLOCK.ACQUIRE k {owner} {YEAR_MS} MAXHOLD {YEAR_MS} WAIT {YEAR_MS} => token
         DLOCK.ACQUIRE k b 1 MAXHOLD 1 QUEUE {YEAR_MS} ch => null
         DLOCK.REENTER k {owner} LEASE {YEAR_MS} => 2
         DLOCK.RENEW k {owner} {YEAR_MS} => {}..{YEAR_MS}
         DLOCK.CHECK k {owner} TOKEN {} => -NOTHELD",
        YEAR_MS - 60_000,
        (1_i64 << 53) - 1,
    ));
}

#[test]
fn depth_stops_at_a_million() {
    let (_server, mut conn) = start_for_bulk();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let source = b"for _ = 2, 999999 do redis.call('DLOCK.REENTER', KEYS[1], 'a') end";
    assert!(conn.call_args(&[b"EVAL", source, b"1", b"k"]).is_null());
    conn.expect(
        "DLOCK.REENTER k a => 1000000
         DLOCK.REENTER k a => -ERR
         DLOCK.REENTER k a DEPTH 1000000 => 1000000
         DEBUG RELOAD
         DLOCK.RELEASE k a => 999999",
    );
}

#[test]
fn keys_and_owners_are_any_bytes() {
    let (server, mut conn) = start();
    let mut subscriber = server.conn();
    subscriber.expect("SUBSCRIBE __keyevent@0__:dlock.acquired");
    let every_byte: Vec<u8> = (0..=255).collect();
    let names: [&[u8]; 7] =
        [b"\0", b"a\0b", b"\r\n+OK\r\n", b"%s%n \x1b[2J", "Āж🔒".as_bytes(), b"**", &every_byte];
    for (key, owner) in names.into_iter().zip(names).chain([(&b""[..], &b"SHARED"[..])]) {
        let stranger = [owner, b"\0"].concat();
        let steps: [(&[&[u8]], &str); 10] = [
            (&[b"DLOCK.ACQUIRE", key, owner, b"600000"], "token"),
            (&[b"DLOCK.ACQUIRE", key, owner, b"600000"], "-HELD"),
            (&[b"DLOCK.ACQUIRE", key, owner, b"600000", b"SHARED"], "-WRONGMODE"),
            (&[b"DLOCK.ACQUIRE", key, &stranger, b"600000", b"WAIT", b"1"], "null"),
            (&[b"DLOCK.ACQUIRE", key, owner, key], "-ERR"),
            (&[b"DLOCK.RELEASE", key, owner, key], "-ERR"),
            (&[b"DLOCK.RELEASE", key, &stranger], "-NOTHELD"),
            (&[b"DLOCK.REENTER", key, owner], "2"),
            (&[b"DLOCK.RENEW", key, owner, b"700000"], "700000"),
            (&[b"DLOCK.RELEASE", key, owner], "1"),
        ];
        for (args, pattern) in steps {
            let reply = conn.call_args(args);
            assert_reply(&reply, pattern, &args.join(&b' ').escape_ascii().to_string());
            assert!(reply.code().is_none() || !reply.error().contains(char::is_control));
        }
        let info = conn.call_args(&[b"DLOCK.INFO", key]);
        assert_eq!(info.field("holders").items()[0].field("owner").bytes(), owner);
        assert_eq!(subscriber.recv().items()[2].bytes(), key);
        assert_eq!(conn.call_args(&[b"DLOCK.RELEASE", key, owner]), 0);
    }
}
