//! One fault at a time, at the moment when it matters.

use super::world::*;
use crate::error::ErrorKind;
use crate::machine::{Engine, Standing, Terms};
use std::time::Duration;

const FOREVER: Duration = Duration::MAX;
const MINUTE: Duration = Duration::from_secs(60);

fn lease(time: Duration) -> Terms {
    Terms { asked_lease: Some(time), ..Terms::default() }
}

/// Two clients, of which the first holds the lock on these terms.
fn held(terms: Terms) -> (World, Call) {
    let mut world = World::new(2);
    let holder = world.acquire(0, terms, Duration::ZERO);
    world.pass(HOP * 2);
    assert!(world.holds(&holder));
    (world, holder)
}

#[test]
fn a_short_hold_costs_two_commands() {
    let (mut world, holder) = held(Terms::default());
    world.pass(ms(90));
    world.tell(&holder, Engine::forget);
    world.pass(MINUTE);
    assert_eq!(world.sent, ["ACQUIRE", "RELEASE"]);
    assert!(world.is_clean());
}

#[test]
fn an_hour_s_wait_is_asked_for_once_and_its_grant_renewed_for_the_drift() {
    let (mut world, holder) = held(Terms::default());
    let waiter = world.acquire(1, lease(ms(3_000)), FOREVER);
    world.pass(MINUTE * 60);
    assert_eq!(world.count("ACQUIRE"), 2);
    assert!((360..380).contains(&world.count("RENEW")), "{}", world.count("RENEW"));
    world.tell(&holder, Engine::forget);
    world.pass(HOP * 5);
    assert!(world.holds(&waiter));
    assert_eq!(world.count("ACQUIRE"), 3);
}

#[test]
fn an_outcome_that_overtakes_its_reply_is_used() {
    let (mut world, holder) = held(Terms::default());
    world.pass(ms(200));
    world.network = once("ACQUIRE", Way::Back, Some(ms(2_000)));
    let waiter = world.acquire(0, Terms::default(), FOREVER);
    world.pass(ms(10));
    world.tell(&holder, Engine::forget);
    world.pass(ms(10));
    assert!(world.holds(&waiter));
    world.pass(MINUTE);
    assert!(world.holds(&waiter));
    assert_eq!(world.count("ACQUIRE"), 2);
}

#[test]
fn an_acquire_that_lands_after_the_release_takes_nothing() {
    let mut world = World::new(1);
    world.network = once("ACQUIRE", Way::There, Some(ms(50_000)));
    let holder = world.acquire(0, lease(MINUTE * 60), FOREVER);
    world.pass(TIMEOUT);
    assert!(world.holds(&holder));
    world.tell(&holder, Engine::forget);
    world.pass(MINUTE);
    assert!(world.is_clean());
}

#[test]
fn a_revocation_is_heard_while_a_renewal_is_stuck_and_only_the_release_frees_the_lock() {
    let (mut world, holder) = held(Terms::default());
    world.network = once("RENEW", Way::There, None);
    world.pass(ms(10_000));
    assert_eq!(world.count("RENEW"), 1);
    world.server.revoke();
    world.pass(HOP * 2);
    assert!(!world.holds(&holder));
    world.pass(TIMEOUT);
    assert!(!world.server.is_free());
    world.tell(&holder, Engine::leave);
    world.pass(HOP * 2);
    assert!(world.server.is_free());
    assert_eq!(world.report(&holder).unwrap().unwrap_err().kind(), ErrorKind::Lost);
}

#[test]
fn a_lapse_is_final_although_the_server_has_renewed_the_hold() {
    let (mut world, holder) = held(lease(ms(3_000)));
    world.network = Box::new(|_, way| (way == Way::There).then_some(HOP));
    world.pass(ms(2_970));
    assert_eq!(world.prognosis(&holder).kind(), ErrorKind::Unconfirmed);
    world.network = Box::new(|_, _| Some(HOP));
    world.pass(ms(1_000));
    assert!(!world.holds(&holder) && !world.server.is_free());
}

#[test]
fn renewal_stops_at_the_cap() {
    let (mut world, holder) = held(Terms { max_hold: Some(MINUTE), ..Terms::default() });
    world.pass(ms(59_000));
    assert!(world.holds(&holder));
    world.pass(ms(1_000));
    assert!(world.prognosis(&holder).to_string().contains("maximum hold"));
    assert_eq!(world.count("RENEW"), 4);
}

#[test]
fn waiters_whose_session_has_ended_queue_again_in_their_order() {
    let (mut world, mut holder) = held(lease(MINUTE * 60));
    let waiters = [(); 5].map(|()| world.acquire(1, Terms::default(), FOREVER));
    world.network = Box::new(|verb, _| (verb != "POLL").then_some(HOP));
    world.pass(ms(7_000));
    assert_eq!(world.server.engine.waiter_count(), 0);
    world.network = Box::new(|_, _| Some(HOP));
    world.pass(TIMEOUT);
    for waiter in waiters {
        world.tell(&holder, Engine::forget);
        world.pass(HOP * 5);
        assert!(world.holds(&waiter));
        holder = waiter;
    }
}

#[test]
fn every_call_ends_in_time_on_a_silent_network_and_is_undone_later() {
    let (mut world, holder) = held(lease(MINUTE * 60));
    world.network = Box::new(|_, way| (way == Way::There).then_some(HOP));
    let waiter = world.acquire(1, lease(MINUTE * 60), ms(4_000));
    world.tell(&holder, Engine::downgrade);
    world.pass(TIMEOUT);
    assert_eq!(world.report(&holder).unwrap().unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(matches!(world.standing(&waiter), Standing::Failed(error) if error.is_transient()));
    world.network = Box::new(|_, _| None);
    world.tell(&holder, Engine::leave);
    world.pass(TIMEOUT);
    assert_eq!(world.report(&holder).unwrap().unwrap_err().kind(), ErrorKind::Unavailable);
    [holder, waiter].iter().for_each(|call| world.tell(call, Engine::forget));
    world.pass(ms(40_000));
    world.network = Box::new(|_, _| Some(HOP));
    world.pass(TIMEOUT * 2);
    assert!(world.is_clean());
}

#[test]
fn a_downgrade_whose_reply_is_lost_lets_a_reader_in_and_is_still_followed() {
    let (mut world, holder) = held(lease(MINUTE * 60));
    let reader = world.acquire(1, Terms { shared: true, ..Terms::default() }, FOREVER);
    world.network = once("DOWNGRADE", Way::Back, None);
    world.tell(&holder, Engine::downgrade);
    world.pass(TIMEOUT);
    assert!(world.report(&holder).unwrap().is_ok() && world.holds(&holder) && world.holds(&reader));
    world.server.revoke();
    world.pass(HOP * 2);
    assert!(!world.holds(&holder));
}
