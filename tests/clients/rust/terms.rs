//! Several keys, weights, minimum holds, outer holds, hand-offs and other kinds of lock.

use crate::clients::support::*;
use dlock_client::{Client, ErrorKind, Quorum};
use dlock_harness::{Server, wait_until};
use std::time::Duration;

#[test]
fn terms_that_cannot_work_are_refused() {
    let servers = [Server::start(), Server::start()];
    let (client, lock) = (Client::open(&servers[0].url()).unwrap(), lock_on(&servers[0]));
    let quorum = Client::quorum(servers.iter().map(Server::url), Quorum::All).unwrap().lock(KEY);
    for (lock, words) in [
        (client.lock_all([""; 0]), "1,000 keys"),
        (client.lock_all(["k"; 1_001]), "1,000 keys"),
        (lock.clone().weight(2), "needs a limit"),
        (lock.clone().limit(2).weight(0), "at least 1"),
        (lock.clone().limit(2).weight(3), "never be granted"),
        (lock.clone().limit(0), "never be granted"),
        (lock.min_hold(Duration::MAX), "minimum hold"),
        (quorum.clone().min_hold(LEASE), "several servers"),
    ] {
        fails(lock.acquire(), ErrorKind::Invalid, words);
    }
    fails(quorum.resume("owner", 1), ErrorKind::Invalid, "several servers");
    assert_eq!(count(&servers[0], "grants"), 0);
}

#[test]
fn an_outer_hold_is_named_by_its_guard_or_its_token() {
    let server = Server::start();
    let outer = lock_on(&server).acquire().unwrap();
    fails(lock_on(&server).inside(&outer).acquire(), ErrorKind::Deadlock, "DEADLOCK");
    let by_token = lock_on(&server).inside(outer.token().unwrap());
    fails(by_token.acquire(), ErrorKind::Deadlock, "DEADLOCK");
    outer.release().unwrap();
    by_token.acquire().unwrap().release().unwrap();
}

#[test]
fn the_loss_of_one_key_loses_the_lock_and_its_release_frees_the_others() {
    let server = Server::start();
    let lock = Client::open(&server.url()).unwrap().lock_all([KEY, "other", KEY]).lease(LEASE * 2);
    let guard = lock.acquire().unwrap();
    break_lock(&server);
    is_lost(&guard, ErrorKind::Lost, "NOTHELD");
    drop(guard);
    assert_eq!((count(&server, "holds"), count(&server, "expiries")), (0, 0));
}

#[test]
fn a_nested_hold_is_detached_whole_and_released_whole() {
    let server = Server::start();
    let outer = lock_on(&server).acquire().unwrap();
    let (owner, token) = (outer.owner().to_owned(), outer.token().unwrap());
    outer.reenter().unwrap().detach();
    fails(outer.time_left(), ErrorKind::Lost, "detached");
    drop(outer);
    lock_on(&server).resume(&owner, token).unwrap().release().unwrap();
    assert!(is_free(&server));
}

#[test]
fn the_command_can_wait_for_another_kind_of_lock() {
    let server = Server::start();
    server.conn().ok(&format!("SET {KEY} old-code"));
    let url = url(server.port(), "?foreign=busy");
    script(&url, "--no-wait", "true").exits(1, "job is busy");
    let mut waiter = script(&url, "", "echo ran");
    wait_until("more tries", || calls(&server, "dlock.acquire") > 3);
    break_lock(&server);
    assert_eq!(waiter.exits(0, ""), "ran\n");
}
