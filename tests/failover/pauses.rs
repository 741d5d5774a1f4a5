//! While the server takes no writes, the module makes none of its own accord.

use crate::failover::group::settle;
use crate::failover::promises::take_and_release;
use crate::support::{ALL_LEASES_ORDINARY, Checks, Messages, blocked};
use dlock_harness::{Server, wait_until};

/// A write in a pause crashes only a server that has a replica or an AOF.
fn with_replica() -> (Server, Server) {
    let primary = Server::builder().config(ALL_LEASES_ORDINARY).config("appendonly yes").start();
    let replica = Server::builder().start_replica_of(primary.port());
    settle(&primary, [&replica]);
    // The first grant waits for the disk, which would let the timer into a pipeline.
    take_and_release(&primary, "first", 600_000);
    (primary, replica)
}

fn nothing_is_written_between(pause: &str, resume: &str) {
    let (primary, replica) = with_replica();
    let (mut conn, mut messages) = (primary.conn(), Messages::on(&primary, "mine"));
    conn.expect(
        "DLOCK.ACQUIRE k first 600000 => token\nDLOCK.ACQUIRE deleted first 600000 => token",
    );
    let mut waiter = blocked(&primary, "DLOCK.ACQUIRE deleted second 600000 WAIT 600000");
    let mut events = Messages::events(&primary);
    // One write, so that the timer cannot run between these.
    conn.pipeline([
        "DLOCK.ACQUIRE watched o 200 MAXHOLD 600000 AUTORENEW",
        "DLOCK.ACQUIRE short first 200",
        "DLOCK.ACQUIRE short second 600000 QUEUE 600000 mine",
        "DLOCK.ACQUIRE k impatient 1000 QUEUE 400 mine",
        "DEL deleted",
        pause,
    ]);
    messages.expect(&["0 timeout impatient k"]);
    conn.expect("DLOCK.CHECK watched o => -NOTHELD\nDLOCK.CHECK short first => -NOTHELD");
    conn.expect_lock("short", &[], &["second"]);
    conn.expect_lock("deleted", &[], &["second"]);
    events.expect(&["acquired watched", "acquired short"]);

    conn.ok(resume);
    waiter.expect_reply("token");
    assert!(messages.recv().ends_with(" granted second short"));
    conn.wait_until_gone("watched");
    replica.catch_up_with(&primary);
    assert_eq!(replica.conn().call("DEBUG DIGEST"), conn.call("DEBUG DIGEST"));
}

#[test]
fn client_pause() {
    nothing_is_written_between("CLIENT PAUSE 600000 WRITE", "CLIENT UNPAUSE");
}

#[test]
fn too_few_replicas() {
    nothing_is_written_between(
        "CONFIG SET min-replicas-to-write 2",
        "CONFIG SET min-replicas-to-write 1",
    );
}

#[test]
fn a_failover_that_waits_for_its_replica() {
    let (primary, replica) = with_replica();
    let (mut conn, mut events) = (primary.conn(), Messages::events(&primary));
    replica.freeze();
    assert_eq!(conn.pipeline(["DLOCK.ACQUIRE k o 100", "FAILOVER"])[1], "OK");
    wait_until("the lease to run out", || conn.holds("k").is_empty());
    events.expect(&["acquired k"]);
    conn.ok("FAILOVER ABORT");
    events.expect(&["expired k", "free k"]);
}
