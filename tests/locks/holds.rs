//! Acquiring, nesting, renewing, checking and releasing one exclusive lock.

use crate::support::{Checks, Messages, assert_reply, blocked, close, start, start_for_bulk};
use dlock_harness::{Reply, wait_until};
use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

#[test]
fn a_lock_is_one_key_that_exists_only_while_it_is_held() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 => token
         TYPE k => dlock-key
         PTTL k => -1
         DBSIZE => 1
         DLOCK.ACQUIRE k b 600000 => null
         DLOCK.RELEASE k a => 0
         DBSIZE => 0
         DLOCK.INFO k => null
         DLOCK.ACQUIRE k b 600000 => token",
    );
}

#[test]
fn keys_and_databases_are_separate_locks() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 => token
         DLOCK.ACQUIRE K a 600000 => token
         SELECT 1
         DLOCK.CHECK k a => -NOTHELD
         DLOCK.ACQUIRE k b 600000 => token
         DLOCK.RELEASE k b => 0
         SELECT 0
         DLOCK.RELEASE k a => 0",
    );
}

#[test]
fn only_the_holder_can_touch_a_hold() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE held a 600000");
    for key in ["held", "free"] {
        conn.expect(&format!(
            "DLOCK.REENTER {key} A => -NOTHELD
             DLOCK.RENEW {key} A 900000 => -NOTHELD
             DLOCK.CHECK {key} A => -NOTHELD
             DLOCK.RELEASE {key} A => -NOTHELD
             DLOCK.CANCEL {key} A => 0"
        ));
    }
    conn.expect("DBSIZE => 1\nDLOCK.CHECK held a => 540000..600000\nDLOCK.RELEASE held a => 0");
}

#[test]
fn a_hold_belongs_to_its_owner_and_not_to_a_connection() {
    let (server, mut conn) = start();
    let mut first = server.conn();
    first.token("DLOCK.ACQUIRE k a 600000");
    close(&server, first);
    conn.expect("DLOCK.REENTER k a => 2");
}

#[test]
fn a_star_makes_a_fresh_uuid_v4_owner() {
    let (server, mut conn) = start();
    let mut owners = HashSet::new();
    let mut grant = conn.call("DLOCK.ACQUIRE k * 600000");
    for _ in 0..10 {
        let [token, owner] = grant.items() else { panic!("not a token and an owner: {grant:?}") };
        let (token, owner) = (token.int(), owner.text());
        let uuid = uuid::Uuid::parse_str(&owner).expect("a UUID");
        assert_eq!((uuid.get_version_num(), uuid.to_string()), (4, owner.clone()));
        conn.expect("DLOCK.ACQUIRE k * 600000 => null");
        let mut waiter = blocked(&server, "DLOCK.ACQUIRE k * 600000 WAIT 600000");
        conn.expect(&format!("DLOCK.RELEASE k {owner} TOKEN {token} => 0"));
        assert!(owners.insert(owner));
        grant = waiter.recv();
    }
}

#[test]
fn a_token_is_the_wall_clock_in_microseconds() {
    let (_server, mut conn) = start();
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as i64;
    let (before, token, after) = (now(), conn.token("DLOCK.ACQUIRE k a 600000"), now());
    assert!((before..=after).contains(&token), "{before} <= {token} <= {after}");
}

#[test]
fn tokens_rise_across_keys_modes_and_flushes() {
    let (_server, mut conn) = start_for_bulk();
    let mut tokens = Vec::new();
    for mode in ["", "SHARED", ""] {
        let lines = (0..1_000).map(|n| format!("DLOCK.ACQUIRE k{n} a 600000 {mode}"));
        tokens.extend(conn.pipeline(lines).iter().map(Reply::int));
        conn.ok("FLUSHALL");
    }
    assert!(tokens.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_script_reads_a_token_exactly() {
    let (_server, mut conn) = start();
    let source = b"return string.format('%d', redis.call('DLOCK.ACQUIRE', KEYS[1], 'a', 600000))";
    let token = conn.call_args(&[b"EVAL", source, b"1", b"k"]).text();
    assert_eq!(token, conn.holds("k")[0].token.to_string());
}

#[test]
fn nesting_keeps_the_token_and_needs_as_many_releases() {
    let (_server, mut conn) = start();
    let token = conn.token("DLOCK.ACQUIRE k a 600000");
    conn.expect(&format!(
        "DLOCK.REENTER k a => 2
         DLOCK.REENTER k a TOKEN {token} => 3
         DLOCK.RENEW k a 700000 TOKEN {token} => 700000
         DLOCK.RELEASE k a => 2
         DLOCK.RELEASE k a TOKEN {token} => 1
         DLOCK.ACQUIRE k b 600000 => null
         DLOCK.CHECK k a TOKEN {token} => 640000..700000
         DLOCK.RELEASE k a => 0
         DLOCK.RELEASE k a => -NOTHELD"
    ));
}

#[test]
fn a_lease_is_extended_and_never_shortened() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 200000 => token
         DLOCK.RENEW k a 400000 => 400000
         DLOCK.REENTER k a LEASE 600000 => 2
         DLOCK.CHECK k a => 540000..600000
         DLOCK.RENEW k a 1 => 540000..600000
         DLOCK.REENTER k a LEASE 1 => 3
         DLOCK.ACQUIRE k a 1 IDEMPOTENT => token
         DLOCK.RELEASE k a => 2
         DLOCK.CHECK k a => 540000..600000",
    );
}

#[test]
fn reenter_extends_by_the_last_lease_given() {
    let (_server, mut conn) = start();
    for (setup, lease) in [
        ("PING", 200_000),
        ("DLOCK.RENEW k a 400000", 400_000),
        ("DLOCK.REENTER k a LEASE 500000", 500_000),
        ("DLOCK.ACQUIRE k a 600000 IDEMPOTENT", 600_000),
    ] {
        conn.expect(&format!("DEL k\nDLOCK.ACQUIRE k a 200000\n{setup}"));
        wait_until("the lease to shrink", || conn.call("DLOCK.CHECK k a").int() < lease - 50);
        let sent = Instant::now();
        let left = conn.expect("DLOCK.REENTER k a\nDLOCK.CHECK k a").int();
        let least = lease - sent.elapsed().as_millis() as i64 - 1;
        assert!((least..=lease).contains(&left), "after {setup}: {left} ms left");
    }

    conn.expect("DLOCK.RENEW k a 1");
    wait_until("the lease to shrink", || conn.call("DLOCK.CHECK k a").int() < 599_950);
    conn.expect("DLOCK.REENTER k a\nDLOCK.CHECK k a => 540000..599950");
}

#[test]
fn a_lease_lasts_its_time_and_then_ends_at_any_depth() {
    let (_server, mut conn) = start();
    let sent = Instant::now();
    let replies =
        conn.multi(&["DLOCK.ACQUIRE k a 500", "DLOCK.REENTER k a", "DLOCK.REENTER k a LEASE 1"]);
    assert_eq!(replies[2], 3);
    conn.wait_until_gone("k");
    assert!(sent.elapsed() >= Duration::from_millis(500));
}

#[test]
fn a_renewed_hold_outlives_its_first_lease() {
    let (server, mut conn) = start();
    let mut events = Messages::events(&server);
    conn.multi(&["DLOCK.ACQUIRE k a 400", "DLOCK.RENEW k a 600000", "DLOCK.ACQUIRE later a 450"]);
    events.expect(&["acquired k", "acquired later", "expired later", "free later"]);
    conn.expect_lock("k", &["a"], &[]);
}

/// No timer runs inside `MULTI`, so here each command has to notice the end for itself.
#[test]
fn a_lease_that_has_run_out_is_over_for_every_command() {
    let (_server, mut conn) = start();
    for (line, pattern) in [
        ("DLOCK.CHECK k a", "-NOTHELD"),
        ("DLOCK.RENEW k a 600000", "-NOTHELD"),
        ("DLOCK.REENTER k a LEASE 600000", "-NOTHELD"),
        ("DLOCK.RELEASE k a", "-NOTHELD"),
        ("DLOCK.INFO k", "null"),
        ("DLOCK.ACQUIRE k a 600000", "token"),
        ("DLOCK.ACQUIRE k a 600000 IDEMPOTENT", "token"),
        ("DLOCK.ACQUIRE k a 600000 SHARED", "token"),
        ("DLOCK.ACQUIRE k b 600000", "token"),
    ] {
        let replies = conn.multi(&["DEL k", "DLOCK.ACQUIRE k a 5", "DEBUG SLEEP 0.01", line]);
        assert_reply(&replies[3], pattern, line);
        assert_ne!(replies[3], replies[1], "{line} revived the hold");
    }
}

#[test]
fn renew_never_replies_zero_as_the_cap_nears() {
    let (_server, mut conn) = start();
    // A pause of the server can skip the last millisecond, and that round shows nothing.
    wait_until("renewals from the last millisecond to the cap", || {
        conn.expect("DEL k");
        let renewals = std::iter::repeat_n("DLOCK.RENEW k a 2", 10_000);
        let replies = conn.pipeline(["DLOCK.ACQUIRE k a 2 MAXHOLD 2"].into_iter().chain(renewals));
        let (renewed, refused): (Vec<_>, Vec<_>) =
            replies[1..].iter().partition(|reply| reply.code() != Some("NOTHELD"));
        renewed.iter().for_each(|reply| assert_reply(reply, "1..2", "the time left"));
        renewed.last().is_some_and(|&reply| *reply == 1) && !refused.is_empty()
    });
}

#[test]
fn check_guards_the_later_writes_of_a_script() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let source = b"redis.call('DLOCK.CHECK', KEYS[1], ARGV[1]) return redis.call('INCR', KEYS[2])";
    let mut guarded = |owner| conn.call_args(&[b"EVAL", source, b"2", b"k", b"count", owner]);
    assert_eq!(guarded(b"b").code(), Some("NOTHELD"));
    assert_eq!(guarded(b"a"), 1);
}

#[test]
fn every_command_works_in_multi_and_in_scripts() {
    let (_server, mut conn) = start();
    let steps = [
        ("DLOCK.ACQUIRE k a 600000", "token"),
        ("DLOCK.ACQUIRE k a 600000", "-HELD"),
        ("DLOCK.REENTER k a", "2"),
        ("DLOCK.RENEW k a 700000", "700000"),
        ("DLOCK.CHECK k a", "640000..700000"),
        ("DLOCK.CANCEL k a", "0"),
        ("DLOCK.RELEASE k a", "1"),
        ("DLOCK.RELEASE k a", "0"),
        ("DLOCK.INFO k", "null"),
    ];
    let lines = steps.map(|step| step.0);
    for replies in [conn.multi(&lines), conn.script(&lines)] {
        assert_eq!(replies.len(), steps.len());
        for (reply, (line, pattern)) in replies.iter().zip(steps) {
            assert_reply(reply, pattern, line);
        }
    }
}

#[test]
fn commands_and_options_come_in_any_case_and_order() {
    let (_server, mut conn) = start();
    for options in [
        "shared limit 2 wait 5 maxhold 900000 autorenew idempotent",
        "Idempotent AutoRenew MaxHold 900000 Queue 5 ch Limit 2 Shared",
        "LIMIT 2 MAXHOLD 900000 WAIT 5 SHARED IDEMPOTENT AUTORENEW",
    ] {
        let token = conn.token(&format!("dlock.acquire k a 600000 {options}"));
        conn.expect(&format!(
            "DLock.Reenter k a depth 2 Token {token} lease 5 => 2
             dlock.renew k a 700000 autorenew token {token} => 700000
             dlock.check k a tOKEN {token} => 640000..700000
             dlock.info k count 1
             dlock.cancel k a => 0
             dlock.release k a token {token} depth 1 => 1
             dlock.release k a depth 0 token {token} => 0"
        ));
    }
}

#[test]
fn a_ticket_sale_on_32_connections_sells_exactly_the_stock() {
    let (server, mut conn) = start_for_bulk();
    conn.ok("SET stock 1000");
    let sell = |seller: usize| {
        let mut conn = server.conn();
        let mut sold = Vec::new();
        loop {
            let token = conn.token(&format!("DLOCK.ACQUIRE sale {seller} 600000 WAIT 600000"));
            let stock: i64 = conn.call("GET stock").text().parse().unwrap();
            if stock > 0 {
                conn.ok(&format!("SET stock {}", stock - 1));
                sold.push((token, stock));
            }
            conn.expect(&format!("DLOCK.RELEASE sale {seller} => 0"));
            if stock <= 0 {
                return sold;
            }
        }
    };
    let mut sales: Vec<_> = std::thread::scope(|scope| {
        let sellers: Vec<_> = (0..32).map(|seller| scope.spawn(move || sell(seller))).collect();
        sellers.into_iter().flat_map(|seller| seller.join().unwrap()).collect()
    });
    sales.sort();
    assert!(sales.iter().map(|sale| sale.1).eq((1..=1_000).rev()), "tickets follow token order");
    conn.expect("GET stock => 0\nEXISTS sale => 0");
}
