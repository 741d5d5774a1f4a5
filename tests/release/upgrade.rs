//! A group whose primary still has a release, by the steps of the manual and the changelog.

use crate::failover::group::*;
use crate::releases::{self, Release, V0_2};
use crate::storage::assert_no_errors;
use crate::support::{Checks, excuse_errors};
use dlock_harness::Server;

fn restart_replica(release: Release, replica: &mut Server, primary: &Server) {
    replica.conn().ok("CONFIG REWRITE");
    replica.stop();
    release.upgrade(replica);
    settle(primary, [&*replica]);
}

#[test]
fn a_rolling_upgrade_keeps_the_holds() {
    for release in releases::all() {
        let mut old = release.start(|it| it.config(LONG_GRACE));
        let follow = format!("replicaof 127.0.0.1 {}\ndlock.restart-grace-ms 600000", old.port());
        let mut new = release.start(|it| it.config(LONG_GRACE).config(&follow));
        let token = old.conn().token("DLOCK.ACQUIRE k o 600000");
        settle(&old, [&new]);
        restart_replica(release, &mut new, &old);

        // What makes it safe to end the grace: nothing was being waited out, and nothing is lost.
        let mut conn = old.conn();
        assert_eq!((conn.stat("grace_left_ms"), conn.info_int("stats", "evicted_keys")), (0, 0));
        hand_over(&old, &new, "");
        assert_grace_runs_on(&new);
        new.conn().expect("DLOCK.GRACE END => 400000..600000");
        let renew = format!("DLOCK.RENEW k o 600000 TOKEN {token} => 600000");
        new.conn().expect(&renew);
        assert!(new.conn().token("DLOCK.ACQUIRE other o 1000") > token);

        // It does not know DLOCK.BRIEF, and drops what shares a transaction with that.
        old.conn().ok("CONFIG REWRITE");
        old.kill();
        excuse_errors(&old, &["unknown command 'dlock.brief'", "EXECABORT"]);
        let _ = std::fs::remove_file(old.dir().join("dump.rdb"));
        let full_syncs = syncs(&new, "full");
        release.upgrade(&mut old);
        settle(&new, [&old]);
        assert_eq!(syncs(&new, "full"), full_syncs + 1);
        assert_grace_ends(hand_over(&new, &old, ""));
        old.conn().expect(&renew);
    }
}

#[test]
fn a_new_replica_confirms_the_holds_of_0_2_and_keeps_them() {
    let mut primary = V0_2.start(|it| it.config(CONFIRMED).config("dlock.restart-grace-ms 600000"));
    let replica = Server::builder().config(LONG_GRACE).start_replica_of(primary.port());
    // The primary tells its replicas of its grace, and then of the end of that.
    settle(&primary, [&replica]);
    let mut conn = primary.conn();
    conn.expect("DLOCK.GRACE END => 1..600000");
    let token = conn.token("DLOCK.ACQUIRE k o 600000");
    conn.expect("DLOCK.RENEW k o 900000 => 800000..900000");
    settle(&primary, [&replica]);
    assert!(calls(&replica, "dlock.info") > 0, "the primary told it nothing");
    assert_no_errors(&replica);

    primary.kill();
    let check = format!("DBSIZE => 1\nDLOCK.CHECK k o TOKEN {token} => 800000..905000");
    promote(&replica).conn().expect(&check);
}
