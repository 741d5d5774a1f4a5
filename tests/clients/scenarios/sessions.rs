//! What a client learns from its session, and how it gets over the loss of one.

use super::support::*;
use dlock_harness::driver::{Client, Driver};
use dlock_harness::{Proxy, Server, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

scenarios!(
    a_free_lock_costs_two_commands,
    a_holder_is_told_of_a_revocation_and_its_release_frees_the_lock,
    a_holder_is_told_of_a_deletion,
    a_lost_poll_loses_no_outcome_and_no_place,
    a_forgotten_session_is_made_again,
    a_dead_waiter_takes_no_lock,
    a_downgrade_lets_readers_in,
    confirmed_requests_overlap,
    terms_that_cannot_be_met_are_invalid,
    a_cancelled_wait_is_busy,
    a_user_who_may_not_poll_is_denied,
);

fn signal(driver: &Driver, signal: Signal) {
    kill(Pid::from_raw(driver.pid().cast_signed()), signal).unwrap();
}

fn await_poll(server: &Server) {
    wait_until("a poll to block", || server.conn().info_int("clients", "blocked_clients") == 1);
}

fn a_free_lock_costs_two_commands(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask("a count keys=k counter=total workers=1 rounds=200").is("counted");
    // A cold start on a noisy machine may resend.
    let (commands, polls) = (calls(&server, "dlock."), calls(&server, "dlock.poll"));
    assert!((400..410).contains(&commands) && polls < 40, "{commands} commands, {polls} polls");
}

// No renewal is due in these, so only the session can tell the holder.

fn a_holder_is_told_of_a_revocation_and_its_release_frees_the_lock(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask(&format!("a acquire keys=x,y wait=60000 {LONG}")).held();
    driver.say("b acquire keys=y wait=forever");
    await_waiters(&server, 1);
    assert!(server.conn().call("DLOCK.REVOKE y").int() > 500_000);
    driver.await_loss("a");
    driver.ask("a left").fails("lost");
    // Its code may still be running.
    assert_eq!((stat(&server, "holds"), stat(&server, "waiters")), (2, 1));
    driver.ask("a release").fails("lost");
    assert_holds(&server, "y", &driver.hear("b").held());
    await_free(&server, "x");
}

fn a_holder_is_told_of_a_deletion(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    for (id, command) in [("a", "DEL k"), ("b", "FLUSHALL"), ("c", "SET k text")] {
        driver.ask(&format!("{id} acquire keys=k wait=60000 {LONG}")).held();
        server.conn().call(command);
        driver.await_loss(id);
        driver.ask(&format!("{id} release")).fails("lost");
    }
}

fn a_lost_poll_loses_no_outcome_and_no_place(client: Client) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut driver = client.at(proxy.port());
    driver.warm_up();
    block(&server, "k");
    for id in 1..=3 {
        driver.say(&format!("{id} acquire keys=k wait=forever {LONG}"));
        await_waiters(&server, id);
    }
    await_poll(&server);
    let asked = calls(&server, "dlock.acquire");
    proxy.drop_next_reply();
    unblock(&server, "k");
    for id in ["1", "2", "3"] {
        assert_holds(&server, "k", &driver.hear(id).held());
        driver.release(id);
    }
    assert_eq!(calls(&server, "dlock.acquire"), asked);
}

fn a_forgotten_session_is_made_again(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    let hold = driver.ask(&format!("a acquire keys=k wait=60000 {LONG}")).held();
    driver.say("b acquire keys=k wait=forever");
    await_waiters(&server, 1);
    signal(&driver, Signal::SIGSTOP);
    wait_until("the session to end", || stat(&server, "sessions") == 0);
    await_waiters(&server, 0);
    assert_holds(&server, "k", &hold);
    signal(&driver, Signal::SIGCONT);
    await_waiters(&server, 1);
    server.conn().call("DLOCK.REVOKE k");
    driver.await_loss("a");
    driver.ask("a release").fails("lost");
    assert_holds(&server, "k", &driver.hear("b").held());
}

fn a_dead_waiter_takes_no_lock(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    block(&server, "k");
    driver.say(&format!("a acquire keys=k wait=forever {LONG}"));
    await_waiters(&server, 1);
    drop(driver);
    wait_until("its poll to end", || server.conn().info_int("clients", "connected_clients") == 1);
    unblock(&server, "k");
    await_free(&server, "k");
}

fn a_downgrade_lets_readers_in(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask(&format!("a acquire keys=k wait=60000 {LONG}")).held();
    driver.say("b acquire keys=k wait=forever shared=1");
    await_waiters(&server, 1);
    driver.ask("a downgrade").is("downgraded");
    driver.hear("b").held();
    driver.ask("c acquire keys=k wait=0").fails("busy");
    driver.release("b");
    server.conn().call("DEL k");
    driver.await_loss("a");
}

fn confirmed_requests_overlap(client: Client) {
    let builder =
        Server::builder().config("dlock.confirm-replicas 1\ndlock.confirm-timeout-ms 60000");
    let primary = builder.clone().start();
    let replica = builder.start_replica_of(primary.port());
    wait_until("the replica to join", || stat(&primary, "confirmers") == 1);
    let mut driver = client.at(primary.port());
    driver.warm_up();
    replica.freeze();
    // More than any library's default pool has connections.
    (0..64).for_each(|id| driver.say(&format!("{id} acquire keys=k{id} wait=forever")));
    wait_until("all of them to await the replica", || stat(&primary, "holds") == 64);
    assert!(primary.conn().info_int("clients", "blocked_clients") <= 1);
    replica.thaw();
    for id in 0..64 {
        assert_holds(&primary, &format!("k{id}"), &driver.hear(&id.to_string()).held());
    }
}

fn terms_that_cannot_be_met_are_invalid(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask("a acquire keys=k wait=forever limit=2 weight=3").fails("invalid");
    driver.ask("b acquire keys=k wait=forever lease=9000 maxhold=8000").fails("invalid");
    assert_eq!(calls(&server, "dlock."), 0);
    // The default lease gives way.
    let hold = driver.ask("c acquire keys=k wait=60000 maxhold=20000").held();
    assert!(assert_holds(&server, "k", &hold).field("ttl_ms").int() <= 20_000);
}

fn a_cancelled_wait_is_busy(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    block(&server, "k");
    driver.say("a acquire keys=k wait=forever");
    await_waiters(&server, 1);
    let owner = info(&server, "k").field("waiters").items()[0].field("owner").text();
    assert_eq!(server.conn().call(&format!("DLOCK.CANCEL k {owner}")), 1);
    driver.hear("a").fails("busy");
}

fn a_user_who_may_not_poll_is_denied(client: Client) {
    let server = Server::builder().config("user app on >secret ~* +@all -dlock.poll").start();
    let mut driver = client.start(&format!("port={} user=app password=secret", server.port()));
    block(&server, "k");
    driver.ask("a acquire keys=k wait=forever").fails("denied");
    await_waiters(&server, 0);
}
