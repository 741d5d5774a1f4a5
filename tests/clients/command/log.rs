//! `dlock log`.

use crate::clients::support::*;
use dlock_harness::{Cluster, Server, wait_until};

fn let_expire(server: &Server, key: &str, owner: &str) {
    let length = || server.conn().call("DLOCK.LOG LEN").int();
    let before = length();
    server.conn().call(&format!("DLOCK.ACQUIRE {key} {owner} 5")).int();
    wait_until("the expiry", || length() > before);
}

fn log(url: &str, words: &str) -> Vec<String> {
    let table = Process::run(url, &format!("log {words}")).exits(0, "");
    rows(&table).iter().map(|row| row[1..4].join(" ")).collect()
}

#[test]
fn incidents_come_newest_first_and_can_be_picked() {
    let server = Server::start();
    let url = server.url();
    assert_eq!(Process::run(&url, "log --json").exits(0, ""), "[]\n");
    let_expire(&server, "a\x1b[2J", "ann\x07");
    occupy(&server);
    break_lock(&server);
    let all = ["overridden job rival", r"expired a\u{1b}[2J ann\u{7}"];
    assert_eq!(log(&url, ""), all);
    assert_eq!(log(&url, "-n 1"), all[..1]);
    assert_eq!(log(&url, "j*"), all[..1]);
    assert_eq!(log(&url, "--kind deadlock --kind expired --count 1"), all[1..]);
    assert!(log(&format!("{url}/1"), "").is_empty());
    let incidents = parse(&Process::run(&url, "log --json").exits(0, ""));
    assert_eq!(incidents[1]["key"], "a\x1b[2J");
    assert_eq!(incidents[1]["server"], format!("127.0.0.1:{}", server.port()));
}

#[test]
fn a_grace_is_listed_for_every_pattern() {
    let server = Server::builder().config("dlock.restart-grace-ms 600000").start();
    server.conn().call("DLOCK.GRACE END").int();
    assert_eq!(log(&url(server.port(), "/1"), "j*")[0], "grace - -");
}

#[test]
fn the_shards_logs_are_merged_by_time() {
    let cluster = Cluster::start(Server::builder(), 3, false);
    for key in ["a", "b", "c", "a"] {
        let_expire(&cluster.nodes[cluster.owner_of(cluster.slot_of(key))], key, "ann");
    }
    let expected = ["a", "c", "b", "a"].map(|key| format!("expired {key} ann"));
    assert_eq!(log(&cluster.nodes[0].url(), ""), expected);
}

#[test]
fn a_key_that_the_log_has_cut_is_found() {
    let server = Server::start();
    let (url, start) = (server.url(), "k".repeat(128));
    let_expire(&server, &start, "whole");
    let_expire(&server, &format!("{start}:job"), "cut");
    let_expire(&server, &format!("x{}", start.repeat(100)), &"o".repeat(1_000));
    let owners = |pattern: String| -> Vec<_> {
        let incidents = parse(&Process::run(&url, &format!("log --json {pattern}")).exits(0, ""));
        incidents.as_array().unwrap().iter().map(|incident| incident["owner"].clone()).collect()
    };
    assert_eq!(owners(start.clone()), ["whole"]);
    assert_eq!(owners(format!("{start}*")), ["cut", "whole"]);
    for end in [":job", ":j*", ":job*", r"\:jo?", "[[:punct:]][]j][!x]b"] {
        assert_eq!(owners(format!("{start}{end}")), ["cut"], "{end}");
    }
    assert_eq!(owners(format!("[jk]?{}:job", &start[2..])), ["cut"]);
    assert_eq!(owners("k*:job".into()), ["cut"]);
    for other in [format!("{start}:jobs"), format!("{start}:jobs*"), format!("j{start}job")] {
        assert_eq!(owners(other.clone()), [""; 0], "{other}");
    }

    let table = Process::run(&url, "log x*").exits(0, "");
    let cut = |letter: &str| format!("{0}...{0}", letter.repeat(10));
    assert!(table.contains(&cut("k")) && table.contains(&cut("o")), "{table}");
    assert!(table.contains("(12673 more bytes)") && table.contains("(872 more bytes)"), "{table}");
}
