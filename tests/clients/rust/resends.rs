//! Replies that get lost on the way.

use crate::clients::support::*;
use dlock_client::{ErrorKind, Lock};
use dlock_harness::{Proxy, Server, wait_until};

/// The lock has been used once, so the next reply is that of a lock command.
fn proxied() -> (Server, Proxy, Lock) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let lock = lock_at(&url(proxy.port(), ""));
    lock.acquire().unwrap().release().unwrap();
    (server, proxy, lock)
}

#[test]
fn every_step_takes_effect_once() {
    let (server, proxy, lock) = proxied();
    let connections = || server.conn().info_int("stats", "total_connections_received");
    let before = connections();
    proxy.drop_next_reply();
    let outer = lock.try_acquire().unwrap().unwrap();
    // Besides the one that counts them, the resend's.
    assert_eq!(connections(), before + 2);
    assert_eq!(holder(&server, "token"), outer.token().unwrap() as i64);
    assert_eq!(holder(&server, "depth"), 1);

    proxy.drop_next_reply();
    let inner = outer.reenter().unwrap();
    assert_eq!(holder(&server, "depth"), 2);

    proxy.drop_next_reply();
    inner.release().unwrap();
    assert_eq!(holder(&server, "depth"), 1);

    proxy.drop_next_reply();
    outer.release().unwrap();
    assert!(is_free(&server));
    assert_eq!(count(&server, "grants"), 2);
}

#[test]
fn a_waiter_recovers_a_grant_whose_reply_was_lost() {
    let (server, proxy, lock) = proxied();
    occupy(&server);
    let waiter = enqueue(&server, lock);
    proxy.drop_next_reply();
    vacate(&server);
    let guard = waiter.join().unwrap().unwrap();
    assert_eq!(holder(&server, "owner"), guard.owner());
    assert_eq!(count(&server, "grants"), 3);
}

#[test]
fn a_recovered_grant_has_only_what_is_left_of_its_cap() {
    let (server, proxy, _) = proxied();
    occupy(&server);
    let cap = LEASE * 15;
    let waiter = enqueue(&server, lock_at(&url(proxy.port(), "?timeout=1h")).max_hold(cap));
    proxy.mute();
    vacate(&server);
    wait_until("the hold to age", || holder(&server, "held_ms").int() > 600);
    proxy.heal();
    let guard = waiter.join().unwrap().unwrap();
    let granted = holder(&server, "ttl_ms").int() as u128;
    assert!(guard.time_left().unwrap().as_millis() < granted);
}

#[test]
fn renewals_survive_a_lost_reply() {
    let (_server, proxy, lock) = proxied();
    let guard = lock.lease(LEASE).acquire().unwrap();
    proxy.drop_next_reply();
    outlives_its_lease(&guard);
    guard.release().unwrap();
}

#[test]
fn a_release_that_cannot_get_through_is_not_a_loss() {
    let (server, proxy, _) = proxied();
    let guard = lock_at(&url(proxy.port(), "?timeout=2s")).acquire().unwrap();
    proxy.cut();
    fails(guard.release(), ErrorKind::Unavailable, "");
    assert!(!is_free(&server));
}
