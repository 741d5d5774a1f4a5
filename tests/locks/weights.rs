//! `WEIGHT`: several of a semaphore's permits at once.

use crate::support::{Checks, blocked, start, weights};

#[test]
fn a_request_is_granted_while_the_weights_fit_its_limit() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 SHARED LIMIT 8 WEIGHT 9 WAIT 600000 KEEP 300000 => null
         DLOCK.MACQUIRE 2 k j a 600000 SHARED LIMIT 8 WEIGHT 9 QUEUE 600000 ch => null
         DLOCK.INFO k => null
         DLOCK.ACQUIRE k a 600000 SHARED LIMIT 8 WEIGHT 3 => token
         DLOCK.REENTER k a => 2
         DLOCK.ACQUIRE k b 600000 weight 4 limit 8 shared => token
         DLOCK.ACQUIRE k c 600000 SHARED LIMIT 8 WEIGHT 2 => null
         DLOCK.ACQUIRE k c 600000 SHARED LIMIT 7 => null
         DLOCK.ACQUIRE k c 600000 SHARED LIMIT 8 => token
         DLOCK.ACQUIRE k d 600000 SHARED => token
         DLOCK.RENEW k b 900000 => 900000",
    );
    assert_eq!(weights(&mut conn, "k", "holders"), [3, 4, 1, 1]);
    conn.expect(
        "DLOCK.RELEASE k b => 0
         DLOCK.ACQUIRE k e 600000 SHARED LIMIT 8 WEIGHT 4 => null
         DLOCK.ACQUIRE k e 50 SHARED LIMIT 8 WEIGHT 3 => token
         DLOCK.ACQUIRE k f 600000 SHARED LIMIT 8 WEIGHT 3 WAIT 600000 => token",
    );
}

#[test]
fn a_heavy_waiter_is_not_overtaken_by_light_ones() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000 SHARED LIMIT 4\nDLOCK.ACQUIRE k b 600000 SHARED LIMIT 4");
    let mut heavy =
        blocked(&server, "DLOCK.ACQUIRE k heavy 600000 SHARED LIMIT 4 WEIGHT 4 WAIT 600000");
    let mut light = blocked(&server, "DLOCK.ACQUIRE k light 600000 SHARED LIMIT 4 WAIT 600000");
    assert_eq!(weights(&mut conn, "k", "waiters"), [4, 1]);
    conn.expect("DLOCK.RELEASE k a => 0\nDLOCK.ACQUIRE k other 1000 SHARED LIMIT 4 => null");
    conn.expect_lock("k", &["b"], &["heavy", "light"]);
    conn.expect("DLOCK.RELEASE k b => 0");
    heavy.expect_reply("token");
    conn.expect_lock("k", &["heavy"], &["light"]);
    conn.expect("DLOCK.RELEASE k heavy => 0");
    light.expect_reply("token");
}

#[test]
fn the_greatest_weights_do_not_wrap_around() {
    let (_server, mut conn) = start();
    let most = i64::MAX;
    conn.expect(&format!(
        "DLOCK.ACQUIRE k a 600000 SHARED LIMIT {most} WEIGHT {most} => token
         DLOCK.ACQUIRE k b 600000 SHARED => token
         DLOCK.ACQUIRE k c 600000 SHARED => token
         DLOCK.ACQUIRE k d 600000 SHARED LIMIT {most} WEIGHT {most} => null
         DEBUG RELOAD
         DLOCK.ACQUIRE k d 600000 SHARED LIMIT {most} => null"
    ));
    assert_eq!(weights(&mut conn, "k", "holders"), [most, 1, 1]);
}
