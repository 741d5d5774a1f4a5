//! `dlock run` when the server is away, moves, or gets a command late.

use crate::clients::support::*;
use dlock_harness::{Proxy, Server, wait_until};
use std::time::{Duration, Instant};

#[test]
fn a_job_lives_through_the_move_of_its_server_s_address() {
    let old = Server::start();
    let new = Server::builder().config("dlock.failover-grace-ms 0").start_replica_of(old.port());
    let address = Proxy::to(old.port());
    let mut run = script(&url(address.port(), ""), "--lease 6s", "echo ready; cat");
    run.await_text("out", "ready");
    new.catch_up_with(&old);
    new.conn().ok("REPLICAOF NO ONE");
    address.retarget(new.port());
    old.conn().ok(&format!("REPLICAOF 127.0.0.1 {}", new.port()));
    await_renewal(&new);
    run.close_input();
    run.exits(0, "");
    assert!(is_free(&new));
}

#[test]
fn a_wait_outlasts_an_outage_that_a_timed_one_does_not() {
    let mut server = Server::start();
    let url = url(server.port(), "?timeout=500ms");
    occupy(&server);
    let mut endless = script(&url, "", "echo ran");
    await_waiters(&server, 1);
    server.kill();
    // This lasts for several times the URL's timeout.
    let start = Instant::now();
    script(&url, "--wait 2s", "true").exits(69, "refused");
    assert!(start.elapsed() > Duration::from_secs(2));
    server.restart();
    await_waiters(&server, 1);
    vacate(&server);
    assert_eq!(endless.exits(0, ""), "ran\n");
}

#[test]
fn a_timed_wait_ends_on_a_silent_network_whatever_the_timeout() {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    proxy.silence();
    script(&url(proxy.port(), "?timeout=1h"), "--wait 1s", "true").exits(69, "did not answer");
}

#[test]
fn a_stalled_acquire_that_lands_after_the_exit_takes_nothing() {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    // While the key has another kind of lock, the command sends one acquire after another.
    server.conn().ok(&format!("SET {KEY} old-code"));
    let mut run = script(&url(proxy.port(), "?foreign=busy"), "--lease 10m", "true");
    wait_until("an acquire", || calls(&server, "dlock.acquire") > 0);
    // A stall spares later connections, and the command may have just replaced its own.
    wait_until("one to be stalled", || {
        proxy.stall();
        proxy.delayed_requests() > 0
    });
    break_lock(&server);
    run.exits(0, "");
    proxy.heal();
    wait_until("its refusal", || server.conn().info("errorstats", "errorstat_ABANDONED").is_some());
    assert!(is_free(&server));
}
