//! `HOLDING`, and the `DEADLOCK` that it makes possible.

use crate::support::{Checks, blocked, start, start_for_bulk};

#[test]
fn the_request_that_would_close_a_cycle_is_refused_and_the_others_wait_on() {
    for length in [1, 2, 3, 100] {
        let (_server, mut conn) = start();
        // Each acquisition has an owner of its own, so only the tokens tie them together.
        let tokens: Vec<_> = (0..length)
            .map(|n| conn.token(&format!("DLOCK.ACQUIRE k{n} held{n} 600000")))
            .collect();
        for (n, token) in tokens.iter().enumerate().skip(1) {
            let holding = format!("HOLDING 1 {token}");
            conn.expect(&format!(
                "DLOCK.ACQUIRE k{} o{n} 600000 QUEUE 600000 ch {holding} => null",
                n - 1
            ));
        }
        let (last, holding) = (length - 1, format!("HOLDING 2 7 {}", tokens[0]));
        for wait in ["WAIT 600000", "QUEUE 600000 ch", "KEEP 300000 WAIT 600000"] {
            conn.expect(&format!(
                "DLOCK.ACQUIRE k{last} closer 1000 {wait} {holding} => -DEADLOCK
                 DLOCK.MACQUIRE 2 free k{last} closer 1000 {wait} {holding} => -DEADLOCK"
            ));
        }
        let refusal =
            conn.call(&format!("DLOCK.ACQUIRE k{last} closer 1000 WAIT 600000 {holding}"));
        assert!(!refusal.error().contains("k0") && !refusal.error().contains("held0"));
        conn.expect(&format!("DLOCK.ACQUIRE k{last} closer 1000 {holding} => null"));
        conn.expect("DLOCK.INFO free => null");
        assert_eq!(conn.stat("waiters"), last as i64);
        conn.expect("DLOCK.RELEASE k0 held0 => 0");
        conn.expect_lock("k0", &["o1"][..last.min(1)], &[]);
    }
}

#[test]
fn a_cycle_may_run_through_readers_several_keys_and_the_queue() {
    let (server, mut conn) = start();
    let a = conn.token("DLOCK.MACQUIRE 2 w x a 600000 SHARED");
    let b = conn.token("DLOCK.ACQUIRE y b 600000");
    let _writer = blocked(&server, "DLOCK.MACQUIRE 2 x z writer 600000 WAIT 600000");
    // It waits only for the writer's place on the free `z`.
    let _b = blocked(&server, &format!("DLOCK.ACQUIRE z b 600000 WAIT 600000 HOLDING 1 {b}"));
    conn.expect(&format!(
        "DLOCK.ACQUIRE y a 1000 SHARED WAIT 600000 HOLDING 1 {a} => -DEADLOCK
         DLOCK.ACQUIRE w upgrade 1000 WAIT 600000 HOLDING 1 {a} => -DEADLOCK"
    ));
}

#[test]
fn what_is_no_deadlock_is_not_reported() {
    let (_server, mut conn) = start();
    let [a, b, ended] =
        ["x a", "y b", "z a"].map(|it| conn.token(&format!("DLOCK.ACQUIRE {it} 600000")));
    let permit = conn.token("DLOCK.ACQUIRE permits a 600000 SHARED LIMIT 2");
    conn.expect(&format!(
        "DLOCK.RELEASE z a => 0
         DLOCK.ACQUIRE z later 600000 HOLDING 0 => token
         DLOCK.ACQUIRE z a 1000 WAIT 1 HOLDING 2 {ended} 7 => null
         DLOCK.ACQUIRE permits other 600000 SHARED LIMIT 2 => token
         DLOCK.ACQUIRE permits a2 1000 SHARED LIMIT 2 WAIT 1 HOLDING 1 {permit} => null"
    ));
    let wait = |reply| format!("DLOCK.ACQUIRE y a 1000 WAIT 1 HOLDING 1 {a} => {reply}");
    for (options, reply) in [
        ("QUEUE 600000 ch".into(), "null"),
        (format!("QUEUE 600000 ch HOLDING 1 {b}"), "-DEADLOCK"),
        ("QUEUE 600000 ch".into(), "null"),
        (format!("KEEP 300000 WAIT 1 HOLDING 1 {b}"), "null"),
    ] {
        conn.expect(&format!("DLOCK.ACQUIRE x b 1000 {options} => null\n{}", wait(reply)));
    }
    conn.expect(&format!(
        "DLOCK.ACQUIRE x b 1000 QUEUE 600000 ch HOLDING 1 {b} => null
         DLOCK.CANCEL x b => 1
         {}",
        wait("null")
    ));
}

#[test]
fn a_hold_that_has_ended_under_its_minimum_is_no_part_of_a_cycle() {
    let (_server, mut conn) = start();
    let token = conn.token("DLOCK.ACQUIRE k a 600000 MINHOLD 600000");
    conn.expect(&format!(
        "DLOCK.RELEASE k a\nDLOCK.ACQUIRE k b 1000 WAIT 1 HOLDING 1 {token} => null"
    ));
}

#[test]
fn a_request_goes_ahead_only_of_waiters_that_its_holds_block() {
    let (server, mut conn) = start();
    let [a, other] =
        ["x", "unrelated"].map(|key| conn.token(&format!("DLOCK.ACQUIRE {key} a 600000 SHARED")));
    let mut writer = blocked(&server, "DLOCK.MACQUIRE 3 x y z writer 600000 WAIT 600000");
    conn.expect(&format!(
        "DLOCK.ACQUIRE x again 600000 SHARED => null
         DLOCK.ACQUIRE x again 600000 SHARED HOLDING 1 {other} => null
         DLOCK.ACQUIRE x again 600000 SHARED HOLDING 1 {a} => token
         DLOCK.ACQUIRE y a 600000 HOLDING 1 {other} => null
         DLOCK.MACQUIRE 2 y z a 600000 WAIT 600000 HOLDING 1 {a} => token"
    ));
    conn.expect_lock("y", &["a"], &["writer"]);
    conn.expect("DLOCK.MRELEASE 3 x y z a => [0,0,0]\nDLOCK.RELEASE x again => 0");
    writer.expect_reply("token");
}

#[test]
fn the_same_names_in_another_database_make_no_cycle() {
    let (_server, mut conn) = start();
    let a = conn.token("DLOCK.ACQUIRE x a 600000");
    conn.expect(&format!(
        "SELECT 1
         DLOCK.ACQUIRE x b 600000 => token
         DLOCK.ACQUIRE x a 1000 WAIT 1 HOLDING 1 {a} => null"
    ));
}

#[test]
fn a_cycle_that_is_too_long_to_search_ends_by_the_time_limit() {
    const LENGTH: usize = 12_000;
    let (_server, mut conn) = start_for_bulk();
    let tokens = conn.pipeline((0..LENGTH).map(|n| format!("DLOCK.ACQUIRE k{n} held 600000")));
    let wait = |n: usize, how: &str| {
        format!("DLOCK.ACQUIRE k{} next 1000 {how} HOLDING 1 {}", (n + 1) % LENGTH, tokens[n].int())
    };
    let replies = conn.pipeline((1..LENGTH).map(|n| wait(n, "QUEUE 600000 ch")));
    assert!(replies.iter().all(|reply| reply.is_null()));
    conn.expect(&format!("{} => null", wait(0, "WAIT 1")));
}
