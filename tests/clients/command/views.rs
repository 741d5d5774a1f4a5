//! `dlock status` and `dlock watch`.

use crate::clients::support::*;
use dlock_harness::{Server, wait_until};
use serde_json::{Value, json};
use std::fs::File;

const CONTROLS: &str = "a\x1b[2J\t\n\x7f\u{9b}\u{202e}é\\";
const ESCAPED: &str = r"a\u{1b}[2J\t\n\u{7f}\u{9b}\u{202e}é\\";

fn take(server: &Server, key: &[u8], owner: &[u8]) -> i64 {
    server.conn().call_args(&[b"DLOCK.ACQUIRE", key, owner, b"600000", b"SHARED"]).int()
}

fn status(server: &Server, words: &str) -> String {
    Process::run(&server.url(), &format!("status {words}")).exits(0, "")
}

fn watching(server: &Server, words: &str) -> Process {
    let watch = Process::run(&server.url(), &format!("watch {words}"));
    watch.await_text("err", "watching");
    watch
}

#[test]
fn status_lists_holders_and_waiters() {
    let server = Server::start();
    assert_eq!(status(&server, "").lines().count(), 1);
    assert_eq!(status(&server, "--json"), "[]\n");
    let token = take(&server, b"job", b"ann");
    take(&server, b"job", b"bob");
    take(&server, b"other", b"cy");
    server.conn().ok("SET jam text");
    let mut waiter = server.conn();
    waiter.send("DLOCK.ACQUIRE job dee 1000 WAIT 600000");
    await_waiters(&server, 1);

    let table = status(&server, "j*");
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 3, "{table}");
    assert_eq!(rows[0], ["KEY", "MODE", "OWNER", "TOKEN", "DEPTH", "HELD", "LEFT", "WAITERS"]);
    let ann = rows.iter().find(|row| row[2] == "ann").unwrap();
    assert_eq!(ann[..5], ["job", "shared", "ann", &token.to_string(), "1"]);
    assert!((ann[6].starts_with("9m") || ann[6] == "10m") && ann[7] == "1", "{table}");

    let locks = parse(&status(&server, "--json"));
    assert_eq!(
        [&locks[0]["key"], &locks[1]["key"], &locks[2]],
        [&json!("job"), &json!("other"), &Value::Null]
    );
    assert_eq!(locks[0]["holder_count"], 2);
    assert!(locks[0]["holders"].as_array().unwrap().iter().any(|holder| holder["token"] == token));
    assert_eq!(locks[0]["waiters"][0]["owner"], "dee");
    assert_eq!(locks[0]["server"], format!("127.0.0.1:{}", server.port()));
}

#[test]
fn status_scans_to_the_end() {
    // The grace makes these leases ordinary, so that they pipeline.
    let server = Server::builder().config("dlock.failover-grace-ms 900000").start();
    server.conn().pipeline((0..2_500).map(|key| format!("DLOCK.ACQUIRE {key} ann 600000")));
    assert_eq!(status(&server, "").lines().count(), 2_501);
}

#[test]
fn long_names_are_cut_in_tables_and_whole_in_json() {
    let server = Server::start();
    // Both cuts would fall inside a character.
    let long = |name: &str| format!("{name}{}end", "€".repeat(300));
    let cut = |name: &str| format!("{name}{}...{}end", "€".repeat(25), "€".repeat(12));
    let (key, longest_whole) = (long("key") + &"x".repeat(60_000), "w".repeat(120));
    take(&server, key.as_bytes(), long("ann").as_bytes());
    take(&server, longest_whole.as_bytes(), b"cy");
    let mut waiter = server.conn();
    waiter.send(&format!("DLOCK.ACQUIRE {key} {} 1000 WAIT 600000", long("bob")));
    wait_until("the waiter", || count(&server, "waiters") == 1);

    let columns = |words, owner: usize| -> Vec<_> {
        let table = status(&server, words);
        assert!(table.len() < 2_000, "{} bytes", table.len());
        rows(&table).iter().map(|row| [&row[0], &row[owner]].map(|it| it.to_string())).collect()
    };
    let cut_key = format!("key{}...{}", "€".repeat(25), "x".repeat(37));
    assert_eq!(columns("", 2), [[cut_key.clone(), cut("ann")], [longest_whole, "cy".into()]]);
    assert_eq!(columns("--waiting", 3), ["ann", "bob"].map(|it| [cut_key.clone(), cut(it)]));
    let locks = parse(&status(&server, "--json"));
    assert_eq!([&locks[0]["key"], &locks[0]["holders"][0]["owner"]], [&key, &long("ann")]);
}

#[test]
fn keys_and_owners_are_inert_in_text_and_exact_in_json() {
    let server = Server::start();
    let (text, lines) = (watching(&server, ""), watching(&server, "--json"));
    take(&server, CONTROLS.as_bytes(), b"\xff\x1b");
    take(&server, b"\xff\x00", CONTROLS.as_bytes());

    let table = status(&server, "");
    assert_eq!(table.matches(ESCAPED).count(), 2, "{table}");
    assert!(table.contains(r"\xff\u{1b}") && table.contains(r"\xff\0"), "{table}");
    assert!(text.await_text("out", "\\xff\\0\n").contains(ESCAPED));

    let locks = parse(&status(&server, "--json"));
    assert_eq!(locks[0]["key"], CONTROLS);
    assert_eq!(locks[0]["holders"][0]["owner"], json!({ "hex": "ff1b" }));
    assert_eq!(locks[1]["key"], json!({ "hex": "ff00" }));
    let events: Vec<_> = lines.await_text("out", "ff00").lines().map(parse).collect();
    assert_eq!([&events[0]["event"], &events[0]["key"]], ["acquired", CONTROLS]);

    let mut busy = dlock(&server.url(), "run --no-wait");
    Process::start(busy.args([CONTROLS, "--", "true"])).exits(1, ESCAPED);
}

#[test]
fn watch_prints_matching_events_in_order_and_reconnects() {
    let mut server = Server::builder().config("notify-keyspace-events KA").start();
    let watch = watching(&server, "j*");
    take(&server, b"other", b"ann");
    server.conn().ok("SET jam text");
    occupy(&server);
    vacate(&server);
    watch.await_text("out", "free");

    server.restart();
    watch.await_text("err", "events may be missed");
    wait_until("a new subscription", || watch.read("err").matches("watching").count() == 2);
    server.conn().call("DLOCK.ACQUIRE job ann 1").int();
    wait_until("the expiry", || watch.read("out").matches("free").count() == 2);
    let output = watch.read("out");
    let events: Vec<Vec<_>> =
        output.lines().map(|line| line.split_whitespace().skip(1).collect()).collect();
    let expected = ["acquired", "released", "free", "acquired", "expired", "free"];
    assert_eq!(events, expected.map(|event| [event, KEY]));
}

#[test]
fn watch_stays_subscribed_through_silence() {
    let server = Server::start();
    let watch = Process::run(&url(server.port(), "?timeout=2s"), "watch");
    watch.await_text("err", "watching");
    server.conn().ok("CONFIG RESETSTAT");
    wait_until("a ping", || server.conn().info("commandstats", "cmdstat_ping").is_some());
    occupy(&server);
    watch.await_text("out", "acquired");
    assert!(!watch.read("err").contains("missed"));
}

#[test]
fn watch_says_when_notifications_are_off() {
    let server = Server::builder().config("notify-keyspace-events Ex").start();
    Process::run(&server.url(), "watch").exits(69, "add Kd to its notify-keyspace-events");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let server = Server::start();
    let (_, writer) = std::io::pipe().unwrap();
    let closed = dlock(&server.url(), "status").stdout(writer).output().unwrap();
    assert_eq!((closed.status.code(), closed.stderr.len()), (Some(0), 0));
    let disk = File::options().write(true).open("/dev/full").unwrap();
    let full = dlock(&server.url(), "status").stdout(disk).output().unwrap();
    assert_eq!(full.status.code(), Some(74));
}
