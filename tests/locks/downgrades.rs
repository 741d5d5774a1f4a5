//! `DLOCK.DOWNGRADE`.

use crate::support::{Checks, Messages, digest, start};

#[test]
fn the_hold_stays_as_it_is_and_the_readers_at_the_head_come_in() {
    let (server, mut conn) = start();
    let token = conn.token("DLOCK.ACQUIRE k a 600000 MAXHOLD 700000");
    conn.expect(
        "DLOCK.REENTER k a => 2
         DLOCK.ACQUIRE k b 600000 SHARED QUEUE 600000 ch => null
         DLOCK.MACQUIRE 2 other k c 600000 SHARED LIMIT 3 QUEUE 600000 ch => null
         DLOCK.ACQUIRE k writer 600000 QUEUE 600000 ch => null
         DLOCK.ACQUIRE k late 600000 SHARED QUEUE 600000 ch => null",
    );
    let mut events = Messages::events(&server);
    conn.expect(&format!("DLOCK.DOWNGRADE k a TOKEN {token} => 500000..600000"));
    conn.wait_for_waiters("k", 2);
    conn.expect_lock("k", &["a", "b", "c"], &["writer", "late"]);
    let mut seen = events.drain();
    seen.sort();
    assert_eq!(seen, ["acquired k", "acquired k", "acquired other"]);

    let before = digest(&server);
    conn.expect("DLOCK.DOWNGRADE k a => 500000..600000\nDLOCK.DOWNGRADE k b => 500000..600000");
    assert_eq!(digest(&server), before);
    conn.expect(&format!(
        "DLOCK.ACQUIRE k a 1000 => -WRONGMODE
         DLOCK.RENEW k a 900000 => 600000..700000
         DLOCK.RELEASE k a TOKEN {token} => 1"
    ));
}

#[test]
fn only_the_holder_downgrades() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 600000 => token
         DLOCK.ACQUIRE ended a 1 => token
         DEBUG SLEEP 0.01
         SET text v
         DLOCK.DOWNGRADE k b => -NOTHELD
         DLOCK.DOWNGRADE k a TOKEN 7 => -NOTHELD
         DLOCK.DOWNGRADE ended a => -NOTHELD
         DLOCK.DOWNGRADE text a => -WRONGTYPE
         DLOCK.ACQUIRE k b 1000 SHARED => null",
    );
}

#[test]
fn the_watchdog_goes_on() {
    let (_server, mut conn) = start();
    conn.expect(
        "DLOCK.ACQUIRE k a 2000 MAXHOLD 600000 AUTORENEW => token
         DLOCK.DOWNGRADE k a => 1..2000
         DLOCK.ACQUIRE k writer 1000 WAIT 2500 => null",
    );
}
