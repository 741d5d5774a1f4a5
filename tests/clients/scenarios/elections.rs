//! Leader election.

use super::support::*;
use dlock_harness::driver::{Client, Driver};
use dlock_harness::{Server, wait_until};

scenarios!(
    a_leader_resigns_and_the_next_leads,
    a_deposed_leader_stops_and_campaigns_again,
    a_standby_outlasts_an_outage_and_is_no_incident,
    a_campaign_that_cannot_succeed_fails,
);

/// Returns the token of a leader that is the only one at work.
#[track_caller]
fn await_lead(driver: &mut Driver, id: &str) -> i64 {
    let answer = driver.hear(id);
    let token = answer.0.strip_prefix("leading ").and_then(|rest| rest.strip_suffix(" 1"));
    token.unwrap_or_else(|| panic!("expected the only leader, got {answer:?}")).parse().unwrap()
}

#[track_caller]
fn resign_lead(driver: &mut Driver, id: &str) {
    driver.ask(&format!("{id} resign")).is("stopped");
    driver.hear(id).is("resigned");
}

fn a_leader_resigns_and_the_next_leads(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask("w leader keys=k").is("nobody");
    driver.say(&format!("a campaign keys=k value=first {LONG}"));
    let first = await_lead(&mut driver, "a");
    for (count, id) in [(1, "b"), (2, "c")] {
        driver.say(&format!("{id} campaign keys=k value=10.0.0.{count}:80 {LONG}"));
        await_waiters(&server, count);
    }
    driver.ask("x leader keys=k").is(&format!("leader {first} first"));
    driver.ask("b resign").is("resigned");
    await_waiters(&server, 1);
    resign_lead(&mut driver, "a");
    let second = await_lead(&mut driver, "c");
    assert!(second > first);
    driver.ask("y leader keys=k").is(&format!("leader {second} 10.0.0.2:80"));
    resign_lead(&mut driver, "c");
    await_free(&server, "k");
    block(&server, "k");
    driver.ask("z leader keys=k").is("nobody");
}

fn a_deposed_leader_stops_and_campaigns_again(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.say(&format!("a campaign keys=k value=a {LONG}"));
    let first = await_lead(&mut driver, "a");
    driver.say(&format!("b campaign keys=k value=b {LONG}"));
    await_waiters(&server, 1);
    server.conn().call("DLOCK.REVOKE k");
    driver.hear("a").is("stopped");
    let second = await_lead(&mut driver, "b");
    await_waiters(&server, 1);
    server.conn().call(&format!("DLOCK.CANCEL k {}", first_waiter(&server)));
    await_waiters(&server, 1);
    resign_lead(&mut driver, "b");
    let third = await_lead(&mut driver, "a");
    assert!(first < second && second < third);
}

fn first_waiter(server: &Server) -> String {
    info(server, "k").field("waiters").items()[0].field("owner").text()
}

fn a_standby_outlasts_an_outage_and_is_no_incident(client: Client) {
    let mut server = Server::builder().config("save 3600 1\ndlock.log-slower-than-ms 0").start();
    let mut driver = client.start(&format!("port={} timeout=500", server.port()));
    server.conn().call("DLOCK.ACQUIRE k other#leader:other 600000").int();
    driver.say(&format!("a campaign keys=k value=a {LONG}"));
    await_waiters(&server, 1);
    server.stop();
    // By now several of its time limits have passed.
    for id in ["x", "y", "z"] {
        driver.ask(&format!("{id} leader keys=k")).fails("unavailable");
    }
    server.restart();
    wait_until("it to wait for several time limits", || {
        let waiters = info(&server, "k").field("waiters").items().to_vec();
        waiters.first().is_some_and(|it| it.field("waited_ms").int() > 2_500)
    });
    assert!(calls(&server, "dlock.acquire") <= 3);
    assert_eq!(server.conn().call("DLOCK.RELEASE k other#leader:other"), 0);
    await_lead(&mut driver, "a");
    resign_lead(&mut driver, "a");
    await_free(&server, "k");
    assert_eq!(server.conn().call("DLOCK.LOG LEN"), 0);
}

fn a_campaign_that_cannot_succeed_fails(client: Client) {
    let server = Server::builder().config("user app on >secret ~other +@all").start();
    let mut driver = client.start(&format!("port={} user=app password=secret", server.port()));
    driver.ask("a campaign keys=k value=a").fails("denied");
    driver.ask(&format!("b campaign keys=other value={}", "x".repeat(122))).fails("invalid");
    server.conn().call("SET other text");
    driver.ask("c campaign keys=other value=a").fails("refused");
}

#[test]
fn five_languages_hand_the_lead_on_in_order() {
    let server = Server::start();
    let names = ["go_redis", "java_lettuce", "python_asyncio", "node_ioredis", "rust_tokio"];
    let mut drivers = names.map(|name| Client(name).at(server.port()));
    block(&server, "k");
    for (index, driver) in drivers.iter_mut().enumerate() {
        driver.say(&format!("a campaign keys=k value={} {LONG}", names[index]));
        await_waiters(&server, index as i64 + 1);
    }
    unblock(&server, "k");
    let mut last = 0;
    for (index, name) in names.iter().enumerate() {
        let token = await_lead(&mut drivers[index], "a");
        assert!(std::mem::replace(&mut last, token) < token);
        for driver in &mut drivers {
            driver.ask(&format!("{index} leader keys=k")).is(&format!("leader {token} {name}"));
        }
        resign_lead(&mut drivers[index], "a");
    }
    await_free(&server, "k");
}
