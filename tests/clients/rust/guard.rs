//! Holding: release, nesting, renewal, the cap and loss.

use crate::clients::support::*;
use dlock_client::{Client, ErrorKind, Guard, Lock};
use dlock_harness::{Server, wait_until};
use std::thread;
use std::time::{Duration, Instant};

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
    fn shared<T: Send + Sync>() {}
    shared::<(Client, Lock, Guard, dlock_client::Error)>();
    let server = Server::start();
    let lock = lock_on(&server);
    let work = || {
        let mut conn = server.conn();
        for _ in 0..25 {
            let guard = lock.acquire().unwrap();
            let sold: u32 = conn.call("GET sold").text().parse().unwrap();
            conn.ok(&format!("SET sold {}", sold + 1));
            guard.release().unwrap();
        }
    };
    server.conn().ok("SET sold 0");
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(server.conn().call("GET sold"), "100");
}

#[test]
fn nested_guards_release_in_any_order() {
    let server = Server::start();
    let outer = lock_on(&server).acquire().unwrap();
    let middle = outer.reenter().unwrap();
    let inner = middle.reenter().unwrap();
    assert_eq!(inner.token(), outer.token());
    assert_eq!(holder(&server, "depth"), 3);
    outer.release().unwrap();
    drop(inner);
    assert_eq!(holder(&server, "depth"), 1);
    middle.release().unwrap();
    assert!(is_free(&server));
}

#[test]
fn the_last_release_frees_whatever_depth_the_server_has() {
    let server = Server::start();
    let guard = lock_on(&server).acquire().unwrap();
    server.conn().pipeline(vec![format!("DLOCK.REENTER {KEY} {}", guard.owner()); 3]);
    assert_eq!(holder(&server, "depth"), 4);
    guard.reenter().unwrap().release().unwrap();
    guard.release().unwrap();
    assert!(is_free(&server));
}

#[test]
fn shared_locks_and_limits() {
    let server = Server::start();
    let lock = lock_on(&server);
    let _first = lock.clone().shared().acquire().unwrap();
    let _second = lock.clone().limit(2).acquire().unwrap();
    assert!(lock.clone().limit(2).try_acquire().unwrap().is_none());
    assert!(lock.try_acquire().unwrap().is_none());
    assert!(lock.clone().shared().try_acquire().unwrap().is_some());
    fails(lock.limit(0).acquire(), ErrorKind::Invalid, "admits nobody");
}

#[test]
fn renewal_goes_on_up_to_the_cap() {
    let server = Server::start();
    let start = Instant::now();
    let guard = lock_on(&server).lease(LEASE).max_hold(LEASE * 2).acquire().unwrap();
    assert!(guard.time_left().unwrap() < LEASE);
    is_lost(&guard, ErrorKind::Lost, "maximum hold");
    assert!(start.elapsed() > LEASE * 19 / 10);
    wait_until("the server to end the hold", || is_free(&server));
    fails(guard.release(), ErrorKind::Lost, "maximum hold");
}

#[test]
fn a_guard_never_claims_more_time_than_the_server_gives() {
    let server = Server::start();
    let guard = lock_on(&server).max_hold(Duration::from_secs(20)).acquire().unwrap();
    let granted = Duration::from_millis(holder(&server, "ttl_ms").int() as u64);
    assert!(granted <= Duration::from_secs(20));
    assert!(guard.time_left().unwrap() < granted);
}

#[test]
fn a_broken_lock_is_reported_and_its_next_holder_left_alone() {
    let server = Server::start();
    let guard = lock_on(&server).lease(LEASE).acquire().unwrap();
    break_lock(&server);
    occupy(&server);
    is_lost(&guard, ErrorKind::Lost, "NOTHELD");
    fails(guard.reenter(), ErrorKind::Lost, "NOTHELD");
    fails(guard.release(), ErrorKind::Lost, "NOTHELD");
    assert_eq!(holder(&server, "owner"), "rival");
}

#[test]
fn a_loss_between_renewals_shows_in_the_next_command() {
    let server = Server::start();
    let guard = lock_on(&server).acquire().unwrap();
    break_lock(&server);
    fails(guard.release(), ErrorKind::Lost, "NOTHELD");

    let guard = lock_on(&server).acquire().unwrap();
    server.conn().ok(&format!("SET {KEY} text"));
    fails(guard.reenter(), ErrorKind::Lost, "WRONGTYPE");
    fails(guard.time_left(), ErrorKind::Lost, "WRONGTYPE");
    fails(lock_on(&server).acquire(), ErrorKind::Refused, "WRONGTYPE");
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
