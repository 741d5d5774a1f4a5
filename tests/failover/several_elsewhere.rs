//! Several keys, kept places, weights and minimum holds with replicas, a grace and eviction.

use crate::failover::group::*;
use crate::support::sample_v2;
use crate::support::{ALL_LEASES_ORDINARY, Checks, Messages, blocked, digest, start};
use dlock_harness::{Server, wait_until};
use std::time::{Duration, Instant};

#[test]
fn a_replica_is_whole_by_stream_and_by_sync() {
    let builder = Server::builder().config("dlock.failover-grace-ms 0");
    let primary = builder.clone().start();
    let streamed = builder.clone().start_replica_of(primary.port());
    let tokens = sample_v2::create(&mut primary.conn());
    for replica in [streamed, builder.start_replica_of(primary.port())] {
        replica.catch_up_with(&primary);
        assert_eq!(digest(&replica), digest(&primary));
        replica.conn().expect(
            "CONFIG SET replica-read-only no
             DLOCK.MACQUIRE 2 x y a 1000 => -READONLY
             DLOCK.MRENEW 1 left a 1000 => -READONLY
             DLOCK.MRELEASE 1 left a => -READONLY
             DLOCK.DOWNGRADE left a => -READONLY",
        );
        sample_v2::assert_whole(&mut promote(&replica).conn(), &tokens, 0);
    }
}

#[test]
fn a_demoted_primary_ends_each_wait_once_and_keeps_no_place() {
    let group = Group::start(1, "");
    let (mut conn, mut messages) = (group.primary.conn(), Messages::on(&group.primary, "mine"));
    conn.expect(
        "DLOCK.ACQUIRE y a 600000 => token
         DLOCK.MACQUIRE 2 x y absent 1000 KEEP 300000 => null
         DLOCK.MACQUIRE 2 x y queued 1000 QUEUE 600000 mine KEEP 300000 => null",
    );
    let mut waiter = blocked(&group.primary, "DLOCK.MACQUIRE 2 x y b 1000 WAIT 600000 KEEP 300000");
    group.hand_over();
    waiter.expect_reply("-UNBLOCKED");
    messages.expect(&["0 retry queued x"]);
    assert_eq!(conn.stat("waiters"), 0);
}

const PROMISES: [(&str, &str); 4] = [
    ("DLOCK.MACQUIRE 2 p q a 600000 MINHOLD 600000", "token"),
    ("DLOCK.MACQUIRE 2 x y a 600000 IDEMPOTENT", "token"),
    ("DLOCK.MRENEW 2 x y a 900000", "800000..900000"),
    ("DLOCK.DOWNGRADE x a", "500000..900000"),
];

#[test]
fn promises_wait_for_a_replica_and_mrelease_does_not() {
    let group = Group::start(1, &format!("{CONFIRMED}\n{ALL_LEASES_ORDINARY}"));
    let (primary, mut conn) = (&group.primary, group.primary.conn());
    conn.expect("DLOCK.MACQUIRE 2 x y a 600000 => token\nDLOCK.MACQUIRE 2 v w a 600000 => token");
    for (line, _) in PROMISES {
        assert_eq!(conn.multi(&[line])[0].code(), Some("ERR"), "{line}");
    }
    let mut pending =
        vec![(blocked(primary, "DLOCK.MACQUIRE 2 v w b 600000 WAIT 600000"), "token")];
    group.replicas[0].freeze();
    pending.extend(PROMISES.map(|(line, reply)| (blocked(primary, line), reply)));
    // A resend changes nothing, but tells of time all the same.
    pending.push((blocked(primary, PROMISES[3].0), PROMISES[3].1));
    conn.expect("DLOCK.MRELEASE 2 v w a => [0,0]\nDLOCK.MACQUIRE 2 x y c 1000 KEEP 1 => null");
    let_run(primary, 200);
    assert_eq!(conn.info_int("clients", "blocked_clients"), 6);
    group.replicas[0].thaw();
    for (mut conn, reply) in pending {
        conn.expect_reply(reply);
    }
    group.replicas[0].conn().expect_lock("w", &["b"], &[]);

    conn.expect("DEL p q\nCONFIG SET dlock.confirm-replicas 2");
    let before = digest(primary);
    PROMISES.iter().for_each(|(line, _)| drop(conn.expect(&format!("{line} => -NOREPLICAS"))));
    assert_eq!(digest(primary), before);
}

#[test]
fn an_unconfirmed_grant_ends_on_every_key_whatever_its_minimum() {
    let group = Group::start(1, &format!("{CONFIRMED}\n{ALL_LEASES_ORDINARY}"));
    let (mut conn, mut messages) = (group.primary.conn(), Messages::on(&group.primary, "mine"));
    conn.expect("DLOCK.MACQUIRE 2 x y a 600000 => token\nCONFIG SET dlock.confirm-timeout-ms 100");
    group.replicas[0].freeze();
    conn.expect(
        "DLOCK.MRENEW 2 x y a 900000 => -NOREPLICAS
         DLOCK.CANCEL x a => 0
         DLOCK.MACQUIRE 2 p q a 600000 MINHOLD 600000 => -NOREPLICAS
         DLOCK.MACQUIRE 3 z y x b 600000 QUEUE 600000 mine => null
         DLOCK.MRELEASE 2 x y a => [0,0]",
    );
    messages.expect(&["0 retry b z"]);
    wait_until("the holds to end", || conn.call("DBSIZE") == 0);
    group.replicas[0].thaw();
}

#[test]
fn a_grace_refuses_tries_queues_waits_and_serves_holders() {
    let mut group = Group::start(1, "");
    group.primary.conn().token("DLOCK.MACQUIRE 2 v w a 600000");
    let server = group.crash();
    let mut conn = server.conn();
    let token = conn.holds("v")[0].token;
    conn.expect(&format!(
        "DLOCK.MACQUIRE 2 x y b 600000 => -GRACE
         DLOCK.MACQUIRE 2 x y kept 600000 KEEP 300000 => null
         DLOCK.MACQUIRE 2 v w a 600000 IDEMPOTENT => -GRACE
         DLOCK.MRENEW 2 v w a 900000 => 900000
         DLOCK.ACQUIRE v reader 600000 SHARED QUEUE 600000 ch => null
         DLOCK.DOWNGRADE v a => 800000..900000
         DLOCK.ACQUIRE v ahead 600000 SHARED HOLDING 1 {token} => -GRACE
         DLOCK.MRELEASE 1 w a => [0]"
    ));
    conn.expect_lock("v", &["a"], &["reader"]);
    let mut waiter = blocked(server, "DLOCK.MACQUIRE 2 y z c 600000 WAIT 600000");
    conn.expect(
        "DLOCK.GRACE END => 1..600000
         DLOCK.MACQUIRE 2 x y kept 600000 WAIT 600000 => token
         DLOCK.MRELEASE 2 x y kept => [0,0]",
    );
    waiter.expect_reply("token");
    conn.wait_for_waiters("v", 0);
}

#[test]
fn an_evicted_key_is_withheld_for_its_lease_or_minimum() {
    let (_server, mut conn) = start();
    let start = Instant::now();
    conn.expect(
        "DLOCK.MACQUIRE 2 x y a 600000 => token
         DLOCK.ACQUIRE released a 600000 MINHOLD 600000 => token
         DLOCK.RELEASE released a => 0
         DLOCK.ACQUIRE short a 500 MINHOLD 1500 => token
         CONFIG SET maxmemory-policy allkeys-random maxmemory 1",
    );
    wait_until("the eviction", || conn.call("DBSIZE") == 0);
    conn.expect(
        "DLOCK.MACQUIRE 2 p q b 1000 => -OOM
         DLOCK.MRELEASE 2 p q b => [null,null]
         CONFIG SET maxmemory 0
         DLOCK.MACQUIRE 2 free y b 1000 => null
         DLOCK.MACQUIRE 2 free released b 1000 => null
         DLOCK.MACQUIRE 2 free short b 1000 WAIT 600000 => token",
    );
    assert!(start.elapsed() >= Duration::from_millis(1_500));
}
