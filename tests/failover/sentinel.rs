//! Failovers under Sentinel. Each public case also runs in [`super::slow`], on stock timers.

use crate::failover::group::*;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::failover::service::Service;
use crate::support::Checks;
use dlock_harness::{Flavor, Sentinels, wait_until};

#[test]
fn a_primary_that_is_back_before_sentinel_notices_honours_its_promises() {
    let mut service = Service::start(Pace::Stock, 2, "");
    let long = take(&service.servers[0], "long", 120_000);
    let short = take(&service.servers[0], "short", 6_000);
    service.servers[0].restart();
    next_holder(&service.servers[0], "short", about(6_000)).assert_follows(&short);
    for server in &service.servers {
        wait_until("the long hold", || server.conn().call("EXISTS long") == 1);
        assert_kept(server, "long", &long);
    }
}

#[test]
fn a_primary_that_is_back_after_it_was_replaced_promises_nothing() {
    let mut service = Service::start(Pace::Quick, 1, "");
    service.servers[0].kill();
    service.wait_for_heir();
    service.doors[0].cut();
    service.servers[0].restart();
    let clients = [1_000, DAY_MS].map(|ms| Loyal::to(&service.servers[0], &ms.to_string(), ms));
    next_holder(&service.servers[1], "1000", Pace::Quick.grace_ms());
    service.servers[0].conn().expect("DLOCK.ACQUIRE k a 1000 => -NOREPLICAS");
    service.heal();
    service.wait_for_demotion();
    clients.into_iter().for_each(|client| assert!(client.finish().is_none()));
}

pub fn cut_off_primary(pace: Pace) {
    let service = Service::start(pace, 2, "");
    let old = &service.servers[0];
    let long = take(old, "long", DAY_MS);
    service.doors[0].silence();
    let ordinary = Loyal::to(old, "ordinary", pace.ordinary_ms());
    let unconfirmed = Loyal::to(old, "unconfirmed", 120_000);
    let heir = service.wait_for_heir();
    let next = ["ordinary", "unconfirmed"].map(|key| next_holder(heir, key, pace.grace_ms()));
    // It now gets the hellos that were sent to it before the failover.
    service.heal();
    service.wait_for_demotion();
    ordinary.assert_gave_way_to(&next[0]);
    unconfirmed.assert_gave_way_to(&next[1]);
    assert_kept(heir, "long", &long);
}

#[test]
fn a_primary_that_is_cut_off_with_a_client_stops_promising_in_time() {
    cut_off_primary(Pace::Quick);
}

pub fn frozen_primary(pace: Pace) {
    let service = Service::start(pace, 1, "");
    let (old, conns) = (&service.servers[0], open_conns(&service.servers[0]));
    let long = take(old, "{b}long", DAY_MS);
    old.freeze();
    let heir = service.wait_for_heir();
    next_holder(heir, "{b}new", pace.grace_ms());
    assert_wakes_without_promising(old, conns, pace.ordinary_ms());
    assert_kept(heir, "{b}long", &long);
}

#[test]
fn a_frozen_primary_promises_nothing_when_it_wakes() {
    frozen_primary(Pace::Quick);
}

pub fn ordered_failover(pace: Pace) {
    let service = Service::start(pace, 1, "");
    // With these, the old primary is demoted only 11 s after the promotion.
    service.use_stock_periods();
    let (old, heir) = (&service.servers[0], service.fail_over());
    let ordinary = Loyal::to(old, "ordinary", pace.ordinary_ms());
    let long = Loyal::to(old, "long", 60_000);
    let next = ["ordinary", "long"].map(|key| next_holder(heir, key, pace.grace_ms()));
    service.wait_for_demotion();
    long.assert_gave_way_to(&next[1]);
    ordinary.assert_gave_way_to(&next[0]);
}

#[test]
fn sentinel_failover_covers_a_client_that_stays_on_the_old_primary() {
    ordered_failover(Pace::Quick);
}

pub fn long_lease_in_flight(pace: Pace) {
    let mut service = Service::start(pace, 1, "");
    let old = &service.servers[0];
    let kept = take(old, "kept", 120_000);
    // The Sentinels too, or they would vouch, and a slow test would see the replica dropped.
    service.doors[0].silence();
    let client = Loyal::to(old, "lost", 120_000).wait_for_hold(old);
    let_run(old, 200);
    service.servers[0].kill();
    let heir = service.wait_for_heir();
    client.assert_gave_way_to(&next_holder(heir, "lost", pace.grace_ms()));
    assert_kept(heir, "kept", &kept);
}

#[test]
fn a_long_lease_that_has_not_reached_the_replica_was_not_promised() {
    long_lease_in_flight(Pace::Quick);
}

pub fn cut_off_with_a_replica(pace: Pace) {
    let service = Service::start(pace, 2, CONFIRMED);
    service.cut_from_sentinels(0);
    service.cut_from_sentinels(2);
    let (old, heir) = (&service.servers[0], service.wait_for_heir());
    wait_for_replicas(old, 1);
    let ordinary = Loyal::to(old, "ordinary", pace.ordinary_ms());
    let long = Loyal::to(old, "long", 120_000);
    // Longer than a primary with no manager waits for a lost replica.
    let_run(old, 6_000);
    service.heal();
    service.wait_for_demotion();
    ordinary.assert_gave_way_to(&next_holder(heir, "ordinary", pace.grace_ms()));
    long.assert_gave_way_to(&next_holder(heir, "long", 0));
}

#[test]
fn a_primary_that_is_cut_off_from_the_sentinels_cannot_confirm_with_its_other_replica() {
    cut_off_with_a_replica(Pace::Quick);
}

pub fn failover_after_a_long_lease(pace: Pace) {
    let service = Service::start(pace, 2, CONFIRMED);
    let released = take_and_release(&service.servers[0], "released", DAY_MS);
    let held = take(&service.servers[0], "held", DAY_MS);
    // Or the failover might lose nothing, and end on proof.
    let _writer = Loyal::to(&service.servers[0], "busy", 1_000);
    let heir = service.fail_over();
    next_holder(heir, "released", pace.grace_ms()).assert_follows(&released);
    assert_kept(heir, "held", &held);
    heir.conn().expect(&format!("DLOCK.RENEW held a {DAY_MS} => 86000000..86500000"));
}

#[test]
fn a_lease_of_a_day_does_not_lengthen_the_grace_of_a_sentinel_failover() {
    failover_after_a_long_lease(Pace::Quick);
}

#[test]
fn a_dead_primary_is_replaced_with_no_grace_if_holds_are_confirmed() {
    let mut service = Service::start(Pace::Quick, 2, &format!("{LONG_GRACE}\n{CONFIRMED}"));
    let held = take(&service.servers[0], "k", 300_000);
    service.servers[0].kill();
    let heir = service.wait_for_heir();
    assert_grace_ends(heir);
    assert_kept(heir, "k", &held);
}

/// `order` makes the only replica the primary.
fn assert_planned_failover_leaves_no_grace(order: impl FnOnce(&Service)) {
    let service = Service::start(Pace::Quick, 1, LONG_GRACE);
    // A Sentinel undoes a change of role that it has not made, after four periods.
    service.tell_sentinels("SENTINEL DEBUG publish-period 2000");
    let held = take(&service.servers[0], "k", DAY_MS);
    order(&service);
    wait_until("the promotion", || service.sentinels.primary_port() == service.doors[1].port());
    assert_grace_ends(&service.servers[1]);
    assert_kept(&service.servers[1], "k", &held);
}

#[test]
fn a_failover_in_a_pause_leaves_no_grace() {
    assert_planned_failover_leaves_no_grace(|service| {
        let mut old = service.servers[0].conn();
        old.ok("CLIENT PAUSE 600000 WRITE");
        service.servers[1].catch_up_with(&service.servers[0]);
        service.fail_over();
        old.ok(&format!("REPLICAOF 127.0.0.1 {}", service.doors[1].port()));
        old.ok("CLIENT UNPAUSE");
    });
}

#[test]
fn a_coordinated_failover_leaves_no_grace() {
    assert_planned_failover_leaves_no_grace(|service| {
        let mut order = format!("SENTINEL FAILOVER {}", Sentinels::SERVICE);
        // Valkey has one command for these two.
        if service.servers[0].flavor() >= Flavor::Valkey(9, 0) {
            order += " COORDINATED";
        } else {
            service.servers[0].conn().ok("FAILOVER");
            service.wait_for_demotion();
        }
        wait_until("a fit replica", || service.sentinels.nodes[0].conn().call(&order) == "OK");
    });
}
