//! `DLOCK.ABANDON`.

use crate::support::{Checks, Messages, blocked, start};
use dlock_harness::{PATIENCE, Server};
use std::time::{Duration, Instant};

#[test]
fn it_ends_a_wait_or_a_hold_and_refuses_a_late_request() {
    let server = Server::builder().config("notify-keyspace-events KEd").start();
    let mut conn = server.conn();
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.REENTER k a");
    let mut leaver = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    let mut next = blocked(&server, "DLOCK.ACQUIRE k c 600000 WAIT 600000");
    let mut events = Messages::events(&server);
    conn.expect("DLOCK.ABANDON k b => 1\nDLOCK.ABANDON k a => 1\nDLOCK.ABANDON k a => 0");
    leaver.expect_reply("null");
    next.expect_reply("token");
    events.expect(&["released k", "free k", "acquired k"]);
    conn.expect(
        "DLOCK.RELEASE k c => 0
         DLOCK.ACQUIRE k a 1000 => -ABANDONED
         DLOCK.MACQUIRE 2 other k b 1000 IDEMPOTENT SESSION s 1 => -ABANDONED
         DBSIZE => 0
         DLOCK.ACQUIRE other a 1000 => token
         SELECT 1
         DLOCK.ACQUIRE k a 1000 => token",
    );
    assert_eq!(conn.stat("abandoned_owners"), 2);
}

#[test]
fn several_keys_are_given_up_together_even_if_one_has_another_type() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.MACQUIRE 3 x y z a 600000
         SET z text
         DLOCK.MABANDON 3 x y z a => 1
         DLOCK.ABANDON z b => 0
         GET z => text
         DEL z => 1
         DBSIZE => 0
         DLOCK.ACQUIRE z a 1000 => -ABANDONED
         DLOCK.ACQUIRE z b 1000 => -ABANDONED",
    );
}

#[test]
fn a_minimum_hold_stays_only_if_its_grant_was_told() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE told a 1000 MINHOLD 600000
         DLOCK.ACQUIRE untold a 600000 MINHOLD 600000 SESSION s 1
         DLOCK.MABANDON 2 told untold a
         DLOCK.ACQUIRE told b 1000 => null
         DLOCK.ACQUIRE untold b 1000 => token",
    );
}

#[test]
fn a_million_owners_and_sessions_leave_memory_where_it_was() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k holder 600000");
    let used = |conn: &mut dlock_harness::Conn| conn.info_int("memory", "used_memory");
    // A script is many times quicker than a million requests.
    let script = "for n = 1, 10000 do redis.call('DLOCK.ABANDON', 'k', ARGV[1] .. '-' .. n) end";
    let (before, start) = (used(&mut conn), Instant::now());
    for batch in 0..100 {
        let reply =
            conn.call_args(&[b"EVAL", script.as_bytes(), b"0", batch.to_string().as_bytes()]);
        assert!(reply.is_null(), "{reply:?}");
    }
    if conn.stat("abandoned_owners") == 1_000_000 {
        conn.expect("DLOCK.ABANDON k holder => -TOOMANY\nEXISTS k => 0");
    }
    // Sessions end too soon for a million to exist at once. The core's tests have so many.
    conn.pipeline((0..50_000).map(|n| format!("DLOCK.POLL k s{n} 0 0")));
    while conn.stat("abandoned_owners") + conn.stat("sessions") > 0 {
        assert!(start.elapsed() < 3 * PATIENCE, "they are never forgotten");
        std::thread::sleep(Duration::from_millis(250));
    }
    assert!(start.elapsed() >= Duration::from_secs(60));
    conn.expect("DEL k\nDLOCK.ACQUIRE k 0-1 1000 => token");
    assert!(used(&mut conn) < before + 1_000_000, "{before}, and then {}", used(&mut conn));
}
