//! Promotions and demotions.

use crate::support::{Checks, Messages, blocked, start};
use dlock_harness::{Conn, Proxy, Server, wait_for, wait_until};
use std::time::{Duration, Instant};

fn pair(config: &str) -> (Server, Server) {
    let primary = Server::builder().config(config).start();
    let replica = Server::builder().config(config).start_replica_of(primary.port());
    (primary, replica)
}

/// Grants 100 locks while the link is cut, promotes the replica, and asks it for them again.
fn granted_twice(grace_ms: u32) -> usize {
    let (primary, mut conn) = start();
    let link = Proxy::to(primary.port());
    let builder = Server::builder().config(&format!("dlock.failover-grace-ms {grace_ms}"));
    let replica = builder.start_replica_of(link.port());
    let acquire_all = |conn: &mut Conn, owner: &str| {
        let replies =
            conn.pipeline((0..100).map(|key| format!("DLOCK.ACQUIRE {key} {owner} 30000")));
        replies.iter().filter(|reply| reply.code().is_none() && !reply.is_null()).count()
    };
    link.cut();
    assert_eq!(acquire_all(&mut conn, "first"), 100);
    replica.conn().ok("REPLICAOF NO ONE");
    acquire_all(&mut replica.conn(), "second")
}

#[test]
fn grants_that_a_replica_missed_are_not_made_again() {
    assert_eq!(granted_twice(45_000), 0);
    assert_eq!(granted_twice(0), 100, "the control, with the grace off");
}

#[test]
fn in_a_grace_known_holds_go_on_and_waiters_wait() {
    let (primary, replica) = pair("");
    let token = primary.conn().token("DLOCK.ACQUIRE known o 600000");
    replica.catch_up_with(&primary);
    let mut conn = replica.conn();
    conn.ok("REPLICAOF NO ONE");
    assert!((1..=45_000).contains(&conn.stat("grace_left_ms")));
    let refusal = conn.call("DLOCK.ACQUIRE new o 1000");
    let left = refusal.error().split(' ').find_map(|word| word.parse().ok());
    assert!((1..=45_000).contains(&left.unwrap()), "{refusal:?}");
    conn.expect(&format!(
        "CONFIG SET dlock.failover-grace-ms 600000
         DLOCK.ACQUIRE known other 1000 => -GRACE
         DLOCK.ACQUIRE known o 1000 IDEMPOTENT => -GRACE
         DLOCK.RENEW known o 900000 TOKEN {token} => 900000
         DLOCK.ACQUIRE new o 1000 WAIT 1 => null"
    ));
    assert_eq!(conn.multi(&["DLOCK.ACQUIRE new o 1000 WAIT 1000"])[0].code(), Some("GRACE"));

    let mut waiter = blocked(&replica, "DLOCK.ACQUIRE known next 600000 WAIT 600000");
    conn.expect("DLOCK.RELEASE known o => 0");
    conn.expect_lock("known", &[], &["next"]);
    assert_eq!(*conn.call("DLOCK.INFO known").field("mode"), "free");
    conn.ok("CONFIG SET dlock.failover-grace-ms 0");
    assert!(waiter.expect_reply("token").int() > token);
}

#[test]
fn a_grace_ends_by_itself_and_no_sooner() {
    let (_primary, replica) = pair("dlock.failover-grace-ms 400");
    let (mut conn, before) = (replica.conn(), Instant::now());
    conn.expect("REPLICAOF NO ONE\nDLOCK.ACQUIRE k o 1000 WAIT 50000 => token");
    assert!(before.elapsed() >= Duration::from_millis(400));
}

#[test]
fn a_demoted_server_sends_its_waiters_away_and_stops_renewing() {
    let (primary, replica) = pair("dlock.failover-grace-ms 0");
    let (mut conn, mut messages) = (primary.conn(), Messages::on(&primary, "mine"));
    conn.expect(
        "DLOCK.ACQUIRE k holder 600000 => token
         DLOCK.ACQUIRE k queued 1000 QUEUE 600000 mine => null
         DLOCK.ACQUIRE watched o 1500 MAXHOLD 600000 AUTORENEW => token",
    );
    let mut waiter = blocked(&primary, "DLOCK.ACQUIRE k blocked 1000 WAIT 600000");
    let order = format!("FAILOVER TO 127.0.0.1 {}", replica.port());
    wait_until("the replica to be online", || conn.call(&order) == "OK");
    waiter.expect_reply("-UNBLOCKED");
    messages.expect(&["0 retry queued k"]);
    conn.wait_until_gone("watched");
    conn.expect_lock("k", &["holder"], &[]);
    conn.expect("DLOCK.CHECK k holder => -READONLY");
}

#[test]
fn a_replica_ends_no_lease_until_it_is_promoted() {
    let (primary, mut conn) = start();
    let link = Proxy::to(primary.port());
    let replica = Server::builder().start_replica_of(link.port());
    conn.expect("DLOCK.ACQUIRE short o 300 => token\nCLIENT PAUSE 600000 WRITE");
    replica.catch_up_with(&primary);
    let (mut conn, mut events) = (replica.conn(), Messages::events(&replica));
    link.cut();
    wait_until("the lease to run out", || conn.holds("short").is_empty());
    events.expect(&[]);
    conn.expect("EXISTS short => 1\nREPLICAOF NO ONE");
    events.expect(&["expired short", "free short"]);
}

#[test]
fn repeated_failovers_do_not_keep_a_dead_lease_alive() {
    let (mut primary, mut replica) = pair("");
    primary
        .conn()
        .expect("DLOCK.ACQUIRE k o 3000 => token\nDLOCK.ACQUIRE control o 600000 => token");
    wait_until("the lease to end", || {
        replica.catch_up_with(&primary);
        replica.conn().ok("REPLICAOF NO ONE");
        primary.conn().ok(&format!("REPLICAOF 127.0.0.1 {}", replica.port()));
        std::mem::swap(&mut primary, &mut replica);
        primary.conn().holds("k").is_empty()
    });
    primary.conn().expect_lock("control", &["o"], &[]);
}

#[test]
fn a_restored_hold_keeps_its_new_lease_through_a_crash() {
    let (_source, mut conn) = start();
    let dump = conn.expect("DLOCK.ACQUIRE k o 600000 => token\nDUMP k");
    // To this server the DUMP is an hour old.
    let builder = Server::builder().config("appendonly yes\nappendfsync always");
    let mut target = builder.clock_shift_ms(3_600_000).start();
    let mut conn = target.conn();
    assert_eq!(conn.call_args(&[b"RESTORE", b"k", b"0", dump.bytes()]), "OK");
    let aof = target.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
    wait_for("the hold in the AOF", || {
        String::from_utf8_lossy(&std::fs::read(&aof).ok()?).find("dlock.apply")
    });
    target.restart();
    target.conn().expect("DLOCK.CHECK k o => 400000..600000");
}
