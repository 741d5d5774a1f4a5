//! `QUEUE`: waiting without a connection, with the outcome on a channel.

use crate::support::{Checks, Messages, blocked, close, start};
use dlock_harness::{Conn, Reply};
use std::time::{Duration, Instant};

#[test]
fn a_lock_that_can_be_had_now_is_replied_and_not_published() {
    let (server, mut conn) = start();
    let mut outcomes = Messages::on(&server, "ch");
    conn.token("DLOCK.ACQUIRE k a 600000 QUEUE 600000 ch");
    outcomes.expect(&[]);
}

#[test]
fn each_outcome_is_published_once_on_the_waiters_channel() {
    let (server, mut conn) = start();
    let (mut outcomes, mut others) = (Messages::on(&server, "ch"), Messages::on(&server, "other"));
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 => token
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch => null
         DLOCK.ACQUIRE k c 600000 QUEUE 600000 ch => null
         DLOCK.ACQUIRE k d 600000 QUEUE 600000 other => null",
    );
    let sent = Instant::now();
    conn.expect("DLOCK.ACQUIRE k e 600000 QUEUE 100 ch => null");
    outcomes.expect(&["0 timeout e k"]);
    assert!(sent.elapsed() >= Duration::from_millis(100));

    conn.expect("DLOCK.CANCEL k b => 1");
    outcomes.expect(&["0 cancelled b k"]);
    conn.expect("DLOCK.RELEASE k a => 0");
    outcomes.expect(&[&format!("{} granted c k", conn.holds("k")[0].token)]);
    conn.ok("SET k text");
    others.expect(&["0 wrongtype d k"]);
    outcomes.expect(&[]);
}

#[test]
fn a_granted_wait_does_not_time_out_later() {
    let (server, mut conn) = start();
    let mut outcomes = Messages::on(&server, "ch");
    conn.pipeline([
        "DLOCK.ACQUIRE k a 600000",
        "DLOCK.ACQUIRE k b 600000 QUEUE 400 ch",
        "DLOCK.RELEASE k a",
        "DLOCK.ACQUIRE k later 600000 QUEUE 450 ch",
    ]);
    outcomes.expect(&[&format!("{} granted b k", conn.holds("k")[0].token), "0 timeout later k"]);
}

#[test]
fn an_outcome_carries_any_bytes() {
    let (server, mut conn) = start();
    let (key, owner, channel): (&[u8], &[u8], &[u8]) =
        (b"a key\0\xff\r\n", b"\0\xfe\n", b"c \0\xfd");
    let mut subscriber = server.conn();
    subscriber.call_args(&[b"SUBSCRIBE", channel]);
    conn.call_args(&[b"DLOCK.ACQUIRE", key, b"a", b"600000"]);
    conn.call_args(&[b"DLOCK.ACQUIRE", key, owner, b"600000", b"QUEUE", b"1", channel]);
    assert_eq!(subscriber.recv().items()[2].bytes(), [b"0 timeout ", owner, b" ", key].concat());
}

#[test]
fn queue_is_refused_in_multi_and_scripts_and_for_owners_that_a_message_cannot_name() {
    let (_server, mut conn) = start();
    for setup in ["PING", "DLOCK.ACQUIRE k a 600000"] {
        conn.expect(&format!("{setup}\nDLOCK.ACQUIRE k * 600000 QUEUE 600000 ch => -ERR"));
        let spaced = conn.call_args(&[b"DLOCK.ACQUIRE", b"k", b"b c", b"9", b"QUEUE", b"9", b"ch"]);
        assert_eq!(spaced.code(), Some("ERR"));
        for run in [Conn::multi, Conn::script] {
            let replies = run(&mut conn, &["DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch"]);
            assert_eq!(replies[0].code(), Some("ERR"));
        }
    }
    conn.expect_lock("k", &["a"], &[]);
}

#[test]
fn a_connection_that_closes_loses_its_places_and_keeps_its_holds() {
    let (server, mut conn) = start();
    let mut leaver = server.conn();
    for key in ["k1", "k2", "k3"] {
        conn.token(&format!("DLOCK.ACQUIRE {key} a 600000"));
        leaver.expect(&format!("DLOCK.ACQUIRE {key} b 600000 QUEUE 600000 ch => null"));
        conn.expect(&format!("DLOCK.ACQUIRE {key} c 600000 QUEUE 600000 ch => null"));
    }
    conn.expect("DLOCK.RELEASE k1 a => 0");
    close(&server, leaver);
    conn.expect("DLOCK.RELEASE k2 a => 0");
    conn.expect_lock("k1", &["b"], &["c"]);
    conn.expect_lock("k2", &["c"], &[]);
    conn.expect_lock("k3", &["a"], &["c"]);
}

#[test]
fn a_place_passes_between_connections_channels_and_kinds_of_wait() {
    let (server, mut conn) = start();
    let (mut old, mut new) = (Messages::on(&server, "old"), Messages::on(&server, "new"));
    let mut first = server.conn();
    conn.token("DLOCK.ACQUIRE k a 600000");
    first.expect("DLOCK.ACQUIRE k b 600000 QUEUE 600000 old => null");
    conn.expect("DLOCK.ACQUIRE k c 600000 QUEUE 600000 ch => null");
    let mut second = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    conn.expect("DLOCK.ACQUIRE k b 600000 QUEUE 600000 new => null");
    second.expect_reply("null");
    close(&server, first);
    close(&server, second);
    conn.expect_lock("k", &["a"], &["b", "c"]);
    conn.expect("DLOCK.RELEASE k a => 0");
    new.expect(&[&format!("{} granted b k", conn.holds("k")[0].token)]);
    old.expect(&[]);
}

/// Redis 7.0 would put a message that is published during `EXEC` inside its reply.
#[test]
fn an_outcome_does_not_corrupt_the_exec_reply_of_a_resp3_subscriber() {
    let (_server, mut conn) = start();
    conn.expect(
        "HELLO 3
         SUBSCRIBE ch
         DLOCK.ACQUIRE k a 600000 => token
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch => null",
    );
    let replies = conn.multi(&["DLOCK.RELEASE k a", "EXISTS k"]);
    assert_eq!(replies, [Reply::Int(0), Reply::Int(1)]);
    let outcome = conn.recv().items()[2].text();
    assert_eq!(outcome, format!("{} granted b k", conn.holds("k")[0].token));
}

#[test]
fn the_server_takes_no_more_than_max_waiters() {
    let (server, mut conn) = start();
    conn.expect(
        "CONFIG SET dlock.max-waiters 2
         DLOCK.ACQUIRE k a 600000 => token
         DLOCK.ACQUIRE other a 600000 => token
         DLOCK.ACQUIRE other b 600000 QUEUE 600000 ch => null",
    );
    let _b = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    conn.expect(
        "DLOCK.ACQUIRE k c 600000 QUEUE 600000 ch => -QUEUEFULL
         DLOCK.ACQUIRE k c 600000 WAIT 600000 => -QUEUEFULL
         DLOCK.ACQUIRE k c 600000 => null
         DLOCK.ACQUIRE free c 600000 WAIT 600000 => token
         DLOCK.ACQUIRE other b 600000 QUEUE 500000 ch => null
         DLOCK.CANCEL other b => 1
         DLOCK.ACQUIRE k c 600000 QUEUE 600000 ch => null
         CONFIG SET dlock.max-waiters 1",
    );
    conn.expect_lock("k", &["a"], &["b", "c"]);
}
