//! One server, behind a network that fails.

use super::support::*;
use dlock_harness::driver::{Client, Driver};
use dlock_harness::{Proxy, Server, wait_until};
use std::thread;
use std::time::{Duration, Instant};

scenarios!(
    lost_replies_change_nothing,
    a_lost_grant_and_a_lost_place_are_found,
    a_frozen_server_is_unavailable_in_time,
    a_silent_network_is_unavailable_in_time,
    a_dead_server_is_unavailable_in_time,
    a_waiter_outlasts_an_outage,
    a_stalled_acquire_that_lands_late_is_undone,
    an_address_that_moves_is_followed,
);

fn lost_replies_change_nothing(client: Client) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut driver = client.at(proxy.port());
    driver.warm_up();
    proxy.drop_next_reply();
    let hold = driver.ask("a acquire keys=k wait=0 lease=6000").held();
    assert_holds(&server, "k", &hold);
    proxy.drop_next_reply();
    await_renewal(&server, "k", &hold);
    await_renewal(&server, "k", &hold);
    proxy.drop_next_reply();
    driver.release("a");
    assert_eq!(stat(&server, "grants"), 2);
    assert!(info(&server, "k").is_null());
}

fn a_lost_grant_and_a_lost_place_are_found(client: Client) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut driver = client.at(proxy.port());
    block(&server, "k");
    driver.say(&format!("a acquire keys=k wait=forever {LONG}"));
    await_waiters(&server, 1);
    assert!(server.conn().call("CLIENT KILL TYPE normal").int() > 0);
    await_waiters(&server, 1);

    proxy.mute();
    unblock(&server, "k");
    proxy.heal();
    assert_holds(&server, "k", &driver.hear("a").held());
    assert_eq!(stat(&server, "grants"), 2);
}

/// Every call ends soon after its limit while the server is out of reach, a holder hears of its
/// loss, and nothing stays held afterwards.
fn is_unavailable_during(driver: &mut Driver, outage: impl FnOnce()) {
    driver.warm_up();
    driver.ask("b acquire keys=long wait=0 lease=25000").held();
    let taken = Instant::now();
    driver.ask("a acquire keys=short wait=0 lease=3000").held();
    outage();
    let start = Instant::now();
    driver.say("c acquire keys=k wait=1000 lease=600000");
    driver.say("d acquire keys=k wait=0 lease=600000");
    driver.say("b release");
    driver.hear("c").fails("unavailable");
    assert_ended_after(start, 1_000);
    driver.hear("d").fails("unavailable");
    driver.hear("b").fails("unavailable");
    driver.await_loss("a");
    // The lease, less a margin for the drift of clocks.
    assert_ended_after(taken, 2_900);
}

fn recovers(driver: &mut Driver, server: &Server) {
    driver.ask("e acquire keys=k wait=50000").held();
    driver.release("e");
    await_free(server, "k");
}

fn impatient(client: Client, port: u16) -> Driver {
    client.start(&format!("port={port} timeout=2000"))
}

fn a_frozen_server_is_unavailable_in_time(client: Client) {
    let server = Server::start();
    let mut driver = impatient(client, server.port());
    is_unavailable_during(&mut driver, || server.freeze());
    server.thaw();
    recovers(&mut driver, &server);
}

fn a_silent_network_is_unavailable_in_time(client: Client) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut driver = impatient(client, proxy.port());
    is_unavailable_during(&mut driver, || proxy.silence());
    proxy.heal();
    recovers(&mut driver, &server);
}

fn a_dead_server_is_unavailable_in_time(client: Client) {
    let mut server = Server::start();
    let mut driver = impatient(client, server.port());
    is_unavailable_during(&mut driver, || server.kill());
    server.restart();
    recovers(&mut driver, &server);
}

fn a_waiter_outlasts_an_outage(client: Client) {
    /// Longer than a command's time limit.
    const OUTAGE: Duration = Duration::from_secs(8);
    let mut server = Server::start();
    let mut driver = client.at(server.port());
    block(&server, "k");
    driver.say("a acquire keys=k wait=forever");
    await_waiters(&server, 1);
    server.kill();
    thread::sleep(OUTAGE);
    server.restart();
    await_waiters(&server, 1);
    unblock(&server, "k");
    assert_holds(&server, "k", &driver.hear("a").held());
}

fn a_stalled_acquire_that_lands_late_is_undone(client: Client) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut driver = impatient(client, proxy.port());
    driver.warm_up();
    proxy.stall();
    // A client may get through on a new connection, or give up.
    match driver.ask(&format!("a acquire keys=k wait=3000 {LONG}")) {
        answer if answer.error().is_some() => answer.fails("unavailable"),
        _ => driver.release("a"),
    }
    assert!(proxy.delayed_requests() > 0);
    let before = calls(&server, "dlock.acquire");
    proxy.heal();
    wait_until("the stalled acquire to land", || {
        proxy.delayed_requests() == 0 && calls(&server, "dlock.acquire") > before
    });
    await_free(&server, "k");
}

fn an_address_that_moves_is_followed(client: Client) {
    let old = Server::start();
    let new = Server::builder().config("dlock.failover-grace-ms 0").start_replica_of(old.port());
    let address = Proxy::to(old.port());
    let mut driver = client.at(address.port());
    let hold = driver.ask("a acquire keys=k wait=0 lease=9000").held();
    driver.say("b acquire keys=k wait=forever");
    await_waiters(&old, 1);
    new.catch_up_with(&old);

    new.conn().ok("REPLICAOF NO ONE");
    address.retarget(new.port());
    old.conn().ok(&format!("REPLICAOF 127.0.0.1 {}", new.port()));
    await_renewal(&new, "k", &hold);
    await_waiters(&new, 1);
    driver.release("a");
    assert_holds(&new, "k", &driver.hear("b").held());
}
