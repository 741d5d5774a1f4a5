//! The four keyspace events.

use crate::support::{Checks, Messages, blocked, start};
use dlock_harness::{Conn, Server};
use std::time::{Duration, Instant};

#[test]
fn only_the_start_and_end_of_a_hold_fire_events() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    conn.expect(
        "DLOCK.ACQUIRE k a 600000
         DLOCK.REENTER k a
         DLOCK.RENEW k a 700000
         DLOCK.RELEASE k a => 1
         DLOCK.CHECK k a
         DLOCK.INFO k
         DLOCK.ACQUIRE k b 600000 WAIT 1 => null
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch
         DLOCK.CANCEL k b => 1
         DLOCK.RELEASE k b => -NOTHELD",
    );
    events.expect(&["acquired k"]);
    conn.expect("DLOCK.RELEASE k a => 0");
    events.expect(&["released k", "free k"]);
}

#[test]
fn the_keyspace_channel_has_the_events_of_its_key_and_database_and_no_others() {
    let (server, mut conn) = start();
    let mut keyspace = Messages::on(&server, "__keyspace@3__:k");
    let mut events = Messages::events(&server);
    conn.expect(
        "CONFIG SET notify-keyspace-events KEA
         SELECT 3
         DLOCK.ACQUIRE k a 600000
         DLOCK.RELEASE k a
         DLOCK.ACQUIRE k a 1",
    );
    let names = ["acquired", "released", "free", "acquired", "expired", "free"];
    for name in names {
        keyspace.expect_next(&[&format!("dlock.{name}")]);
        events.expect_next(&[&format!("{name} k@3")]);
    }
    keyspace.expect(&[]);
}

#[test]
fn an_abandoned_lease_ends_with_nobody_touching_the_key() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    let sent = Instant::now();
    conn.expect("DLOCK.ACQUIRE long a 600000\nDLOCK.ACQUIRE k a 150");
    events.expect_next(&["acquired long", "acquired k", "expired k"]);
    assert!(sent.elapsed() >= Duration::from_millis(150));
    events.expect(&["free k"]);
    conn.expect("EXISTS k => 0");
}

#[test]
fn free_comes_between_the_holds_of_a_hand_over() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k b 1 QUEUE 600000 ch");
    let _c = blocked(&server, "DLOCK.ACQUIRE k c 600000 WAIT 600000");
    let mut events = Messages::events(&server);
    conn.expect("DLOCK.RELEASE k a => 0");
    events.expect(&["released k", "free k", "acquired k", "expired k", "free k", "acquired k"]);
}

#[test]
fn a_shared_lock_is_free_only_after_its_last_hold() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 SHARED
         DLOCK.ACQUIRE k b 600000 SHARED
         DLOCK.ACQUIRE k c 1 SHARED",
    );
    events.expect(&["acquired k", "acquired k", "acquired k", "expired k"]);
    conn.expect("DLOCK.RELEASE k a => 0");
    events.expect(&["released k"]);
    conn.expect("DLOCK.RELEASE k b => 0");
    events.expect(&["released k", "free k"]);
}

#[test]
fn an_end_that_a_command_sees_before_the_timer_fires_its_events_once() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    for line in ["DLOCK.CHECK k a", "DLOCK.INFO k", "DLOCK.RELEASE k a", "DLOCK.RENEW k a 600000"] {
        conn.multi(&["DLOCK.ACQUIRE k a 1", "DEBUG SLEEP 0.005", line]);
        events.expect(&["acquired k", "expired k", "free k"]);
    }
    conn.multi(&["DLOCK.ACQUIRE k a 1", "DEBUG SLEEP 0.005", "DLOCK.ACQUIRE k b 600000"]);
    events.expect(&["acquired k", "expired k", "free k", "acquired k"]);
}

#[test]
fn events_keep_their_order_in_multi_and_scripts() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    let cycle = ["DLOCK.ACQUIRE k a 600000", "DLOCK.RELEASE k a"];
    for run in [Conn::multi, Conn::script] {
        run(&mut conn, &cycle.repeat(2));
        events.expect(&["acquired k", "released k", "free k"].repeat(2));
    }
}

#[test]
fn events_are_of_class_d() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    conn.expect("CONFIG SET notify-keyspace-events KEg$lshzxet\nDLOCK.ACQUIRE k a 1");
    conn.wait_until_gone("k");
    events.expect(&[]);
}

#[test]
fn the_log_says_when_notifications_are_off_and_the_setting_stays() {
    for (setting, warns) in [("", true), ("gE", true), ("d", true), ("dE", false), ("AK", false)] {
        let server =
            Server::builder().config(&format!("notify-keyspace-events {setting:?}")).start();
        let log = server.log();
        let mut own_lines = log.lines().filter(|line| line.contains("<dlock>"));
        assert_eq!(own_lines.any(|line| line.contains("notify-keyspace-events")), warns, "{log}");
        assert_eq!(server.conn().call("CONFIG GET notify-keyspace-events").items()[1], setting);
    }
}

#[test]
fn only_the_listed_events_are_published() {
    let mut server = Server::builder().config("dlock.events FREE  expired").start();
    let (mut conn, mut events) = (server.conn(), Messages::events(&server));
    let listed = |conn: &mut Conn| conn.call("CONFIG GET dlock.events").items()[1].text();
    assert_eq!(listed(&mut conn), "expired free");
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.RELEASE k a\nDLOCK.ACQUIRE x a 1");
    events.expect(&["free k", "expired x", "free x"]);

    let refusal = conn.expect("CONFIG SET dlock.events free,lost => -ERR");
    assert!(refusal.error().contains("acquired, released, expired and free"), "{refusal:?}");
    conn.expect("CONFIG SET dlock.events Released,acquired");
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.RELEASE k a\nDLOCK.ACQUIRE k b 600000\nSET k v");
    events.expect(&["acquired k", "released k", "acquired k"]);

    for value in ["released free", ""] {
        assert_eq!(conn.call_args(&[b"CONFIG", b"SET", b"dlock.events", value.as_bytes()]), "OK");
        conn.ok("CONFIG REWRITE");
        server.restart();
        conn = server.conn();
        assert_eq!(listed(&mut conn), value);
    }
    assert_eq!(listed(&mut Server::start().conn()), "acquired released expired free");
    let log = Server::builder().config("dlock.events lost").try_start().err().expect("a refusal");
    assert!(log.contains("dlock.events"), "{log}");
}
