//! `MINHOLD`: room that stays taken after its hold has ended.

use crate::support::{Checks, Messages, blocked, start};
use std::time::{Duration, Instant};

#[test]
fn after_a_release_or_the_lease_the_room_is_taken_and_the_owner_has_nothing() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    for (take, cause) in [
        ("DLOCK.ACQUIRE k a 600000 MINHOLD 600000\nDLOCK.RELEASE k a => 0", "released k"),
        ("DLOCK.ACQUIRE k a 20 MINHOLD 600000", "expired k"),
        ("DLOCK.ACQUIRE k a 20 MINHOLD 600000 MAXHOLD 50 AUTORENEW", "expired k"),
    ] {
        conn.expect(take);
        events.expect(&["acquired k", cause]);
        conn.expect(
            "DLOCK.CHECK k a => -NOTHELD
             DLOCK.RENEW k a 1000 => -NOTHELD
             DLOCK.MRENEW 1 k a 1000 => -NOTHELD
             DLOCK.REENTER k a => -NOTHELD
             DLOCK.DOWNGRADE k a => -NOTHELD
             DLOCK.RELEASE k a => -NOTHELD
             DLOCK.MRELEASE 1 k a => [null]
             DLOCK.ACQUIRE k a 1000 => null
             DLOCK.ACQUIRE k a 1000 IDEMPOTENT => null
             DLOCK.ACQUIRE k a 1000 SHARED => null
             DLOCK.ACQUIRE k b 1000 SHARED => null",
        );
        assert_eq!(conn.holds("k")[0].depth, 0);
        let mut waiter = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
        conn.expect("DEL k => 1");
        waiter.expect_reply("token");
        conn.expect("DLOCK.RELEASE k b => 0");
        events.expect(&["free k", "acquired k", "released k", "free k"]);
    }
}

#[test]
fn the_room_is_given_up_at_the_minimum_with_one_more_event() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    let start = Instant::now();
    conn.multi(&["DLOCK.ACQUIRE k a 600000 MINHOLD 300", "DLOCK.RELEASE k a"]);
    conn.token("DLOCK.ACQUIRE k a 20 MINHOLD 300 WAIT 600000");
    assert!(start.elapsed() >= Duration::from_millis(300));
    conn.wait_until_gone("k");
    // The second minimum counts from its grant, and not from its request.
    assert!(start.elapsed() >= Duration::from_millis(600));
    events.expect(&["acquired k", "released k", "free k", "acquired k", "expired k", "free k"]);
    assert_eq!((conn.stat("expiries"), conn.stat("holds")), (1, 0));
}

#[test]
fn a_minimum_that_has_passed_keeps_nothing() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 MINHOLD 5 => token
         DEBUG SLEEP 0.01
         DLOCK.CHECK k a => 500000..600000
         DLOCK.RELEASE k a => 0
         EXISTS k => 0",
    );
}

#[test]
fn a_shared_hold_keeps_only_its_weight_and_a_resent_release_succeeds() {
    let (_server, mut conn) = start();
    let token = conn.token("DLOCK.ACQUIRE k a 600000 SHARED LIMIT 3 WEIGHT 2 MINHOLD 600000");
    conn.expect(&format!(
        "DLOCK.RELEASE k a TOKEN {token} DEPTH 0 => 0
         DLOCK.RELEASE k a TOKEN {token} DEPTH 0 => 0
         DLOCK.ACQUIRE k a 600000 SHARED => null
         DLOCK.ACQUIRE k b 600000 => null
         DLOCK.ACQUIRE k b 600000 SHARED LIMIT 3 WEIGHT 2 => null
         DLOCK.ACQUIRE k b 600000 SHARED LIMIT 3 => token"
    ));
}

#[test]
fn kept_room_ends_by_itself_after_a_rename_or_a_load() {
    let (_server, mut conn) = start();
    for (line, key) in [("RENAME k new", "new"), ("DEBUG RELOAD", "k")] {
        let start = Instant::now();
        let replies =
            conn.pipeline(["DLOCK.ACQUIRE k a 600000 MINHOLD 1000", "DLOCK.RELEASE k a", line]);
        assert_eq!(replies[2], "OK");
        conn.wait_until_gone(key);
        // A load goes by the wall clock, which may differ a little.
        assert!(start.elapsed() >= Duration::from_millis(990));
    }
}
