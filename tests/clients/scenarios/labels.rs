//! Finding out who has a lock, and what for.

use super::support::*;
use dlock_harness::Server;
use dlock_harness::driver::Client;

scenarios!(
    holders_and_waiters_are_listed_with_their_labels,
    a_busy_error_names_the_holder,
    a_label_is_at_most_128_bytes,
);

fn holders_and_waiters_are_listed_with_their_labels(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask("i inspect keys=k").is("status");
    let hold = driver.ask(&format!("a acquire keys=k wait=60000 label=job#7:é {LONG}")).held();
    assert_holds(&server, "k", &hold);
    assert_eq!(hold.owner.split_once('#').unwrap().1, "job#7:é");
    driver.say("b acquire keys=k wait=forever label=next");
    await_waiters(&server, 1);
    driver.say("c acquire keys=k wait=forever");
    await_waiters(&server, 2);
    let rest = format!("{},job#7:é waiter,next waiter,", hold.token);
    driver.ask("j inspect keys=k").is(&format!("status holder,{rest}"));
    server.conn().call("DLOCK.REVOKE k");
    driver.ask("k inspect keys=k").is(&format!("status revoked,{rest}"));

    // Another program's owner need not be text.
    server.conn().call_args(&[b"DLOCK.ACQUIRE", b"raw", b"\xff#ok", b"600000"]).int();
    assert!(driver.ask("l inspect keys=raw").0.ends_with(",ok"));
    server.conn().call("SET text a");
    driver.ask("m inspect keys=text").fails("refused");
}

fn a_busy_error_names_the_holder(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask(&format!("a acquire keys=k wait=60000 label=job-17 {LONG}")).held();
    let answer = driver.ask("b acquire keys=k wait=300");
    answer.fails("busy");
    assert!(answer.0.contains("#job-17"), "{answer:?}");
}

fn a_label_is_at_most_128_bytes(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    let label = "é".repeat(64);
    driver.ask(&format!("a acquire keys=k wait=60000 label={label}x")).fails("invalid");
    assert_eq!(calls(&server, "dlock."), 0);
    assert!(
        driver
            .ask(&format!("b acquire keys=k wait=60000 label={label}"))
            .held()
            .owner
            .ends_with(&label)
    );
}
