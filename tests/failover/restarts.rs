//! One server that stops and starts again, with `loadmodule` as its only line for DLOCK.

use crate::failover::group::*;
use crate::failover::promises::*;
use crate::support::{Checks, aof, blocked, start};
use dlock_harness::{Server, wait_until};
use std::time::Duration;

#[test]
fn a_first_start_grants_at_once() {
    let (server, mut conn) = start();
    assert_eq!(grace(&server), (0, "none".into()));
    assert!(conn.multi(&["DLOCK.ACQUIRE first a 30000"])[0].int() > 0);
    take(&server, "long", DAY_MS);
}

/// Valkey 9.1 stalls a pipeline of over 16 kB if one of its commands blocks.
#[test]
fn a_long_pipeline_may_begin_with_the_grant_that_waits_for_the_disk() {
    let (_server, mut conn) = start();
    let replies = conn.pipeline((0..1_000).map(|key| format!("DLOCK.ACQUIRE {key} a 30000")));
    assert!(replies.iter().all(|reply| reply.int() > 0));
}

pub fn crash_with_a_lease_of(lease_ms: u64) {
    let mut server = Server::start();
    let first = take(&server, "k", lease_ms);
    server.restart();
    next_holder(&server, "k", about(lease_ms)).assert_follows(&first);
}

#[test]
fn a_crash_causes_a_grace_about_as_long_as_the_leases_in_use() {
    crash_with_a_lease_of(100);
    crash_with_a_lease_of(3_000);
}

#[test]
fn so_does_a_stop_that_saves_nothing() {
    for (config, order) in [("save 3600 1", "SHUTDOWN NOSAVE"), ("", "SHUTDOWN")] {
        let mut server = Server::builder().config(config).start();
        let first = take(&server, "k", 2_500);
        assert!(server.conn().try_call(order).is_err());
        server.restart();
        next_holder(&server, "k", about(2_500)).assert_follows(&first);
    }
}

#[test]
fn so_does_a_crash_with_an_aof_that_is_not_synced() {
    for config in ["appendfsync everysec", "appendfsync always\nno-appendfsync-on-rewrite yes"] {
        let mut server = Server::builder().config("appendonly yes").config(config).start();
        take(&server, "k", 30_000);
        server.restart();
        server.conn().expect("DLOCK.ACQUIRE other b 1000 => -GRACE");
    }
}

#[test]
fn a_minimum_hold_outlasts_a_crash() {
    let mut server = Server::start();
    let until = std::time::Instant::now() + Duration::from_secs(3);
    let token = server.conn().token("DLOCK.ACQUIRE k a 100 MINHOLD 3000");
    server.restart();
    next_holder(&server, "k", about(3_000)).assert_follows(&Promise { token, from: until, until });
}

#[test]
fn the_grace_covers_every_way_to_be_promised_more_time() {
    for lines in [
        "DLOCK.RENEW k a 30000",
        "DLOCK.REENTER k a LEASE 30000",
        "DLOCK.ACQUIRE k a 30000 IDEMPOTENT",
        "DLOCK.MACQUIRE 2 x y a 30000",
        "DLOCK.ACQUIRE k b 30000 WAIT 50000",
        "MULTI\nDLOCK.ACQUIRE x a 30000\nEXEC",
    ] {
        let mut server = Server::start();
        server.conn().expect(&format!("DLOCK.ACQUIRE k a 2000\n{lines}"));
        server.restart();
        let (left, cause) = grace(&server);
        assert!((20_000..=about(30_000) as i64).contains(&left), "{lines}: {left} ms");
        assert_eq!(cause, "restart");
    }
}

#[test]
fn a_second_crash_does_not_forget_the_grace() {
    let mut server = Server::start();
    let first = take(&server, "k", 4_000);
    server.restart();
    server.restart();
    server.stop();
    server.restart();
    next_holder(&server, "k", about(4_000)).assert_follows(&first);
}

#[test]
fn there_is_no_grace_if_the_data_is_safe() {
    for (config, is_clean) in
        [("save 3600 1", true), ("appendonly yes", true), (aof::ALWAYS, false)]
    {
        let mut server = Server::builder().config(config).start();
        let holds =
            [("short", 30_000), ("long", DAY_MS)].map(|(key, ms)| (key, take(&server, key, ms)));
        if is_clean {
            server.stop();
        }
        server.restart();
        assert!(take(&server, "new", 1_000).token > holds[1].1.token, "{config}");
        holds.iter().for_each(|(key, promise)| assert_kept(&server, key, promise));
    }
}

#[test]
fn a_saved_file_is_not_trusted_again_after_the_next_crash() {
    let mut server = Server::builder().config("save 3600 1").start();
    take(&server, "saved", 30_000);
    server.stop();
    server.restart();
    take(&server, "lost", 30_000);
    server.restart();
    server.conn().expect("DLOCK.ACQUIRE lost b 1000 => -GRACE");
}

#[test]
fn there_is_no_grace_after_a_clean_stop_with_nothing_held() {
    let mut server = Server::start();
    let first = take_and_release(&server, "k", 30_000);
    server.stop();
    server.restart();
    take(&server, "k", 1_000).assert_follows(&first);
}

#[test]
fn a_restart_with_a_synced_aof_and_confirmed_holds_loses_no_lock_and_has_no_grace() {
    let mut group = Group::of(Server::builder().config(CONFIRMED).config(aof::ALWAYS), 2);
    let held = take(&group.primary, "k", 30_000);
    group.primary.stop();
    group.primary.restart();
    next_holder(&group.primary, "new", 0);
    assert_kept(&group.primary, "k", &held);
    group.primary.conn().expect("DLOCK.RENEW k a 30000 => 20000..31000");
}

#[test]
fn the_restart_grace_setting_is_a_minimum() {
    let mut server = Server::start();
    take(&server, "k", 30_000);
    for (setting, left) in [(1, 20_000..40_000), (600_000, 500_000..600_001)] {
        add_config(&server, &format!("dlock.restart-grace-ms {setting}"));
        server.restart();
        assert!(left.contains(&grace(&server).0), "{setting}: {:?}", grace(&server));
    }
}

#[test]
fn a_failover_grace_of_0_turns_the_protection_off() {
    let mut server = Server::builder().config("dlock.failover-grace-ms 0").start();
    take(&server, "k", DAY_MS);
    server.restart();
    server.conn().token("DLOCK.ACQUIRE k b 1000");
}

#[test]
fn an_old_rdb_does_not_give_an_owner_its_hold_back_beside_another() {
    for lease_ms in [5_000, DAY_MS] {
        let mut server = Server::start();
        take(&server, "k", lease_ms);
        server.conn().expect("SAVE\nDLOCK.RELEASE k a => 0");
        let second = ask(server.port(), "k", "b", 3_000).unwrap();
        server.restart();
        ask_until_granted(&server, "k", "a", about(5_000)).assert_follows(&second);
    }
}

#[test]
fn an_old_rdb_does_not_undo_a_release_that_left_a_minimum_time() {
    let mut server = Server::start();
    server.conn().expect(
        "DLOCK.ACQUIRE k a 600000 MINHOLD 300000 => token
         SAVE
         DLOCK.RELEASE k a => 0
         DLOCK.GRACE END",
    );
    server.restart();
    server.conn().expect(
        "DLOCK.GRACE END
         DLOCK.RENEW k a 1000 => -NOTHELD
         DLOCK.ACQUIRE k b 1000 => null",
    );
}

#[test]
fn a_holder_that_asks_again_in_a_grace_goes_ahead_of_those_who_wait_for_it() {
    let mut server = Server::builder().config("dlock.restart-grace-ms 600000").start();
    server.conn().expect("DLOCK.GRACE END\nDLOCK.MACQUIRE 2 x y a 600000 => token");
    server.restart();
    let mut rival = blocked(&server, "DLOCK.MACQUIRE 2 y z b 1000 WAIT 600000");
    let mut holder = blocked(&server, "DLOCK.MACQUIRE 2 x y a 600000 IDEMPOTENT WAIT 600000");
    server.conn().expect("DLOCK.GRACE END");
    holder.expect_reply("token");
    server.conn().expect("DLOCK.MRELEASE 2 x y a => [0,0]");
    rival.expect_reply("token");
}

#[test]
fn in_a_restart_grace_known_holders_renew_and_waiters_wait() {
    let mut server = Server::start();
    take(&server, "k", 30_000);
    take(&server, "long", 120_000);
    server.restart();
    let mut waiter = blocked(&server, "DLOCK.ACQUIRE k b 1000 WAIT 600000");
    server.conn().expect(
        "DLOCK.RENEW k a 30000 => -NOTHELD
         DLOCK.RENEW long a 240000 => 230000..240000
         DLOCK.ACQUIRE long a 1000 IDEMPOTENT => -GRACE
         DLOCK.GRACE END => 1..40000",
    );
    waiter.expect_reply("token");
}

#[test]
fn a_wall_clock_that_jumps_ahead_across_a_restart_ends_no_hold() {
    let mut server = Server::builder().config(aof::ALWAYS).clock_shift_ms(0).start();
    let long = take(&server, "long", 40_000);
    let short = take(&server, "short", 3_000);
    server.kill();
    server.shift_clock(60_000);
    server.restart();
    next_holder(&server, "short", 3_000).assert_follows(&short);
    assert_kept(&server, "long", &long);
}

#[test]
fn tokens_rise_though_the_wall_clock_goes_back_across_a_restart() {
    let mut server = Server::builder().clock_shift_ms(0).start();
    let mut last = take_and_release(&server, "k", 100);
    for (shift_ms, is_clean) in [(-5_000, true), (-10_000, false), (-3_600_000, false)] {
        if is_clean {
            server.stop();
        }
        server.kill();
        server.shift_clock(shift_ms);
        server.restart();
        let next = next_holder(&server, "k", about(1_000));
        next.assert_follows(&last);
        last = release(&server, "k", "b", next);
    }
}

#[test]
fn repeated_restarts_do_not_keep_a_dead_lease_alive() {
    // With the last, the lease is long, and only the module's file has it.
    for config in [aof::ALWAYS, "save 3600 1", "dlock.failover-grace-ms 1500"] {
        let mut server = Server::builder().config(config).start();
        take(&server, "k", 1_500);
        let control = take(&server, "control", 600_000);
        wait_until("the lease to end", || {
            server.stop();
            server.restart();
            server.conn().holds("k").is_empty()
        });
        assert_kept(&server, "control", &control);
    }
}
