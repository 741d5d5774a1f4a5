//! `DLOCK.REVOKE`.

use crate::support::{Checks, blocked, digest, start, start_for_bulk};
use dlock_harness::{Server, wait_until};
use std::time::{Duration, Instant};

#[test]
fn a_revoked_hold_gets_no_more_time_and_can_be_released() {
    let (server, mut conn) = start();
    let token = conn.token("DLOCK.ACQUIRE k a 600000");
    let mut next = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    conn.expect(&format!(
        "DLOCK.REENTER k a => 2
         DLOCK.ACQUIRE k absent 1000 KEEP 300000 => null
         DLOCK.REVOKE k TOKEN 7 => null
         DLOCK.REVOKE free => null
         DLOCK.REVOKE k => 500000..600000
         DLOCK.REVOKE k token {token} => 500000..600000
         DLOCK.REENTER k a => -NOTHELD
         DLOCK.DOWNGRADE k a => -NOTHELD
         DLOCK.CHECK k a => -NOTHELD
         DLOCK.MRENEW 1 k a 900000 => -NOTHELD
         DLOCK.ACQUIRE k a 900000 IDEMPOTENT => -NOTHELD"
    ));
    assert!(format!("{:?}", conn.call("DLOCK.RENEW k a 900000")).contains("revoked"));
    assert_eq!(*conn.call("DLOCK.INFO k").field("holders").items()[0].field("revoked"), 1);
    conn.expect_lock("k", &["a"], &["b"]);
    let log = conn.call("DLOCK.LOG GET");
    let [incident] = log.items() else { panic!("{log:?}") };
    assert_eq!((incident.field("kind").text(), conn.stat("revocations")), ("revoked".into(), 1));

    conn.expect("DLOCK.RELEASE k a => 1\nDLOCK.RELEASE k a => 0");
    next.expect_reply("token");
    conn.expect(&format!("DLOCK.REVOKE k TOKEN {token} => null\nDLOCK.RENEW k b 1 => 1..600000"));
}

#[test]
fn the_watchdog_stops_and_the_next_holder_waits_for_the_promised_time() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k a 3000 MAXHOLD 600000 AUTORENEW");
    let mut next = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 50000");
    let sent = Instant::now();
    let left = conn.expect("DLOCK.REVOKE k => 1..3000").int();
    next.expect_reply("token");
    assert!(sent.elapsed() >= Duration::from_millis(left as u64 - 1));
}

#[test]
fn a_token_picks_one_of_many_holds() {
    let (_server, mut conn) = start_for_bulk();
    let tokens = conn.pipeline((0..10_001).map(|n| format!("DLOCK.ACQUIRE k {n} 600000 SHARED")));
    conn.expect(&format!(
        "DLOCK.REVOKE k => -ERR
         DLOCK.REVOKE k TOKEN {} => 1..600000
         DLOCK.RENEW k 7 1 => -NOTHELD
         DLOCK.RENEW k 8 1 => 1..600000
         DLOCK.RELEASE k 7 => 0
         DLOCK.REVOKE k => 1..600000
         DLOCK.RENEW k 8 1 => -NOTHELD",
        tokens[7].int()
    ));
    assert_eq!(conn.stat("revocations"), 10_001);
}

#[test]
fn the_reply_waits_for_the_replica_and_the_disk() {
    let mut primary = Server::start();
    let replica = Server::builder().start_replica_of(primary.port());
    let mut conn = primary.conn();
    wait_until("the replica to join", || conn.stat("members") == 1);
    conn.expect("DLOCK.ACQUIRE k a 30000\nSAVE");
    assert_eq!(conn.multi(&["DLOCK.REVOKE k"])[0].code(), Some("ERR"));
    replica.freeze();
    let mut operator = blocked(&primary, "DLOCK.REVOKE k");
    replica.thaw();
    operator.expect_reply("1..30000");
    assert_eq!(digest(&replica), digest(&primary));

    // Its RDB file has the hold as it was before.
    primary.kill();
    replica.conn().ok("REPLICAOF NO ONE");
    primary.restart();
    for server in [&primary, &replica] {
        let mut conn = server.conn();
        conn.expect("DLOCK.GRACE END\nDLOCK.RENEW k a 30000 => -NOTHELD");
        conn.expect_lock("k", &["a"], &[]);
    }
}
