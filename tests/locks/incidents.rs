//! `DLOCK.LOG`.

use crate::failover::group::{CONFIRMED, Group};
use crate::support::{Checks, assert_reply, blocked, start};
use dlock_harness::{Conn, Reply, Server, wait_for, wait_until};

/// `kind key owner: detail` for each incident, oldest first.
fn log(conn: &mut Conn) -> Vec<String> {
    let line = |entry: &Reply| {
        let [kind, key, owner, detail] =
            ["kind", "key", "owner", "detail"].map(|name| entry.field(name).text());
        format!("{kind} {key} {owner}: {detail}")
    };
    conn.call("DLOCK.LOG GET -1").items().iter().rev().map(line).collect()
}

/// Waits for these incidents, and clears the log. Returns the newest.
#[track_caller]
fn expect_log(conn: &mut Conn, expected: &[&str]) -> Reply {
    wait_until("the incidents", || conn.call("DLOCK.LOG LEN").int() >= expected.len() as i64);
    assert_eq!(log(conn), expected);
    let newest = conn.call("DLOCK.LOG GET 1").items().first().cloned();
    conn.expect("DLOCK.LOG RESET => OK\nDLOCK.LOG LEN => 0");
    newest.unwrap_or(Reply::Null)
}

fn unix_ms(conn: &mut Conn) -> i64 {
    let time = conn.call("TIME");
    let [seconds, micros] = [0, 1].map(|at| time.items()[at].text().parse::<i64>().unwrap());
    seconds * 1_000 + micros / 1_000
}

#[test]
fn an_expiry_has_every_field_in_both_protocols() {
    let (_server, mut conn) = start();
    for (id, protocol) in [(0, 2), (1, 3)] {
        let before = unix_ms(&mut conn);
        conn.expect(&format!("HELLO {protocol}\nSELECT 5\nDLOCK.ACQUIRE k a 20"));
        let entry = expect_log(&mut conn, &["expired k a: the lease of 20 ms ran out"]);
        assert_eq!(matches!(entry, Reply::Map(_)), protocol == 3);
        assert_eq!(["id", "db", "ms"].map(|name| entry.field(name).int()), [id, 5, 20]);
        let window = format!("{}..{}", before - 100, unix_ms(&mut conn) + 100);
        assert_reply(entry.field("time"), &window, "time");
    }
    conn.expect("DLOCK.ACQUIRE k b 20 MAXHOLD 20 MINHOLD 40");
    conn.wait_until_gone("k");
    expect_log(&mut conn, &["expired k b: the hold reached MAXHOLD"]);
}

#[test]
fn ordinary_use_is_no_incident() {
    let (_server, mut conn) = start();
    conn.expect(
        "CONFIG SET dlock.log-slower-than-ms 600000
         DLOCK.ACQUIRE k a 600000
         DLOCK.ACQUIRE k b 600000 => null
         DLOCK.ACQUIRE k b 600000 WAIT 5 KEEP 300000 => null
         DLOCK.ACQUIRE k c 600000 QUEUE 600000 ch => null
         DLOCK.CANCEL k c => 1
         DLOCK.RELEASE k a => 0
         DLOCK.ACQUIRE k b 600000 => token
         DLOCK.RELEASE k b => 0
         DLOCK.LOG LEN => 0",
    );
}

#[test]
fn an_override_names_the_holder() {
    let (_server, mut conn) = start();
    for command in ["DEL k", "SET k text", "RENAME k other"] {
        conn.expect(&format!("FLUSHALL\nDLOCK.ACQUIRE k a 600000\nDEBUG SLEEP 0.02\n{command}"));
        let entry =
            expect_log(&mut conn, &["overridden k a: the key was deleted, overwritten or renamed"]);
        assert_reply(entry.field("ms"), "20..60000", command);
    }
    conn.expect("FLUSHALL\nDLOCK.ACQUIRE k a 500000 SHARED\nDLOCK.ACQUIRE k b 600000 SHARED");
    conn.expect("CONFIG SET maxmemory-policy allkeys-random maxmemory 1");
    conn.wait_until_gone("k");
    expect_log(&mut conn, &["overridden k a: the key was evicted, with 2 holders"]);
}

#[test]
fn waits_that_run_out_are_logged_once() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.MACQUIRE 2 k x b 600000 WAIT 30 => null");
    let entry = expect_log(&mut conn, &["timeout k b: the wait ran out"]);
    assert_eq!(*entry.field("ms"), 30);
    conn.expect("DLOCK.ACQUIRE k c 600000 WAIT 5 KEEP 5 => null");
    expect_log(&mut conn, &["timeout k c: the owner did not come back for its place"]);
    // A client that times the wait itself cancels just before the server would end it.
    conn.pipeline(["DLOCK.ACQUIRE k d 600000 QUEUE 15 ch", "DLOCK.CANCEL k d"]);
    expect_log(&mut conn, &["timeout k d: the wait ran out"]);
    assert_eq!(conn.stat("timeouts"), 3);
}

#[test]
fn slow_waits_and_holds_follow_the_setting() {
    let (_server, mut conn) = start();
    conn.expect(
        "CONFIG SET dlock.log-slower-than-ms 30
         DLOCK.ACQUIRE k a 600000
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch
         DLOCK.ACQUIRE k c 600000 QUEUE 600000 ch
         DEBUG SLEEP 0.04
         DLOCK.CANCEL k c
         DLOCK.RELEASE k a",
    );
    let expected = [
        "slow-wait k c: the wait was cancelled",
        "slow-hold k a: the hold was released",
        "slow-wait k b: the wait ended in a grant",
    ];
    assert_reply(expect_log(&mut conn, &expected).field("ms"), "40..60000", "ms");
}

#[test]
fn a_deadlock_is_logged_with_its_cycle() {
    let (server, mut conn) = start();
    let [a, b] = ["x a", "y b"].map(|it| conn.token(&format!("DLOCK.ACQUIRE {it} 600000")));
    let _writer = blocked(&server, "DLOCK.MACQUIRE 2 x z both 600000 WAIT 600000");
    conn.expect(&format!(
        "DLOCK.ACQUIRE z b2 600000 QUEUE 600000 ch HOLDING 1 {b} => null
         DLOCK.ACQUIRE y a2 600000 WAIT 600000 HOLDING 1 {a} => -DEADLOCK
         DLOCK.ACQUIRE y b3 600000 WAIT 600000 HOLDING 1 {b} => -DEADLOCK"
    ));
    expect_log(
        &mut conn,
        &[
            "deadlock y a2: 'a2' waits for 'y', held by 'b'; 'b2' waits for 'z', behind the next; \
             'both' waits for 'x', held by 'a'",
            "deadlock y b3: 'b3' waits for 'y', held by 'b'",
        ],
    );
    assert_eq!(conn.stat("deadlocks"), 2);
}

#[test]
fn a_long_cycle_is_cut_short() {
    let (_server, mut conn) = start();
    let tokens: Vec<_> =
        (0..50).map(|n| conn.token(&format!("DLOCK.ACQUIRE k{n} held 600000"))).collect();
    for (n, token) in tokens.iter().enumerate() {
        let next = (n + 1) % 50;
        conn.call(&format!("DLOCK.ACQUIRE k{next} o 600000 QUEUE 600000 ch HOLDING 1 {token}"));
    }
    let [line] = &log(&mut conn)[..] else { panic!("one deadlock") };
    assert!(line.ends_with("'k7', held by 'held'; and 42 more"), "{line}");
}

#[test]
fn names_are_bytes_and_long_ones_are_cut() {
    let (_server, mut conn) = start();
    let (key, owner) = ([b'\xff'; 100_000], b"\x1b[2J\r\n\0");
    let token = conn.call_args(&[b"DLOCK.ACQUIRE", &key, owner, b"600000"]).int().to_string();
    let nested: [&[u8]; 9] =
        [b"DLOCK.ACQUIRE", &key, b"\n", b"9", b"WAIT", b"9", b"HOLDING", b"1", token.as_bytes()];
    assert_eq!(conn.call_args(&nested).code(), Some("DEADLOCK"));
    let entries = conn.call("DLOCK.LOG GET");
    let entry = &entries.items()[0];
    assert_eq!(entry.field("key").bytes(), [&key[..128], b"... (99872 more bytes)"].concat());
    assert_eq!(entry.field("owner").bytes(), b"\n");
    let detail = entry.field("detail").bytes();
    assert!(detail.len() < 400 && detail.iter().all(|byte| (b' '..=b'~').contains(byte)));
    assert!(entry.field("detail").text().ends_with(r"held by '\x1b[2J\r\n\x00'"));
}

#[test]
fn the_log_keeps_the_newest_and_refuses_bad_counts() {
    let (_server, mut conn) = start();
    conn.pipeline((0..1_100).map(|n| format!("DLOCK.ACQUIRE k{n} a 1")));
    wait_until("the leases to end", || conn.stat("expiries") == 1_100);
    let mut ids = |command| -> Vec<_> {
        conn.call(command).items().iter().map(|entry| entry.field("id").int()).collect()
    };
    assert!(ids("dlock.log get").into_iter().eq((1_090..1_100).rev()));
    assert!(ids("DLOCK.LOG GET -1").into_iter().eq((76..1_100).rev()));
    assert_eq!(ids("DLOCK.LOG GET 9999999999").len(), 1_024);
    assert_eq!(ids("DLOCK.LOG GET 0"), [0; 0]);
    conn.expect(
        "DLOCK.LOG => -ERR
         DLOCK.LOG SHOW => -ERR
         DLOCK.LOG GET -2 => -ERR
         DLOCK.LOG GET many => -ERR
         DLOCK.LOG GET 1 2 => -ERR
         DLOCK.LOG RESET now => -ERR
         CONFIG SET dlock.log-max-len 100001 => -ERR
         CONFIG SET dlock.log-max-len 2
         DLOCK.LOG LEN => 2",
    );
    assert_eq!(*conn.call("DLOCK.LOG GET").items()[0].field("id"), 1_099);
    conn.expect("CONFIG SET dlock.log-max-len 0\nDLOCK.ACQUIRE k a 1");
    conn.wait_until_gone("k");
    conn.expect("DLOCK.LOG LEN => 0");
}

#[test]
fn a_grace_is_logged_when_it_begins_and_when_it_is_cut() {
    let server = Server::builder().config("dlock.restart-grace-ms 600000").start();
    let mut conn = server.conn();
    let cut = conn.call("DLOCK.GRACE END");
    conn.expect("DLOCK.GRACE END => 0");
    let expected = [
        "grace  : a grace began after a restart",
        "grace  : the grace was ended by DLOCK.GRACE END",
    ];
    assert_eq!(*expect_log(&mut conn, &expected).field("ms"), cut);

    let group = Group::start(1, "");
    let expected = [
        "grace  : a grace began after a failover",
        "grace  : the grace ended early, as no hold was missed",
    ];
    expect_log(&mut group.hand_over().conn(), &expected);
}

#[test]
fn confirmations_are_counted_and_a_replica_logs_nothing() {
    let group = Group::start(1, CONFIRMED);
    let mut conn = group.primary.conn();
    let before = conn.stat("confirmations");
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.RENEW k a 600000\nDEL k");
    assert_eq!(conn.stat("confirmations") - before, 2);
    group.settle();
    group.replicas[0].conn().expect("DLOCK.LOG LEN => 0");

    group.replicas[0].freeze();
    conn.expect("CONFIG SET dlock.confirm-timeout-ms 20\nDLOCK.ACQUIRE k b 600000 => -NOREPLICAS");
    let line = wait_for("the incident", || log(&mut conn).pop().filter(|it| it.contains(" k b")));
    assert_eq!(line, "expired k b: the grant was not confirmed, or not fetched");
    assert_eq!(conn.stat("confirmation_timeouts"), 1);
}
