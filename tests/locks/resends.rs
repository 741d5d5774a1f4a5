//! `IDEMPOTENT`, `DEPTH` and `TOKEN`, which make it safe to send a command twice.

use crate::support::{Checks, Messages, block, start, start_for_bulk};

#[test]
fn an_idempotent_resend_applies_only_its_lease_and_fires_no_event() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    let token = conn.token("DLOCK.ACQUIRE k a 200000 IDEMPOTENT");
    conn.expect(&format!(
        "DLOCK.REENTER k a => 2
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch => null
         DLOCK.ACQUIRE k a 400000 IDEMPOTENT MAXHOLD 500000 WAIT 600000 => {token}
         DLOCK.CHECK k a => 340000..400000
         DLOCK.RENEW k a 900000 => 900000
         DLOCK.ACQUIRE k c 400000 IDEMPOTENT => null
         DLOCK.RELEASE k a => 1"
    ));
    conn.expect_lock("k", &["a"], &["b"]);
    events.expect(&["acquired k"]);
}

#[test]
fn an_idempotent_resend_is_not_judged_by_the_limit_that_it_filled() {
    let (_server, mut conn) = start();
    let acquire = "DLOCK.ACQUIRE k a 600000 SHARED LIMIT 1 IDEMPOTENT";
    assert_eq!(conn.token(acquire), conn.token(acquire));
}

#[test]
fn a_second_acquire_is_refused_with_directions() {
    let (_server, mut conn) = start();
    for (key, mode) in [("exclusive", ""), ("shared", "SHARED")] {
        conn.token(&format!("DLOCK.ACQUIRE {key} a 600000 {mode}"));
        for wait in ["", "WAIT 600000", "QUEUE 600000 ch"] {
            let held = conn.expect(&format!("DLOCK.ACQUIRE {key} a 900000 {mode} {wait} => -HELD"));
            assert!(held.error().contains("REENTER") && held.error().contains("IDEMPOTENT"));
        }
        conn.expect(&format!("DLOCK.CHECK {key} a => 540000..600000\nDLOCK.RELEASE {key} a => 0"));
    }
}

#[test]
fn depth_takes_one_step_or_none() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 => token
         DLOCK.REENTER k a DEPTH 3 LEASE 900000 => -WRONGDEPTH
         DLOCK.RELEASE k a DEPTH 2 => -WRONGDEPTH
         DLOCK.RELEASE k a DEPTH 1 => 1
         DLOCK.REENTER k a DEPTH 2 => 2
         DLOCK.REENTER k a DEPTH 2 => 2
         DLOCK.REENTER k a DEPTH 3 => 3
         DLOCK.REENTER k a DEPTH 2 => -WRONGDEPTH
         DLOCK.RELEASE k a DEPTH 1 => -WRONGDEPTH
         DLOCK.RELEASE k a DEPTH 0 => -WRONGDEPTH
         DLOCK.CHECK k a => 540000..600000
         DLOCK.RELEASE k a DEPTH 2 => 2
         DLOCK.RELEASE k a DEPTH 2 => 2
         DLOCK.RELEASE k a DEPTH 1 => 1
         DLOCK.RELEASE k a DEPTH 0 => 0
         EXISTS k => 0",
    );
}

#[test]
fn only_a_final_release_with_token_and_depth_can_be_repeated() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    let token = conn.token("DLOCK.ACQUIRE k a 600000");
    let release = format!("DLOCK.RELEASE k a TOKEN {token} DEPTH 0 => 0");
    conn.expect(&format!(
        "{release}
         {release}
         DLOCK.RELEASE k a => -NOTHELD
         DLOCK.RELEASE k a DEPTH 0 => -NOTHELD
         DLOCK.RELEASE k a TOKEN {token} => -NOTHELD
         DLOCK.RELEASE k a TOKEN {token} DEPTH 1 => -NOTHELD
         DLOCK.RELEASE k a TOKEN {} DEPTH 0 => -NOTHELD
         DLOCK.RELEASE k b TOKEN {token} DEPTH 0 => -NOTHELD
         DLOCK.RELEASE other a TOKEN {token} DEPTH 0 => -NOTHELD
         DLOCK.ACQUIRE k a 600000 => token
         {release}",
        token + 1
    ));
    conn.expect_lock("k", &["a"], &[]);
    events.expect(&["acquired k", "released k", "free k", "acquired k"]);
}

#[test]
fn a_hold_that_ended_in_another_way_is_not_remembered() {
    let (_server, mut conn) = start();
    for (lease, end) in [(1, "PING"), (600_000, "DEL k"), (600_000, "DLOCK.RELEASE k a")] {
        let token = conn.token(&format!("DLOCK.ACQUIRE k a {lease}"));
        conn.expect(end);
        conn.wait_until_gone("k");
        conn.expect(&format!("DLOCK.RELEASE k a TOKEN {token} DEPTH 0 => -NOTHELD"));
    }
}

#[test]
fn the_last_65536_final_releases_are_remembered() {
    let (_server, mut conn) = start_for_bulk();
    let source = b"local token
        for _ = 1, ARGV[1] do
            token = string.format('%d', redis.call('DLOCK.ACQUIRE', KEYS[1], 'a', 600000))
            redis.call('DLOCK.RELEASE', KEYS[1], 'a', 'TOKEN', token, 'DEPTH', 0)
        end
        return token";
    let mut cycle = |times| conn.call_args(&[b"EVAL", source, b"1", b"k", times]).text();
    let [forgotten, oldest, newest] = [cycle(b"1"), cycle(b"1"), cycle(b"65535")];
    conn.expect(&format!(
        "DLOCK.RELEASE k a TOKEN {forgotten} DEPTH 0 => -NOTHELD
         DLOCK.RELEASE k a TOKEN {newest} DEPTH 0 => 0
         DLOCK.RELEASE k a TOKEN {oldest} DEPTH 0 => 0"
    ));
}

#[test]
fn a_delayed_command_cannot_touch_a_later_hold_of_the_same_owner() {
    let (_server, mut conn) = start();
    let old = conn.token("DLOCK.ACQUIRE k a 600000");
    conn.expect(&format!(
        "DLOCK.RELEASE k a => 0
         DLOCK.ACQUIRE k a 600000 => token
         DLOCK.REENTER k a TOKEN {old} => -NOTHELD
         DLOCK.REENTER k a TOKEN {old} DEPTH 5 => -NOTHELD
         DLOCK.RENEW k a 900000 TOKEN {old} => -NOTHELD
         DLOCK.CHECK k a TOKEN {old} => -NOTHELD
         DLOCK.RELEASE k a TOKEN {old} => -NOTHELD
         DLOCK.RELEASE k a TOKEN {old} DEPTH 0 => -NOTHELD
         DLOCK.CHECK k a => 540000..600000
         DLOCK.RELEASE k a => 0"
    ));
}

#[test]
fn a_grant_stands_though_its_waiter_is_killed_before_the_reply() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 30000");
    let mut waiter = server.conn();
    let kill = format!("CLIENT KILL ID {}", waiter.call("CLIENT ID").int());
    let _waiter = block(&server, waiter, "DLOCK.ACQUIRE k b 30000 WAIT 600000");
    assert_eq!(conn.multi(&["DLOCK.RELEASE k a", &kill])[1], 1);
    conn.expect_lock("k", &["b"], &[]);
    assert_eq!(conn.token("DLOCK.ACQUIRE k b 600000 IDEMPOTENT"), conn.holds("k")[0].token);
}
