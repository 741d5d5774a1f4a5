//! What `REENTER` and `DOWNGRADE` leave behind when the replicas do not confirm them.

use crate::failover::group::{CONFIRMED, Group};
use crate::support::{ALL_LEASES_ORDINARY, Checks, Messages, blocked};
use dlock_harness::Conn;

/// `o` holds `k`, and the replica has stopped answering.
fn holding(timeout_ms: u32) -> (Group, Conn) {
    let group = Group::start(1, &format!("{CONFIRMED}\n{ALL_LEASES_ORDINARY}"));
    let mut conn = group.primary.conn();
    conn.token("DLOCK.ACQUIRE k o 600000");
    conn.ok(&format!("CONFIG SET dlock.confirm-timeout-ms {timeout_ms}"));
    group.replicas[0].freeze();
    (group, conn)
}

fn recover(group: &Group) {
    group.primary.conn().ok("CONFIG SET dlock.confirm-timeout-ms 600000");
    group.replicas[0].thaw();
    group.settle();
}

#[test]
fn a_re_entry_that_fails_is_taken_back() {
    let (group, mut conn) = holding(50);
    for _ in 0..3 {
        conn.expect("DLOCK.REENTER k o => -NOREPLICAS");
        assert_eq!(conn.holds("k")[0].depth, 1);
    }
    recover(&group);
    assert_eq!(group.replicas[0].conn().holds("k")[0].depth, 1);
    conn.expect("DLOCK.REENTER k o => 2\nDLOCK.RELEASE k o => 1\nDLOCK.RELEASE k o => 0");
}

#[test]
fn a_re_entry_is_taken_back_before_the_next_command_of_its_connection() {
    let (_group, mut conn) = holding(50);
    let replies = conn.pipeline(["DLOCK.REENTER k o", "DLOCK.RELEASE k o"]);
    assert_eq!(replies[0].code(), Some("NOREPLICAS"));
    assert_eq!(replies[1], 0);
}

#[test]
fn a_re_entry_with_depth_that_fails_is_settled_by_a_resend_or_a_release() {
    let (group, mut conn) = holding(50);
    conn.expect(
        "DLOCK.REENTER k o DEPTH 2 => -NOREPLICAS
         DLOCK.RELEASE k o DEPTH 1 => 1
         DLOCK.REENTER k o DEPTH 2 => -NOREPLICAS
         DLOCK.REENTER k o DEPTH 2 => -NOREPLICAS",
    );
    recover(&group);
    conn.expect("DLOCK.REENTER k o DEPTH 2 => 2\nDLOCK.RELEASE k o => 1");
}

#[test]
fn a_downgrade_that_fails_leaves_the_hold_exclusive_and_lets_no_reader_in() {
    let (group, mut conn) = holding(50);
    conn.expect(
        "DLOCK.ACQUIRE k reader 600000 SHARED QUEUE 600000 ch => null
         DLOCK.DOWNGRADE k o => -NOREPLICAS",
    );
    recover(&group);
    conn.expect_lock("k", &["o"], &["reader"]);
    for server in [&group.primary, &group.replicas[0]] {
        assert_eq!(*server.conn().call("DLOCK.INFO k").field("mode"), "exclusive");
    }
}

#[test]
fn a_downgrade_takes_effect_between_its_confirmation_and_its_reply() {
    let (group, mut conn) = holding(600_000);
    let mut outcomes = Messages::on(&group.primary, "ch");
    conn.expect("DLOCK.ACQUIRE k reader 600000 SHARED QUEUE 600000 ch => null");
    let mut holder = blocked(&group.primary, "DLOCK.DOWNGRADE k o");
    holder.send("DLOCK.INFO k");
    conn.expect_lock("k", &["o"], &["reader"]);
    group.replicas[0].thaw();
    holder.expect_reply("500000..600000");
    assert_eq!(*holder.recv().field("mode"), "shared");
    assert!(outcomes.recv().ends_with(" granted reader k"));
}
