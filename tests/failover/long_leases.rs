//! Leases that a grace does not cover: the limit, the counter and the warning.

use crate::failover::group::*;
use crate::support::{Checks, start};
use dlock_harness::{Server, wait_until};

fn warnings(server: &Server) -> usize {
    server.log().lines().filter(|line| line.contains("dlock.confirm-replicas")).count()
}

#[test]
fn a_lease_above_the_limit_is_refused_and_changes_nothing() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE old o 900000 => token\nCONFIG SET dlock.max-lease-ms 600000");
    conn.token("DLOCK.ACQUIRE k o 600000");
    for line in [
        "DLOCK.ACQUIRE new o 600001",
        "DLOCK.ACQUIRE k other 600001 WAIT 600000",
        "DLOCK.ACQUIRE k o 600001 IDEMPOTENT",
        "DLOCK.RENEW k o 600001",
        "DLOCK.REENTER k o LEASE 600001",
    ] {
        let refusal = conn.expect(&format!("{line} => -ERR"));
        assert!(refusal.error().contains("dlock.max-lease-ms"), "{refusal:?}");
    }
    conn.expect(
        "EXISTS new => 0
         DLOCK.RELEASE k o => 0
         DLOCK.CHECK old o => 800000..900000
         DLOCK.ACQUIRE capped o 1000 MAXHOLD 900000 => token",
    );
}

#[test]
fn an_unprotected_lease_is_counted_and_logged_once() {
    let group = Group::start(1, "dlock.failover-grace-ms 45000");
    let (mut conn, before) = (group.primary.conn(), warnings(&group.primary));
    conn.token("DLOCK.ACQUIRE covered o 45000");
    assert_eq!(conn.stat("unprotected_leases"), 0);
    conn.token("DLOCK.ACQUIRE k o 60000");
    assert_eq!(conn.stat("unprotected_leases"), 1);
    wait_until("the warning", || warnings(&group.primary) > before);

    conn.expect("DLOCK.RENEW covered o 60000\nDLOCK.ACQUIRE k other 60000 => null");
    assert_eq!(conn.stat("unprotected_leases"), 2);
    let_run(&group.primary, 250);
    assert_eq!(warnings(&group.primary), before + 1);
}

#[test]
fn a_long_lease_is_fine_with_no_replicas_or_with_confirmed_holds() {
    for (replicas, config) in [(0, ""), (1, CONFIRMED)] {
        let group = Group::start(replicas, config);
        let (mut conn, before) = (group.primary.conn(), warnings(&group.primary));
        conn.token("DLOCK.ACQUIRE k o 3600000");
        let_run(&group.primary, 250);
        assert_eq!((conn.stat("unprotected_leases"), warnings(&group.primary)), (0, before));
    }
}
