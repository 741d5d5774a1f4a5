//! `AUTORENEW` when a Redis command takes its lock away.

use crate::support::{Checks, start, start_for_bulk};
use dlock_harness::{Conn, wait_until};

/// Too long for a renewal to come and find the lock gone.
const TERMS: &str = "600000 MAXHOLD 900000 AUTORENEW";

#[test]
fn a_flush_gives_back_the_memory_of_the_watchdog() {
    const LOCKS: i64 = 20_000;
    let used = |conn: &mut Conn| conn.info_int("memory", "used_memory");
    for flush in ["FLUSHALL SYNC", "FLUSHALL ASYNC"] {
        let (_server, mut conn) = start_for_bulk();
        let before = used(&mut conn);
        conn.pipeline((0..LOCKS).map(|n| format!("DLOCK.ACQUIRE k{n} a {TERMS}")));
        let taken = used(&mut conn) - before;
        conn.ok(flush);
        wait_until("the memory", || used(&mut conn) - before < taken / 10);
        assert_eq!(conn.stat("autorenewed_holds"), 0);
    }
}

#[test]
fn a_deleted_lock_loses_its_watches_however_many_holders_it_had() {
    for readers in [1, 10_000] {
        let (_server, mut conn) = start_for_bulk();
        conn.token(&format!("DLOCK.ACQUIRE other a {TERMS}"));
        conn.pipeline((0..readers).map(|n| format!("DLOCK.ACQUIRE k {n} {TERMS} SHARED")));
        assert_eq!(conn.stat("autorenewed_holds"), readers + 1);
        conn.expect("DEL k => 1");
        wait_until("the watches to go", || conn.stat("autorenewed_holds") == 1);
    }
}

#[test]
fn autorenew_stops_when_a_lock_changes_its_database_until_it_is_asked_for_again() {
    for command in [&["MOVE forgotten 1", "MOVE resumed 1"][..], &["SWAPDB 0 1"]] {
        let (_server, mut conn) = start();
        let [forgotten, resumed] = ["forgotten", "resumed"]
            .map(|key| format!("DLOCK.ACQUIRE {key} a 1500 MAXHOLD 600000 AUTORENEW"));
        let resume = ["SELECT 1", "DLOCK.RENEW resumed a 1500 AUTORENEW"];
        conn.multi(&[&[forgotten.as_str(), &resumed], command, &resume].concat());
        conn.wait_until_gone("forgotten");
        wait_until("a renewal", || conn.holds("resumed")[0].held_ms > 2_000);
        assert_eq!(conn.stat("autorenewed_holds"), 1);
    }
}
