//! Waiting: order, time limits, and servers that fail meanwhile.

use crate::clients::support::*;
use dlock_client::ErrorKind;
use dlock_harness::{Proxy, Server, wait_until};
use std::time::{Duration, Instant};

/// Long enough for a test to break something during it.
const WAIT: Duration = Duration::from_secs(4);

fn occupied() -> Server {
    let server = Server::start();
    occupy(&server);
    server
}

#[test]
fn a_waiter_keeps_its_place_while_it_checks_on_the_server() {
    let server = occupied();
    let first = enqueue(&server, lock_at(&url(server.port(), "?timeout=2s")));
    let second = enqueue(&server, lock_at(&url(server.port(), "?timeout=1h")));
    let before = calls(&server, "dlock.acquire");
    wait_until("two checks", || calls(&server, "dlock.acquire") >= before + 2);
    assert_eq!(count(&server, "waiters"), 2);
    let next = info(&server).field("waiters").items()[0].field("owner").text();
    vacate(&server);
    wait_until("a grant", || first.is_finished() || second.is_finished());
    assert!(!second.is_finished());
    assert_eq!(first.join().unwrap().unwrap().owner(), next);
    second.join().unwrap().unwrap().release().unwrap();
    assert!(is_free(&server));
}

#[test]
fn a_grant_after_a_short_wait_needs_no_other_command() {
    let server = occupied();
    let waiter = enqueue(&server, lock_on(&server).lease(Duration::from_secs(600)));
    vacate(&server);
    let _guard = waiter.join().unwrap().unwrap();
    assert_eq!(calls(&server, "dlock.renew"), 0);
}

#[test]
fn a_cap_that_is_shorter_than_the_wait_counts_from_the_grant() {
    let server = occupied();
    let waiter = enqueue(&server, lock_on(&server).max_hold(LEASE));
    let waited = || info(&server).field("waiters").items()[0].field("waited_ms").int() as u128;
    wait_until("the wait to outlast the cap", || waited() > LEASE.as_millis());
    vacate(&server);
    let guard = waiter.join().unwrap().unwrap();
    assert!(calls(&server, "dlock.renew") >= 1);
    let granted = holder(&server, "ttl_ms").int() as u128;
    assert!(guard.time_left().unwrap().as_millis() < granted);
}

#[test]
fn a_subscription_that_has_gone_silent_is_replaced() {
    let server = occupied();
    let proxy = Proxy::to(server.port());
    let lock = lock_at(&url(proxy.port(), "?timeout=1s"));
    let first = enqueue(&server, lock.clone());
    proxy.stall();
    let asked = calls(&server, "dlock.acquire");
    wait_until("resends on a new connection", || calls(&server, "dlock.acquire") > asked + 1);
    vacate(&server);
    let guard = first.join().unwrap().unwrap();
    let second = enqueue(&server, lock);
    wait_until("a new subscription", || calls(&server, "subscribe") > 1);
    guard.release().unwrap();
    second.join().unwrap().unwrap().release().unwrap();
}

#[test]
fn a_wait_that_runs_out_leaves_nothing() {
    let server = occupied();
    let (start, wait) = (Instant::now(), Duration::from_millis(200));
    assert!(lock_on(&server).acquire_within(wait).unwrap().is_none());
    assert!(start.elapsed() >= wait);
    vacate(&server);
    assert!(is_free(&server));
}

#[test]
fn a_waiter_notices_a_frozen_server_and_leaves_nothing() {
    let server = occupied();
    // A connection that must first log in cannot even leave a CANCEL for the server to find.
    server.conn().ok("ACL SETUSER worker on >secret ~* +@all");
    let url = format!("redis://worker:secret@127.0.0.1:{}?timeout=2s", server.port());
    let waiter = enqueue_for(&server, lock_at(&url).lease(Duration::from_secs(600)), WAIT);
    server.freeze();
    fails(waiter.join().unwrap(), ErrorKind::Unavailable, "did not answer");
    server.thaw();
    vacate(&server);
    wait_until("the undo", || is_free(&server));
}

#[test]
fn a_grant_that_never_arrives_is_undone() {
    let server = occupied();
    let proxy = Proxy::to(server.port());
    let lock = lock_at(&url(proxy.port(), "?timeout=2s")).lease(Duration::from_secs(600));
    let waiter = enqueue_for(&server, lock, WAIT);
    proxy.mute();
    vacate(&server);
    fails(waiter.join().unwrap(), ErrorKind::Unavailable, "did not answer");
    wait_until("the undo", || is_free(&server));
    assert!(count(&server, "releases") >= 2);
}

#[test]
fn a_waiter_rides_out_a_restart() {
    let mut server = occupied();
    let waiter = enqueue(&server, lock_at(&url(server.port(), "?timeout=60s")));
    server.restart();
    await_waiters(&server, 1);
    vacate(&server);
    let guard = waiter.join().unwrap().unwrap();
    assert_eq!(holder(&server, "owner"), guard.owner());
}

#[test]
fn a_demoted_server_ends_a_wait_with_its_reason() {
    let (server, primary) = (occupied(), Server::start());
    let waiter = enqueue_for(&server, lock_at(&url(server.port(), "?timeout=2s")), WAIT);
    server.conn().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    fails(waiter.join().unwrap(), ErrorKind::Unavailable, "READONLY");
}

#[test]
fn a_grace_fails_a_try_and_is_waited_out() {
    let server = Server::builder().config("dlock.restart-grace-ms 600000").start();
    fails(lock_on(&server).try_acquire(), ErrorKind::Grace, "GRACE");
    Process::run(&server.url(), "run --no-wait job -- true").exits(1, "GRACE");
    fails(lock_on(&server).acquire_within(Duration::from_millis(100)), ErrorKind::Grace, "GRACE");
    Process::run(&server.url(), "run --wait 100ms job -- true").exits(1, "GRACE");
    let waiter = enqueue(&server, lock_on(&server));
    server.conn().ok("CONFIG SET dlock.restart-grace-ms 0");
    waiter.join().unwrap().unwrap().release().unwrap();
}

#[test]
fn a_full_queue_is_an_error() {
    let server = Server::builder().config("dlock.max-waiters 1").start();
    occupy(&server);
    let waiter = enqueue(&server, lock_on(&server));
    fails(lock_on(&server).acquire(), ErrorKind::Refused, "QUEUEFULL");
    vacate(&server);
    waiter.join().unwrap().unwrap().release().unwrap();
}
