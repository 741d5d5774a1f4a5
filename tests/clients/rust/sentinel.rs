//! Real failovers.

use crate::clients::support::*;
use dlock_client::ErrorKind;
use dlock_harness::{Sentinels, Server, wait_until};
use std::time::Duration;

fn service() -> (Server, Server, Sentinels) {
    let builder = Server::builder().config("dlock.failover-grace-ms 600000");
    let primary = builder.clone().start();
    let replica = builder.start_replica_of(primary.port());
    let sentinels = Sentinels::watch(&primary, 1, 1_000);
    (primary, replica, sentinels)
}

#[test]
fn holders_waiters_and_watchers_ride_through_the_death_of_the_primary() {
    let (mut primary, replica, sentinels) = service();
    let url = service_url(&sentinels);
    let guard = lock_at(&url).lease(Duration::from_secs(300)).acquire().unwrap();
    let waiter = enqueue(&primary, lock_at(&url));
    let mut command = script(&url, "", "echo $DLOCK_TOKEN");
    await_waiters(&primary, 2);
    let watch = Process::run(&url, "watch");
    watch.await_text("err", "watching");
    replica.catch_up_with(&primary);

    primary.kill();
    // The promotion closes every connection, so leave the replica alone until it is over.
    wait_until("the failover", || sentinels.primary_port() == replica.port());
    await_waiters(&replica, 2);
    watch.await_text("err", &format!("watching 127.0.0.1:{}", replica.port()));
    assert!(Process::run(&url, "status").exits(0, "").contains(guard.owner()));
    let token = guard.token().unwrap();
    guard.release().unwrap();
    watch.await_text("out", "released");

    replica.conn().ok("CONFIG SET dlock.failover-grace-ms 0");
    assert!(waiter.join().unwrap().unwrap().token().unwrap() > token);
    assert!(command.exits(0, "").trim().parse::<u64>().unwrap() > token);
    assert!(is_free(&replica));
}

#[test]
fn renewals_follow_a_forced_failover_and_outlive_the_sentinels() {
    let (primary, replica, mut sentinels) = service();
    // A hold that would end while the old primary may still grant is not renewed.
    let guard = lock_at(&service_url(&sentinels)).lease(LEASE * 14).acquire().unwrap();
    replica.catch_up_with(&primary);
    assert_eq!(sentinels.fail_over(), replica.port());
    await_renewal(&replica);

    let question = format!("SENTINEL GET-MASTER-ADDR-BY-NAME {}", Sentinels::SERVICE);
    let knows =
        |node: &Server| node.conn().call(&question).items()[1].text() == replica.port().to_string();
    wait_until("the Sentinels to agree", || sentinels.nodes.iter().all(knows));
    sentinels.nodes[0].freeze();
    script(&service_url(&sentinels), "--no-wait", "true").exits(1, "not acquired");
    sentinels.nodes.iter_mut().for_each(Server::kill);
    await_renewal(&replica);
    guard.release().unwrap();
    assert!(is_free(&replica));
}

#[test]
fn a_demoted_primary_leads_to_the_new_one_before_the_sentinels_do() {
    let builder = Server::builder().config("dlock.failover-grace-ms 0");
    let primary = builder.clone().start();
    let replica = builder.start_replica_of(primary.port());
    let mut sentinels = Sentinels::watch(&primary, 1, 600_000);
    let lock = lock_at(&service_url(&sentinels)).lease(LEASE * 2);
    let guard = lock.acquire().unwrap();
    let waiter = enqueue(&primary, lock);
    sentinels.nodes.iter_mut().for_each(Server::kill);
    primary.conn().ok(&format!("FAILOVER TO 127.0.0.1 {}", replica.port()));
    await_waiters(&replica, 1);
    await_renewal(&replica);
    guard.release().unwrap();
    waiter.join().unwrap().unwrap().release().unwrap();
    assert!(is_free(&replica));
}

#[test]
fn sentinels_have_their_own_password_and_explain_a_wrong_url() {
    let primary = Server::start();
    let sentinels = Sentinels::watch(&primary, 0, 60_000);
    let at = |rest: &str| lock_at(&url(sentinels.nodes[0].port(), rest));
    fails(at("").acquire(), ErrorKind::Invalid, "add ?sentinel=");
    fails(at("?sentinel=other").acquire(), ErrorKind::Unavailable, "no service named other");

    sentinels.nodes[0].conn().ok("ACL SETUSER finder on >secret +sentinel|get-master-addr-by-name");
    let as_finder = |password| {
        at(&format!("?sentinel=locks&sentinel_user=finder&sentinel_password={password}"))
    };
    fails(as_finder("wrong").acquire(), ErrorKind::Denied, "password");
    let guard = as_finder("secret").acquire().unwrap();
    assert_eq!(holder(&primary, "owner"), guard.owner());
}
