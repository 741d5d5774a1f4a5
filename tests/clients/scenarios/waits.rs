//! Waiting: order, cost, giving up and deadlocks.

use super::support::*;
use dlock_harness::driver::Client;
use dlock_harness::{Server, wait_until};
use std::time::Instant;

scenarios!(
    contention_is_exact_at_two_commands_a_grant,
    waiters_are_served_in_order_however_long_they_wait,
    a_wait_that_runs_out_leaves_nothing,
    a_grace_is_named_and_waited_out,
    nested_locks_report_a_deadlock,
);
scenarios!([java_lettuce java_jedis python_asyncio node_ioredis node_redis rust_tokio go_redis]:
    cancellation_leaves_nothing,
);

fn contention_is_exact_at_two_commands_a_grant(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    // More workers than any library's default pool has connections.
    driver.ask("a count keys=k counter=total workers=20 rounds=25").is("counted");
    assert_eq!(server.conn().call("GET total"), "500");
    assert_eq!(stat(&server, "grants"), 500);
    assert!(stat(&server, "contended_grants") > 250);
    // A waiter asks again after 2 s, which a noisy machine can bring about.
    let commands = calls(&server, "dlock.");
    assert!((1_000..1_100).contains(&commands), "{commands} commands");
    let polls = calls(&server, "dlock.poll");
    assert!(polls < 600, "{polls} polls");
}

fn waiters_are_served_in_order_however_long_they_wait(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    block(&server, "k");
    for id in 1..=5 {
        driver.say(&format!("{id} acquire keys=k wait=forever lease=5000"));
        await_waiters(&server, id);
    }
    let mut last = server.conn();
    last.send("DLOCK.ACQUIRE k last 600000 WAIT 600000");
    wait_until("the last in line to outwait the leases, and every socket time-out", || {
        let info = info(&server, "k");
        let mut queue = info.field("waiters").items().iter();
        queue.any(|place| *place.field("owner") == "last" && place.field("waited_ms").int() > 6_000)
    });
    unblock(&server, "k");
    for id in (1..=5).map(|id| id.to_string()) {
        let hold = driver.hear(&id).held();
        let on_server = assert_holds(&server, "k", &hold);
        let left = driver.ask(&format!("{id} left")).left_ms();
        assert!(0 < left && left < 5_000, "{left} ms, and {on_server:?}");
        driver.release(&id);
    }
    assert!(last.recv().int() > 0);
}

fn a_wait_that_runs_out_leaves_nothing(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.warm_up();
    block(&server, "k");
    let start = Instant::now();
    driver.ask("a acquire keys=k wait=300").fails("busy");
    assert_ended_after(start, 300);
    await_waiters(&server, 0);
    unblock(&server, "k");
    assert!(info(&server, "k").is_null());
}

fn a_grace_is_named_and_waited_out(client: Client) {
    let server = Server::builder().config("dlock.restart-grace-ms 600000").start();
    let mut driver = client.at(server.port());
    driver.ask("a acquire keys=k wait=0").fails("grace");
    driver.ask("b acquire keys=k wait=500").fails("grace");
    await_waiters(&server, 0);
    driver.say("c acquire keys=k wait=forever");
    await_waiters(&server, 1);
    server.conn().call("DLOCK.GRACE END");
    assert_holds(&server, "k", &driver.hear("c").held());
}

fn nested_locks_report_a_deadlock(client: Client) {
    let server = Server::start();
    let (mut alice, mut bob) = (client.at(server.port()), client.at(server.port()));
    alice.ask("outer acquire keys=x wait=0").held();
    bob.ask("outer acquire keys=y wait=0").held();
    alice.say("inner acquire keys=y wait=forever inside=outer");
    await_waiters(&server, 1);
    bob.ask("inner acquire keys=x wait=forever inside=outer").fails("deadlock");
    bob.release("outer");
    alice.hear("inner").held();
    alice.ask("own acquire keys=x wait=forever inside=inner").fails("deadlock");

    // Unrelated work in the same process is no deadlock.
    alice.say("other acquire keys=x wait=forever");
    await_waiters(&server, 1);
    alice.release("inner");
    alice.release("outer");
    alice.hear("other").held();
}

fn cancellation_leaves_nothing(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    // In the odd rounds the cancellation races with the grant.
    for round in 0..30 {
        block(&server, "k");
        driver.say(&format!("{round} acquire keys=k wait=forever {LONG}"));
        await_waiters(&server, 1);
        let mut conn = server.conn();
        driver.say(&format!("{round} cancel"));
        if round % 2 == 0 {
            driver.hear(&round.to_string()).fails("cancelled");
            await_waiters(&server, 0);
            unblock(&server, "k");
        } else {
            assert_eq!(conn.call("DLOCK.RELEASE k blocker"), 0);
            match driver.hear(&round.to_string()) {
                answer if answer.error().is_some() => answer.fails("cancelled"),
                _ => driver.release(&round.to_string()),
            }
        }
        await_free(&server, "k");
    }
}
