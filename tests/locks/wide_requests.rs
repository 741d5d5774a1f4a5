//! A request for many keys takes no more of what all clients share than any other.

use crate::support::{Checks, counted_keys, start, start_for_bulk};
use dlock_harness::{Reply, Server, wait_until};

#[test]
fn the_watchdog_writes_under_a_megabyte_a_second_for_a_wide_request() {
    for owner in ["a".to_owned(), "a".repeat(1_024)] {
        let server = Server::builder().config("appendonly yes\nappendfsync no").start();
        let (mut conn, keys) = (server.conn(), counted_keys(1_000));
        conn.token(&format!("DLOCK.MACQUIRE {keys} {owner} 100 MAXHOLD 600000 AUTORENEW"));
        let mut written = || conn.info_int("persistence", "aof_current_size");
        let grant = written();
        wait_until("two rounds of renewals", || written() > 3 * grant);

        // By the server's clock. The grant is left out, since its client sent as much.
        let replies = conn.multi(&["INFO persistence", "DLOCK.INFO k0"]);
        let info = replies[0].text();
        let size = info.lines().find_map(|line| line.strip_prefix("aof_current_size:")).unwrap();
        let bytes = size.parse::<i64>().unwrap() - grant;
        let ms = replies[1].field("holders").items()[0].field("held_ms").int();
        assert!(bytes < 1_000 * ms, "{bytes} bytes in {ms} ms");
    }
}

#[test]
fn wide_releases_do_not_push_out_the_receipts_of_others() {
    let (_server, mut conn) = start_for_bulk();
    let token = conn.token("DLOCK.ACQUIRE mine a 600000");
    let release = format!("DLOCK.RELEASE mine a TOKEN {token} DEPTH 0 => 0");
    conn.expect(&release);
    // More keys than there are receipts.
    let keys = counted_keys(1_000);
    for _ in 0..70 {
        let token = conn.token(&format!("DLOCK.MACQUIRE {keys} b 600000"));
        conn.expect(&format!("DLOCK.MRELEASE {keys} b TOKEN {token} DEPTH 0"));
    }
    conn.expect(&release);
}

#[test]
fn a_resent_release_of_keys_that_were_partly_held_gets_the_same_reply() {
    let (_server, mut conn) = start();
    let keys = counted_keys(20);
    let token = conn.token(&format!("DLOCK.MACQUIRE {keys} a 600000"));
    conn.expect("DEL k0 k7 k8 k19 => 4");
    let release = format!("DLOCK.MRELEASE {keys} a TOKEN {token} DEPTH 0");
    let reply = |key| if [0, 7, 8, 19].contains(&key) { Reply::Null } else { Reply::Int(0) };
    for _ in 0..2 {
        assert_eq!(conn.call(&release).items(), Vec::from_iter((0..20).map(reply)));
    }
}

#[test]
fn a_hold_on_many_keys_is_one_incident() {
    let (_server, mut conn) = start();
    let keys = counted_keys(1_000);
    conn.expect("CONFIG SET dlock.log-max-len 100\nDLOCK.ACQUIRE mine a 1");
    conn.wait_until_gone("mine");
    conn.token(&format!("DLOCK.MACQUIRE {keys} expired 1"));
    wait_until("the leases to end", || conn.stat("expiries") == 1_001);
    conn.token(&format!("DLOCK.MACQUIRE {keys} deleted 600000"));
    conn.expect(&format!("DEL {} => 1000", keys.split_once(' ').unwrap().1));
    wait_until("the overrides", || conn.stat("overrides") == 1_000);

    let log = conn.call("DLOCK.LOG GET -1");
    let owners: Vec<_> = log.items().iter().map(|it| it.field("owner").text()).collect();
    assert_eq!(owners, ["deleted", "expired", "a"]);
    for incident in &log.items()[..2] {
        let detail = incident.field("detail").text();
        assert!(detail.ends_with(", on this key and 999 more"), "{detail}");
    }
}
