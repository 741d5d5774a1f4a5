//! A group in which some servers still have the first release.

use crate::failover::group::*;
use crate::first_release;
use crate::support::Checks;
use dlock_harness::{Server, module_path};
use std::fs;

#[test]
fn a_first_release_replica_follows_a_confirming_primary_with_no_error() {
    let primary =
        Server::builder().config(CONFIRMED).config("dlock.restart-grace-ms 600000").start();
    let replica = first_release().start_replica_of(primary.port());
    settle(&primary, [&replica]);
    primary.conn().expect(
        "DLOCK.GRACE END => 1..600000
         DLOCK.ACQUIRE k o 600000 => token
         DLOCK.RENEW k o 900000 => 800000..900000",
    );
    settle(&primary, [&replica]);
    assert!(calls(&replica, "dlock.info") > 0, "the primary told it nothing");
    let mut conn = replica.conn();
    assert_eq!(conn.info_int("stats", "unexpected_error_replies"), 0);
    conn.expect("DBSIZE => 1");
    conn.expect_lock("k", &["o"], &[]);
    let log = replica.log();
    assert!(!log.contains("CRITICAL") && !log.contains("cannot be read"), "{log}");
}

/// Restarts a replica with this build of the module.
fn upgrade(replica: &mut Server, primary: &Server) {
    replica.conn().ok("CONFIG REWRITE");
    replica.stop();
    let path = replica.dir().join("redis.conf");
    let first = std::env::var("DLOCK_FIRST_MODULE").unwrap();
    let config = fs::read_to_string(&path).unwrap();
    fs::write(path, config.replace(&first, module_path().to_str().unwrap())).unwrap();
    replica.restart();
    settle(primary, [&*replica]);
    replica.conn().expect("DLOCK.GRACE GET");
}

#[test]
fn the_one_upgrade_from_the_first_release_needs_grace_end() {
    let builder = first_release().config(LONG_GRACE);
    let mut old = builder.clone().start();
    let mut new = builder.config("dlock.restart-grace-ms 600000").start_replica_of(old.port());
    let token = old.conn().token("DLOCK.ACQUIRE k o 600000");
    upgrade(&mut new, &old);

    // What makes it safe to end the grace: nothing was being waited out, and nothing is lost.
    let mut conn = old.conn();
    assert_eq!((conn.stat("grace_left_ms"), conn.info_int("stats", "evicted_keys")), (0, 0));
    hand_over(&old, &new, "");
    assert_grace_runs_on(&new);
    let renew = format!("DLOCK.RENEW k o 600000 TOKEN {token} => 600000");
    new.conn().expect(&format!("{renew}\nDLOCK.GRACE END => 400000..600000"));
    assert!(new.conn().token("DLOCK.ACQUIRE other o 1000") > token);

    upgrade(&mut old, &new);
    assert_grace_ends(hand_over(&new, &old, ""));
    old.conn().expect(&renew);
}
