//! Holding: release, nesting, downgrading and loss.

use crate::clients::support::*;
use dlock_client::{AsyncGuard, Client, Error, ErrorKind, Guard, Lock};
use dlock_harness::{Server, wait_until};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::thread;
use std::time::Duration;

#[test]
fn a_guard_holds_until_it_is_dropped() {
    let server = Server::start();
    let lock = lock_on(&server);
    let guard = lock.try_acquire().unwrap().unwrap();
    let token = guard.token().unwrap();
    assert_eq!(holder(&server, "token"), token as i64);
    assert_eq!(holder(&server, "owner"), guard.owner());
    assert_eq!(guard.key(), KEY.as_bytes());
    let origin = format!("{}:{}:", gethostname::gethostname().display(), std::process::id());
    assert!(guard.owner().starts_with(&origin), "{guard:?}");
    assert!(lock.try_acquire().unwrap().is_none());

    drop(guard);
    assert!(is_free(&server));
    assert!(lock.acquire().unwrap().token().unwrap() > token);
}

#[test]
fn a_panic_releases() {
    let server = Server::start();
    let guard = lock_on(&server).acquire().unwrap();
    let work = thread::spawn(move || {
        let _inner = guard.reenter().unwrap();
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(work.join().is_err());
    assert!(is_free(&server));
}

#[test]
fn the_types_can_be_shared_between_threads() {
    fn shared<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    shared::<(Client, Lock, Guard, AsyncGuard, Error)>();
}

#[test]
fn nested_guards_release_in_any_order() {
    let server = Server::start();
    let outer = lock_on(&server).acquire().unwrap();
    let middle = outer.reenter().unwrap();
    let inner = middle.reenter().unwrap();
    assert_eq!(inner.token(), outer.token());
    outer.release().unwrap();
    drop(inner);
    assert_eq!(holder(&server, "owner"), middle.owner());
    middle.release().unwrap();
    assert!(is_free(&server));
}

#[test]
fn the_last_release_frees_whatever_depth_the_server_has() {
    let server = Server::start();
    let guard = lock_on(&server).acquire().unwrap();
    server.conn().pipeline(vec![format!("DLOCK.REENTER {KEY} {}", guard.owner()); 3]);
    assert_eq!(holder(&server, "depth"), 4);
    guard.release().unwrap();
    assert!(is_free(&server));
}

#[test]
fn every_call_on_a_lost_hold_says_so() {
    let server = Server::start();
    let guard = lock_on(&server).acquire().unwrap();
    let inner = guard.reenter().unwrap();
    break_lock(&server);
    is_lost(&guard, ErrorKind::Lost, "NOTHELD");
    fails(guard.reenter(), ErrorKind::Lost, "NOTHELD");
    fails(guard.downgrade(), ErrorKind::Lost, "NOTHELD");
    fails(inner.release(), ErrorKind::Lost, "NOTHELD");
    fails(guard.release(), ErrorKind::Lost, "NOTHELD");
}

#[test]
fn a_downgrade_shares_every_key_and_each_is_still_watched() {
    let server = Server::start();
    let lock = Client::open(&server.url()).unwrap().lock_all([KEY, "second", "third"]);
    let guard = lock.clone().lease(Duration::from_secs(3_600)).acquire().unwrap();
    guard.downgrade().unwrap();
    assert!(lock.clone().shared().try_acquire().unwrap().is_some());
    assert!(lock.try_acquire().unwrap().is_none());
    server.conn().call("DLOCK.REVOKE second").int();
    is_lost(&guard, ErrorKind::Lost, "revoked");
}

#[test]
fn a_downgrade_that_is_refused_leaves_the_hold() {
    let server = Server::start();
    server.conn().ok("ACL SETUSER default -dlock.downgrade");
    let guard = lock_on(&server).acquire().unwrap();
    fails(guard.downgrade(), ErrorKind::Denied, "NOPERM");
    guard.release().unwrap();
}

#[test]
fn a_frozen_server_makes_a_hold_unconfirmed_for_good() {
    let server = Server::start();
    let guard = lock_on(&server).lease(LEASE).acquire().unwrap();
    server.freeze();
    is_lost(&guard, ErrorKind::Unconfirmed, "in time");
    server.thaw();
    wait_until("the lease to end", || is_free(&server));
    fails(guard.release(), ErrorKind::Unconfirmed, "in time");
}

#[test]
fn a_hold_rides_out_refused_renewals() {
    let server = Server::start();
    let guard = lock_on(&server).lease(LEASE * 2).acquire().unwrap();
    let mut conn = server.conn();
    conn.ok("CONFIG SET min-replicas-to-write 1");
    wait_until("a refusal", || conn.info("errorstats", "errorstat_NOREPLICAS").is_some());
    conn.ok("CONFIG SET min-replicas-to-write 0");
    await_renewal(&server);
    guard.release().unwrap();
}

#[test]
fn bad_terms_are_refused_before_anything_is_sent() {
    let server = Server::start();
    for time in [Duration::ZERO, Duration::from_millis(9), Duration::MAX] {
        fails(lock_on(&server).lease(time).acquire(), ErrorKind::Invalid, "the lease");
        fails(lock_on(&server).max_hold(time).acquire(), ErrorKind::Invalid, "maximum hold");
    }
    assert_eq!(server.conn().info("commandstats", "cmdstat_hello"), None);
}
