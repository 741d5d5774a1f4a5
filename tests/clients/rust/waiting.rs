//! Waiting: time limits, and servers that fail meanwhile.

use crate::clients::support::*;
use dlock_client::ErrorKind;
use dlock_harness::{Proxy, Server, wait_until};
use std::time::Duration;

/// Long enough for a test to break something during it.
const WAIT: Duration = Duration::from_secs(4);

fn occupied() -> Server {
    let server = Server::start();
    occupy(&server);
    server
}

#[test]
fn a_cap_that_is_shorter_than_the_wait_counts_from_the_grant() {
    let server = occupied();
    let waiter = enqueue(&server, lock_on(&server).max_hold(LEASE));
    let waited = || info(&server).field("waiters").items()[0].field("waited_ms").int() as u128;
    wait_until("the wait to outlast the cap", || waited() > LEASE.as_millis());
    vacate(&server);
    let guard = waiter.join().unwrap().unwrap();
    let granted = holder(&server, "ttl_ms").int() as u128;
    assert!(guard.time_left().unwrap().as_millis() < granted);
}

#[test]
fn a_waiter_notices_a_frozen_server_and_leaves_nothing() {
    let server = occupied();
    // A connection that must first log in cannot even leave an ABANDON for the server to find.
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
    await_poll(&server);
    proxy.mute();
    vacate(&server);
    fails(waiter.join().unwrap(), ErrorKind::Unavailable, "did not answer");
    wait_until("the undo", || is_free(&server));
    assert!(count(&server, "releases") >= 2);
}

#[test]
fn a_demoted_server_ends_a_wait_with_its_reason() {
    let (server, primary) = (occupied(), Server::start());
    let waiter = enqueue_for(&server, lock_at(&url(server.port(), "?timeout=2s")), WAIT);
    server.conn().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    fails(waiter.join().unwrap(), ErrorKind::Unavailable, "READONLY");
}

#[test]
fn the_command_names_a_grace() {
    let server = Server::builder().config("dlock.restart-grace-ms 600000").start();
    Process::run(&server.url(), "run --no-wait job -- true").exits(1, "GRACE");
    Process::run(&server.url(), "run --wait 100ms job -- true").exits(1, "GRACE");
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
