//! What only the async calls do. The shared scenarios cover the rest.

use crate::clients::support::*;
use dlock_client::{Client, ErrorKind, Quorum};
use dlock_harness::{Server, wait_until};
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

const LONG_LEASE: Duration = Duration::from_secs(600);

#[tokio::test]
async fn a_blocked_runtime_delays_neither_renewal_nor_a_dropped_guard_s_release() {
    let server = Server::start();
    let guard = lock_on(&server).lease(LEASE * 2).acquire_async().await.unwrap();
    fails(lock_on(&server).inside(&guard).acquire_async().await, ErrorKind::Deadlock, "DEADLOCK");
    await_renewal(&server);
    drop(guard);
    wait_until("the release", || count(&server, "releases") == 1);
}

#[test]
fn a_grant_that_a_dropped_future_never_collected_is_released() {
    let server = Server::start();
    let lock = lock_on(&server).lease(LONG_LEASE);
    occupy(&server);
    {
        let future = pin!(lock.acquire_async());
        assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending());
        await_waiters(&server, 1);
        vacate(&server);
        assert_eq!(count(&server, "grants"), 2);
    }
    wait_until("the release", || is_free(&server));
}

#[tokio::test]
async fn a_loss_can_be_awaited_twice_and_after_a_cancelled_wait_for_it() {
    let server = Server::start();
    let guard = lock_on(&server).lease(LEASE).acquire_async().await.unwrap();
    tokio::time::timeout(Duration::from_millis(10), guard.lost()).await.unwrap_err();
    break_lock(&server);
    let (first, second) = tokio::join!(guard.lost(), guard.lost());
    assert_eq!([first.kind(), second.kind()], [ErrorKind::Lost; 2]);
    fails(guard.release().await, ErrorKind::Lost, "NOTHELD");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_lock_over_several_servers_is_taken_and_cancelled() {
    let servers = [Server::start(), Server::start()];
    let client = Client::quorum(servers.iter().map(Server::url), Quorum::All).unwrap();
    let lock = client.lock(KEY).lease(LONG_LEASE);
    lock.acquire_async().await.unwrap().release().await.unwrap();
    occupy(&servers[0]);
    let waiter = tokio::spawn(async move { lock.acquire_async().await });
    wait_until("a few rounds", || count(&servers[1], "grants") > 3);
    waiter.abort();
    assert!(waiter.await.unwrap_err().is_cancelled());
    wait_until("the votes to be given back", || is_free(&servers[1]));
}
