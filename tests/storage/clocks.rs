//! Steps of the wall clock, and servers whose clocks disagree.

use crate::support::aof;
use crate::support::{Checks, Messages, blocked};
use dlock_harness::{Server, wait_until};
use std::time::{Duration, Instant};

const HOUR: i64 = 3_600_000;

#[test]
fn a_step_neither_ends_a_lease_or_a_wait_nor_keeps_it_for_ever() {
    for step in [HOUR, -HOUR] {
        let server = Server::builder().clock_shift_ms(0).start();
        let (mut conn, mut events) = (server.conn(), Messages::events(&server));
        let token = conn.token("DLOCK.ACQUIRE long o 600000");
        let mut patient = blocked(&server, "DLOCK.ACQUIRE long patient 1000 WAIT 600000");
        let (mut impatient, start) = (server.conn(), Instant::now());
        impatient.send("DLOCK.ACQUIRE long impatient 1000 WAIT 500");
        conn.expect("DLOCK.ACQUIRE short o 700 => token");
        server.shift_clock(step);

        impatient.expect_reply("null");
        assert!(start.elapsed() >= Duration::from_millis(500));
        events.expect(&["acquired long", "acquired short", "expired short", "free short"]);
        assert!(start.elapsed() >= Duration::from_millis(700));
        conn.expect("DLOCK.CHECK long o => 400000..599300\nDLOCK.RELEASE long o => 0");
        let next = patient.expect_reply("token").int();
        assert!((token + 700_000..token + HOUR * 1_000).contains(&next), "{token}, then {next}");
    }
}

#[test]
fn steps_in_the_middle_of_timer_work_do_not_stall_the_server() {
    let server = Server::builder().clock_shift_ms(0).start();
    let mut conn = server.conn();
    conn.expect("DLOCK.ACQUIRE long o 600000 => token");
    conn.pipeline((0..20_000).map(|key| format!("DLOCK.ACQUIRE {key} o 500")));
    let mut shift = 0;
    wait_until("the leases to end", || {
        shift -= HOUR;
        server.shift_clock(shift);
        conn.stat("expiries") >= 5_000
    });
    wait_until("the rest to end", || conn.call("DBSIZE") == 1);
}

#[test]
fn a_hold_lasts_as_long_on_a_replica_with_another_clock() {
    for skew in [HOUR, -HOUR] {
        let primary = Server::start();
        let mut conn = primary.conn();
        conn.expect("DLOCK.ACQUIRE synced o 600000 => token");
        let builder = Server::builder().config("dlock.failover-grace-ms 0").clock_shift_ms(skew);
        let replica = builder.start_replica_of(primary.port());
        let token = conn.token("DLOCK.ACQUIRE streamed o 600000");
        replica.catch_up_with(&primary);
        let mut promoted = replica.conn();
        promoted.ok("REPLICAOF NO ONE");
        for key in ["synced", "streamed"] {
            // Asked first, so it must show more.
            let on_replica = promoted.expect(&format!("DLOCK.CHECK {key} o => 1..600000")).int();
            assert!(on_replica >= conn.call(&format!("DLOCK.CHECK {key} o")).int());
        }
        assert!(promoted.token("DLOCK.ACQUIRE new o 1000") > token);
    }
}

#[test]
fn a_hold_lasts_as_long_on_a_migration_target_with_another_clock() {
    for skew in [HOUR, -HOUR] {
        let (source, target) = (Server::start(), Server::builder().clock_shift_ms(skew).start());
        let token = source.conn().token("DLOCK.ACQUIRE k o 600000");
        source.conn().ok(&format!("MIGRATE 127.0.0.1 {} k 0 50000", target.port()));
        let mut conn = target.conn();
        conn.expect("DLOCK.CHECK k o => 500000..600000");
        assert!(conn.token("DLOCK.ACQUIRE new o 1000") > token);
    }
}

#[test]
fn downtime_counts_against_a_lease_whatever_the_wall_clock_says() {
    const DOWNTIME: Duration = Duration::from_millis(300);
    for (shift, is_rewritten) in [(HOUR, false), (-HOUR, false), (HOUR, true), (-HOUR, true)] {
        let builder = Server::builder().config(aof::ALWAYS).config("aof-use-rdb-preamble yes");
        let mut server = builder.clock_shift_ms(0).start();
        let token = server.conn().token("DLOCK.ACQUIRE k o 600000");
        if is_rewritten {
            aof::rewrite(&mut server.conn());
        }
        server.kill();
        let killed = Instant::now();
        server.shift_clock(shift);
        wait_until("some downtime", || killed.elapsed() > DOWNTIME);
        server.restart();
        server.conn().expect("DLOCK.CHECK k o => 500000..599700");
        assert!(server.conn().token("DLOCK.ACQUIRE new o 1000") > token);
    }
}

#[test]
fn an_old_dump_that_is_restored_and_renamed_at_once_survives_kill_9() {
    let source = Server::builder().clock_shift_ms(-HOUR).start();
    let payload = source.conn().expect("DLOCK.ACQUIRE k o 600000 => token\nDUMP k");
    let mut server = Server::builder().config(aof::ALWAYS).start();
    let mut conn = server.conn();
    conn.ok("MULTI");
    assert_eq!(conn.call_args(&[b"RESTORE", b"staged", b"0", payload.bytes()]), "QUEUED");
    conn.expect("RENAME staged k => QUEUED\nEXEC");
    server.restart();
    server.conn().expect("DLOCK.CHECK k o => 500000..600000");
}
