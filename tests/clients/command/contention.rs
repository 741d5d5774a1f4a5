//! `dlock status` on locks that have waiters, and during a grace.

use crate::clients::support::*;
use dlock_harness::{Conn, Server, wait_until};
use serde_json::{Value, json};

/// Returns when `owner` waits for `key`.
fn queue(server: &Server, key: &str, owner: &str) -> Conn {
    let (before, mut conn) = (count(server, "waiters"), server.conn());
    conn.send(&format!("DLOCK.ACQUIRE {key} {owner} 600000 WAIT 600000"));
    await_waiters(server, before + 1);
    conn
}

fn status(url: &str, words: &str) -> String {
    Process::run(url, &format!("status {words}")).exits(0, "")
}

#[test]
fn waiting_finds_the_contended_among_thousands_with_no_scan() {
    // The grace makes the leases ordinary, so that they pipeline.
    let server = Server::builder().config("dlock.failover-grace-ms 900000").start();
    server.conn().pipeline((0..2_000).map(|key| format!("DLOCK.ACQUIRE k{key} ann 600000")));
    let _first = queue(&server, "k999", "bob");
    let waited = || {
        let info = server.conn().call("DLOCK.INFO k999");
        info.field("waiters").items()[0].field("waited_ms").int()
    };
    wait_until("a lead that outlasts the questions", || waited() > 1_000);
    let _later = [queue(&server, "k1", "cy"), queue(&server, "k999", "dee\x1b")];

    let table = status(&server.url(), "--waiting");
    let found: Vec<_> = rows(&table).iter().map(|row| row[..4].join(" ")).collect();
    let expected = [
        "k999 holds exclusive ann",
        "k999 waits exclusive bob",
        r"k999 waits exclusive dee\u{1b}",
        "k1 holds exclusive ann",
        "k1 waits exclusive cy",
    ];
    assert_eq!(found, expected);
    let client = server.conn().call(&format!("CLIENT LIST ID {}", rows(&table)[1][7])).text();
    assert!(client.contains("cmd=dlock.acquire"), "{client}");
    let locks = parse(&status(&server.url(), "--waiting --json k[0-8]*"));
    assert_eq!(
        [&locks[0]["key"], &locks[0]["grace"], &locks[1]],
        [&json!("k1"), &Value::Null, &Value::Null]
    );
    assert_eq!(status(&url(server.port(), "/1"), "--waiting --json"), "[]\n");
    assert_eq!(calls(&server, "scan"), 0);
}

#[test]
fn a_lock_does_not_rank_as_older_for_being_read_later() {
    let server = Server::builder().config("dlock.failover-grace-ms 900000").start();
    let mut conn = server.conn();
    let mut contend = |name: &str, locks: usize| {
        conn.pipeline((0..locks).flat_map(|it| {
            ["ann 600000", "bob 600000 QUEUE 600000 news"]
                .map(|rest| format!("DLOCK.ACQUIRE {name}:{it} {rest}"))
        }));
    };
    // Keys are read in the order of their names.
    contend("early", 100);
    wait_until("a small lead", || count(&server, "longest_wait_ms") > 50);
    contend("late", 1_000);
    for view in ["--oldest", "--waiting"] {
        let table = status(&server.url(), view);
        let first = &rows(&table)[..10];
        assert!(first.iter().all(|row| row[0].starts_with("early:")), "{view}: {first:?}");
    }
}

#[test]
fn a_grace_and_its_waiters_are_shown() {
    let server = Server::builder().config("dlock.restart-grace-ms 600000").start();
    let (url, notice) = (server.url(), "is in a restart grace, and grants nothing for another 9m");
    assert!(status(&url, "").contains(notice));
    let _waiter = queue(&server, KEY, "ann");
    assert_eq!(rows(&status(&url, ""))[0], [KEY, "free", "-", "-", "-", "-", "-", "1"]);
    let table = status(&url, "--waiting");
    assert!(table.contains(notice) && rows(&table)[0][3] == "ann", "{table}");

    let locks = parse(&Process::run(&url, "status --json").exits(0, notice));
    let fields: Vec<_> = locks[0].as_object().unwrap().keys().collect();
    let expected =
        ["db", "holder_count", "holders", "key", "mode", "server", "waiter_count", "waiters"];
    assert_eq!(fields, expected);
    assert_eq!(parse(&status(&url, "--waiting --json"))[0]["grace"]["cause"], "restart");
    server.conn().call("DLOCK.GRACE END").int();
    assert!(!status(&url, "").contains("grace"));
}

#[test]
fn a_minimum_hold_is_told_from_a_holder() {
    let server = Server::start();
    script(&server.url(), "--min-hold 10m", "true").exits(0, "");
    let _waiter = queue(&server, KEY, "ann");
    assert_eq!(rows(&status(&server.url(), "--waiting"))[0][1], "min-hold");
}

#[test]
fn only_waiting_needs_more_rights() {
    let server = Server::builder().config("user auditor on >pw %R~* +scan +dlock.info").start();
    occupy(&server);
    let _waiter = queue(&server, KEY, "ann");
    let url = server.url().replace("//", "//auditor:pw@");
    let mut plain = Process::run(&url, "status");
    assert_eq!(rows(&plain.exits(0, ""))[0][7], "1");
    assert_eq!(plain.read("err"), "");
    Process::run(&url, "status --waiting").exits(69, "NOPERM");
    server.conn().ok("ACL SETUSER auditor -scan +dlock.contended");
    assert_eq!(rows(&status(&url, "--waiting")).len(), 2);
}
