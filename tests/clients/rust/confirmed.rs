//! Confirmed holds, and a server that puts a client off with `NOREPLICAS` or `GRACE`.

use crate::clients::support::*;
use dlock_client::{Client, ErrorKind, Quorum};
use dlock_harness::{Proxy, Server, wait_until};
use std::thread;
use std::time::Duration;

const CONFIRMED: &str = "dlock.confirm-replicas 1\ndlock.failover-grace-ms 600000";

fn pair() -> (Server, Server) {
    let primary = Server::builder().config(CONFIRMED).start();
    let replica = replica_of(&primary);
    (primary, replica)
}

fn replica_of(primary: &Server) -> Server {
    let replica = Server::builder().config(CONFIRMED).start_replica_of(primary.port());
    wait_until("a confirmation", || {
        primary.conn().call("DLOCK.ACQUIRE ready o 1 IDEMPOTENT").code() != Some("NOREPLICAS")
    });
    replica
}

fn errors(server: &Server, code: &str) -> u32 {
    let stats = server.conn().info("errorstats", &format!("errorstat_{code}"));
    stats.map_or(0, |stats| stats.trim_start_matches("count=").parse().unwrap())
}

#[track_caller]
fn await_errors(server: &Server, code: &str, more: u32) {
    let before = errors(server, code);
    wait_until(code, || errors(server, code) >= before + more);
}

#[test]
fn too_few_replicas_fail_a_try_and_are_waited_out() {
    let primary = Server::builder().config(CONFIRMED).start();
    let url = url(primary.port(), "?timeout=1s");
    let lock = lock_at(&url);
    fails(lock.try_acquire(), ErrorKind::Unavailable, "NOREPLICAS");
    fails(lock.acquire_within(Duration::from_millis(50)), ErrorKind::Unavailable, "NOREPLICAS");
    Process::run(&url, "run --no-wait job -- true").exits(69, "NOREPLICAS");

    let waiter = thread::spawn(move || lock.acquire());
    // More than fit in the URL's timeout.
    await_errors(&primary, "NOREPLICAS", 25);
    let _replica = replica_of(&primary);
    waiter.join().unwrap().unwrap().release().unwrap();
}

#[test]
fn a_wait_over_several_servers_outlasts_too_few_replicas() {
    let servers = [Server::start(), Server::builder().config(CONFIRMED).start()];
    let lock = Client::quorum(servers.iter().map(Server::url), Quorum::All).unwrap().lock(KEY);
    fails(lock.try_acquire(), ErrorKind::Unavailable, "NOREPLICAS");
    let waiter = thread::spawn(move || lock.acquire());
    await_errors(&servers[1], "NOREPLICAS", 6);
    servers[1].conn().ok("CONFIG SET dlock.confirm-replicas 0");
    waiter.join().unwrap().unwrap().release().unwrap();
}

#[test]
fn a_try_names_the_replicas_when_they_are_silent() {
    let (primary, replica) = pair();
    replica.freeze();
    fails(lock_on(&primary).try_acquire(), ErrorKind::Unavailable, "NOREPLICAS");
    wait_until("the last grant to be undone", || is_free(&primary));
}

#[test]
fn a_waiter_asks_again_after_a_grant_that_was_not_confirmed() {
    let (primary, replica) = pair();
    occupy(&primary);
    let waiter = enqueue(&primary, lock_on(&primary));
    primary.conn().ok("CONFIG SET dlock.confirm-timeout-ms 100");
    replica.freeze();
    let expiries = count(&primary, "expiries");
    vacate(&primary);
    wait_until("two grants to be taken back", || count(&primary, "expiries") >= expiries + 2);
    assert!(!waiter.is_finished());
    replica.thaw();
    let guard = waiter.join().unwrap().unwrap();
    assert_eq!(holder(&replica, "owner"), guard.owner());
}

#[test]
fn a_holder_relies_only_on_the_time_last_confirmed() {
    let (primary, replica) = pair();
    primary.conn().ok("CONFIG SET dlock.confirm-timeout-ms 300");
    let guard = lock_on(&primary).lease(LEASE * 2).acquire().unwrap();
    replica.freeze();
    is_lost(&guard, ErrorKind::Unconfirmed, "NOREPLICAS");
}

/// Puts a primary in a failover grace, with its holds and its replica.
fn start_grace(primary: &Server) {
    let nobody = Proxy::to(primary.port());
    nobody.cut();
    primary.conn().ok(&format!("REPLICAOF 127.0.0.1 {}", nobody.port()));
    primary.conn().ok("REPLICAOF NO ONE");
}

#[test]
fn a_holder_renews_through_a_grace() {
    let (primary, _replica) = pair();
    let guard = lock_at(&url(primary.port(), "?timeout=60s")).lease(LEASE * 8).acquire().unwrap();
    start_grace(&primary);
    await_renewal(&primary);
    assert!(primary.conn().info_int("dlock", "dlock_grace_left_ms") > 0);
    guard.release().unwrap();
}

/// A waiter never hears of its grant, and asks again in a grace, after `meanwhile`.
fn lose_a_grant_in_a_failover<T>(meanwhile: impl FnOnce(&Server) -> T) {
    let (primary, _replica) = pair();
    let proxy = Proxy::to(primary.port());
    occupy(&primary);
    let lock = lock_at(&url(proxy.port(), "?timeout=1h")).lease(Duration::from_secs(600));
    let waiter = enqueue(&primary, lock);
    await_poll(&primary);
    proxy.mute();
    vacate(&primary);
    // Confirmations come in order, so the grant has had its own after this one.
    primary.conn().call("DLOCK.ACQUIRE later o 1000").int();
    let token = holder(&primary, "token");
    start_grace(&primary);
    wait_until("the replica to be back", || count(&primary, "confirmers") == 1);
    let _rival = meanwhile(&primary);
    let asked = calls(&primary, "dlock.acquire");
    proxy.heal();
    wait_until("the waiter to ask again", || calls(&primary, "dlock.acquire") > asked);
    assert_eq!(holder(&primary, "token"), token);
    primary.conn().call("DLOCK.GRACE END").int();
    wait_until("the grant", || waiter.is_finished());
    let guard = waiter.join().unwrap().unwrap();
    assert_eq!(holder(&primary, "token"), guard.token().unwrap() as i64);
}

#[test]
fn a_waiter_whose_grant_was_lost_in_a_failover_waits_out_the_grace() {
    lose_a_grant_in_a_failover(|_| {});
}

#[test]
fn a_waiter_whose_grant_was_lost_in_a_failover_is_not_stuck_behind_a_rival() {
    lose_a_grant_in_a_failover(|primary| {
        let mut rival = primary.conn();
        rival.send(&format!("DLOCK.ACQUIRE {KEY} rival 30000 WAIT 600000"));
        await_waiters(primary, 1);
        rival
    });
}

#[test]
fn a_connection_that_gets_readonly_is_not_used_again() {
    let (server, primary) = (Server::start(), Server::start());
    let lock = lock_at(&url(server.port(), "?timeout=2s"));
    lock.acquire().unwrap().release().unwrap();
    let mut conn = server.conn();
    conn.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    conn.ok("CONFIG RESETSTAT");
    fails(lock.try_acquire(), ErrorKind::Unavailable, "READONLY");
    assert!(conn.info_int("stats", "total_connections_received") > 2);
}
