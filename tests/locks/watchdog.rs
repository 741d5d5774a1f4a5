//! `MAXHOLD` and `AUTORENEW`.

use crate::support::{Checks, Messages, assert_reply, blocked, close, start};
use dlock_harness::{Conn, Server, wait_until};
use std::time::{Duration, Instant};

/// Short, yet long enough that a busy machine does not keep the server from renewing it.
const LEASE: i64 = 1_000;

fn acquire_renewing(key: &str) -> String {
    format!("DLOCK.ACQUIRE {key} a {LEASE} MAXHOLD 600000 AUTORENEW")
}

/// Fails if the lock is lost before it has been held for `leases` times its lease.
#[track_caller]
fn outlast(conn: &mut Conn, key: &str, leases: i64) {
    wait_until("the hold to age", || {
        let holds = conn.holds(key);
        let hold = holds.first().unwrap_or_else(|| panic!("{key} was not renewed"));
        assert!(hold.ttl_ms <= LEASE, "{hold:?}");
        hold.held_ms > leases * LEASE
    });
}

#[test]
fn nothing_renews_past_maxhold() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 200000 MAXHOLD 400000 => token
         DLOCK.CHECK k a => 140000..200000
         DEBUG SLEEP 0.02
         DLOCK.RENEW k a 900000 => 340000..399980
         DLOCK.REENTER k a LEASE 900000 => 2
         DLOCK.ACQUIRE k a 900000 IDEMPOTENT => token
         DLOCK.ACQUIRE k a 900000 IDEMPOTENT MAXHOLD 900000 => token
         DLOCK.RENEW k a 900000 AUTORENEW => 340000..399980
         DLOCK.CHECK k a => 340000..399980",
    );
}

#[test]
fn autorenew_needs_a_cap_and_a_real_connection() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 AUTORENEW => -ERR
         DLOCK.ACQUIRE k a 600001 MAXHOLD 600000 => -ERR
         DLOCK.ACQUIRE k a 600000 => token
         DLOCK.RENEW k a 900000 AUTORENEW => -ERR
         DLOCK.CHECK k a => 540000..600000
         DLOCK.ACQUIRE capped a 600000 MAXHOLD 600000 => token",
    );
    let lines = [&acquire_renewing("new"), "DLOCK.RENEW capped a 600000 AUTORENEW"];
    for (reply, line) in conn.script(&lines).iter().zip(lines) {
        assert_reply(reply, "-ERR", line);
    }
    conn.expect("EXISTS new => 0");
}

#[test]
fn a_short_lease_lasts_while_its_connection_does_and_ends_within_a_lease_of_it() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    let mut holder = server.conn();
    let id = holder.call("CLIENT ID").int();
    let token = holder.token(&acquire_renewing("k"));
    outlast(&mut conn, "k", 5);
    events.expect(&["acquired k"]);

    let killed = Instant::now();
    let replies =
        conn.multi(&[&format!("CLIENT KILL ID {id}"), &format!("DLOCK.CHECK k a TOKEN {token}")]);
    let left = replies[1].int();
    assert!(left + killed.elapsed().as_millis() as i64 >= LEASE / 2 - 1, "{left} ms left");
    assert!(left <= LEASE, "{left} ms left");
    let replies = conn.multi(&[&format!("DEBUG SLEEP {}", LEASE as f64 / 4e3), "DLOCK.CHECK k a"]);
    assert!(replies[1].code().is_some() || replies[1].int() <= left - LEASE / 4);
    events.expect(&["expired k", "free k"]);
}

#[test]
fn autorenew_stops_at_maxhold() {
    let (_server, mut conn) = start();
    let (sent, cap) = (Instant::now(), LEASE * 7 / 4);
    conn.token(&format!("DLOCK.ACQUIRE k a {LEASE} MAXHOLD {cap} AUTORENEW"));
    wait_until("the cap", || {
        let holds = conn.holds("k");
        assert!(holds.iter().all(|hold| hold.held_ms + hold.ttl_ms <= cap + 1), "{holds:?}");
        holds.is_empty()
    });
    assert!(sent.elapsed() >= Duration::from_millis(cap as u64));
}

#[test]
fn every_way_to_ask_for_autorenew_binds_it_to_that_connection() {
    let (server, mut conn) = start();
    let mut first = server.conn();
    conn.token("DLOCK.ACQUIRE waited gate 600000");
    let mut waiter = blocked(&server, &(acquire_renewing("waited") + " WAIT 600000"));
    conn.expect("DLOCK.RELEASE waited gate => 0");
    waiter.expect_reply("token");

    let mut holder = server.conn();
    first.expect(&[acquire_renewing("renewed"), acquire_renewing("resent")].join("\n"));
    holder.multi(&[&acquire_renewing("multi")]);
    holder.expect(&format!(
        "DLOCK.RENEW renewed a {LEASE} AUTORENEW => 1..{LEASE}
         {} IDEMPOTENT => token
         DLOCK.ACQUIRE late a {LEASE} MAXHOLD 600000 => token
         DLOCK.RENEW late a {LEASE} AUTORENEW => 1..{LEASE}
         {} SHARED => token
         DLOCK.ACQUIRE shared unwatched {LEASE} SHARED => token
         DLOCK.ACQUIRE queued gate 600000 => token
         {} QUEUE 600000 ch => null
         {} => token
         DLOCK.REENTER nested a => 2
         DLOCK.RENEW nested a {LEASE} => 1..{LEASE}
         DLOCK.RELEASE nested a => 1",
        acquire_renewing("resent"),
        acquire_renewing("shared"),
        acquire_renewing("queued"),
        acquire_renewing("nested"),
    ));
    first.expect("DLOCK.RELEASE queued gate => 0");
    close(&server, first);

    for key in ["waited", "renewed", "resent", "multi", "late", "shared", "queued", "nested"] {
        outlast(&mut conn, key, 2);
        conn.expect_lock(key, &["a"], &[]);
    }
    drop((holder, waiter));
    wait_until("every lease to end", || conn.call("DBSIZE") == 0);
}

#[test]
fn autorenew_does_not_pass_to_a_later_hold_of_the_same_owner() {
    let (_server, mut conn) = start();
    for (key, end) in [("released", "DLOCK.RELEASE released a"), ("broken", "DEL broken")] {
        let again = format!("DLOCK.ACQUIRE {key} a {LEASE} MAXHOLD 600000");
        conn.expect(&format!("{}\n{end}\n{again} => token", acquire_renewing(key)));
    }
    wait_until("both leases to end", || conn.call("DBSIZE") == 0);
}

#[test]
fn autorenew_stops_at_a_restart_until_it_is_asked_for_again() {
    let (mut server, mut conn) = start();
    for key in ["forgotten", "resumed"] {
        conn.token(&format!("DLOCK.ACQUIRE {key} a 8000 MAXHOLD 600000 AUTORENEW"));
    }
    conn.ok("SAVE");
    server.restart();
    let mut conn = server.conn();
    conn.expect(&format!("DLOCK.RENEW resumed a {LEASE} AUTORENEW => 1..8000"));
    conn.wait_until_gone("forgotten");
    outlast(&mut conn, "resumed", 4);
}

#[test]
fn a_tiny_lease_is_raised_within_maxhold() {
    let (_server, mut conn) = start();
    let replies = conn.multi(&[
        "DLOCK.ACQUIRE raised a 1 MAXHOLD 600000 AUTORENEW",
        "DLOCK.CHECK raised a",
        "DLOCK.ACQUIRE capped a 1 MAXHOLD 50 AUTORENEW",
        "DLOCK.CHECK capped a",
    ]);
    for (reply, most) in [(&replies[1], 103), (&replies[3], 50)] {
        assert_reply(reply, &format!("2..{most}"), "the time left");
    }
}

#[test]
fn renewals_of_a_tiny_lease_or_a_huge_key_write_at_a_bounded_rate() {
    for (key_length, lease) in [(1, "10"), (1 << 20, "50")] {
        let server = Server::builder().config("appendonly yes\nappendfsync no").start();
        let (mut conn, key) = (server.conn(), "k".repeat(key_length));
        let size = |conn: &mut Conn| conn.info_int("persistence", "aof_current_size") as usize;
        let acquire = format!("DLOCK.ACQUIRE {key} a {lease} MAXHOLD 600000 AUTORENEW");
        let (start, mut grants) = (Instant::now(), 0);
        // A hold that a pause has ended would write nothing, so it is taken again.
        wait_until("some renewals", || {
            if conn.stat("holds") == 0 {
                assert_reply(&conn.call(&acquire), "token", "the grant");
                grants += 1;
            }
            start.elapsed() > Duration::from_millis(1_500)
                && size(&mut conn) > 2 * (key_length + 150)
        });
        let written = size(&mut conn);

        let shortest_lease = 100 + 4 * (key_length / 1_024);
        let records = 2 * grants + start.elapsed().as_millis() as usize / (shortest_lease / 3);
        let most = records * (key_length + 150);
        assert!(written <= most, "a key of {key_length} bytes wrote {written}, over {most}");
    }
}
