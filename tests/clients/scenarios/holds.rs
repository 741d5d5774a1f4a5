//! The kinds of hold, their renewal and their end.

use super::support::*;
use dlock_harness::driver::Client;
use dlock_harness::{Server, wait_until};

scenarios!(
    a_hold_excludes_and_names_its_process,
    readers_share_and_weights_add_up,
    several_keys_are_taken_together,
    a_minimum_hold_outlasts_the_release,
    renewal_goes_on_up_to_the_cap,
    a_broken_lock_is_reported_and_the_next_holder_spared,
    a_hold_is_handed_to_another_process,
    another_kind_of_lock_is_an_error_or_busy,
);
scenarios!([python_sync rust_blocking]: a_forked_child_leaves_its_parents_hold_alone);

fn a_hold_excludes_and_names_its_process(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    let first = driver.ask("a acquire keys=clé wait=0").held();
    assert_holds(&server, "clé", &first);
    let [host, pid, _] = first.owner.split(':').collect::<Vec<_>>()[..] else {
        panic!("{first:?}")
    };
    assert_eq!(host, std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim());
    assert_eq!(pid, driver.pid().to_string());
    assert!((1..30_000).contains(&driver.ask("a left").left_ms()));
    driver.ask("b acquire keys=clé wait=0").fails("busy");
    driver.release("a");

    let second = driver.ask("c acquire keys=clé wait=0").held();
    assert!(second.token > first.token && second.owner != first.owner);
    driver.release("c");
    assert!(info(&server, "clé").is_null());
}

fn readers_share_and_weights_add_up(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask("a acquire keys=book wait=0 shared=1").held();
    driver.ask("b acquire keys=book wait=0 shared=1").held();
    driver.ask("c acquire keys=book wait=0").fails("busy");

    driver.ask("d acquire keys=gpus wait=0 limit=5 weight=3").held();
    driver.ask("e acquire keys=gpus wait=0 limit=5 weight=3").fails("busy");
    driver.ask("f acquire keys=gpus wait=0 limit=5 weight=2").held();
    driver.say("g acquire keys=gpus wait=forever limit=5");
    await_waiters(&server, 1);
    driver.release("d");
    driver.hear("g").held();
}

fn several_keys_are_taken_together(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    block(&server, "y");
    driver.ask("a acquire keys=x,y wait=0").fails("busy");
    assert!(info(&server, "x").is_null());
    driver.say("b acquire keys=x,y wait=forever lease=4000");
    await_waiters(&server, 1);
    unblock(&server, "y");
    let hold = driver.hear("b").held();
    for key in ["x", "y"] {
        await_renewal(&server, key, &hold);
    }
    driver.release("b");
    assert_eq!(stat(&server, "holds"), 0);

    driver.ask(&format!("c acquire keys=x,y wait=0 {LONG}")).held();
    server.conn().call("DEL x");
    driver.ask("c release").fails("lost");
    await_free(&server, "y");
}

fn a_minimum_hold_outlasts_the_release(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask("a acquire keys=k wait=0 minhold=600000").held();
    driver.release("a");
    driver.ask("b acquire keys=k wait=0").fails("busy");
    assert_eq!(*info(&server, "k").field("holders").items()[0].field("depth"), 0);
}

fn renewal_goes_on_up_to_the_cap(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.warm_up();
    let hold = driver.ask("a acquire keys=k wait=0 lease=3000 maxhold=6000").held();
    wait_until("the hold to outlive its first lease", || {
        assert_holds(&server, "k", &hold).field("held_ms").int() > 3_500
    });
    driver.await_loss("a");
    driver.ask("a left").fails("lost");
    await_free(&server, "k");
    assert!(calls(&server, "dlock.renew") < 20, "renewal must not spin near the cap");
}

fn a_broken_lock_is_reported_and_the_next_holder_spared(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.ask("a acquire keys=k wait=0 lease=4000").held();
    driver.ask(&format!("b acquire keys=unnoticed wait=0 {LONG}")).held();
    for key in ["k", "unnoticed"] {
        server.conn().call(&format!("DEL {key}"));
        block(&server, key);
    }
    driver.await_loss("a");
    for request in ["a left", "a release", "b release"] {
        driver.ask(request).fails("lost");
    }
    unblock(&server, "k");
    unblock(&server, "unnoticed");
}

fn a_hold_is_handed_to_another_process(client: Client) {
    let server = Server::start();
    let (mut first, mut worker) = (client.at(server.port()), client.at(server.port()));
    let hold = first.ask("a acquire keys=k wait=0 lease=6000").held();
    first.ask("a detach").is("detached");
    let resume = |id, token| format!("{id} resume keys=k owner={} token={token}", hold.owner);
    worker.ask(&resume("a", hold.token + 1)).fails("lost");
    assert_eq!(worker.ask(&(resume("b", hold.token) + " lease=6000")).held(), hold);
    drop(first);
    await_renewal(&server, "k", &hold);
    worker.release("b");
    assert!(info(&server, "k").is_null());
    worker.ask(&resume("c", hold.token)).fails("lost");

    worker.ask("d acquire keys=k wait=0 lease=3000").held();
    worker.ask("d detach").is("detached");
    wait_until("its lease to run out", || stat(&server, "expiries") == 1);
}

fn another_kind_of_lock_is_an_error_or_busy(client: Client) {
    let server = Server::start();
    server.conn().ok("SET k old-code NX");
    client.at(server.port()).ask("a acquire keys=k wait=forever").fails("refused");

    let mut driver = client.start(&format!("port={} foreign=busy", server.port()));
    driver.ask("a acquire keys=k wait=0").fails("busy");
    driver.ask("b acquire keys=k wait=200").fails("busy");
    let before = calls(&server, "dlock.acquire");
    driver.say("c acquire keys=k wait=forever");
    wait_until("more tries", || calls(&server, "dlock.acquire") > before + 1);
    server.conn().call("DEL k");
    assert_holds(&server, "k", &driver.hear("c").held());
}

fn a_forked_child_leaves_its_parents_hold_alone(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    let hold = driver.ask("a acquire keys=k wait=60000 lease=4000").held();
    driver.ask("a fork keys=child").is("forked");
    assert_eq!((stat(&server, "grants"), stat(&server, "releases")), (2, 1));
    await_renewal(&server, "k", &hold);
    driver.release("a");
}
