//! `DLOCK.GRACE`, and how a grace lives through restarts and further failovers.

use crate::failover::group::*;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::support::aof;
use crate::support::{Checks, blocked, start};
use dlock_harness::{Proxy, Reply, Server, wait_until};

const RESTART_GRACE: &str = "dlock.restart-grace-ms 600000";

/// A server that is in a failover grace, and starts as a primary from now on.
fn promoted(config: &str) -> Server {
    let mut group = Group::start(1, config);
    group.crash().conn().ok("CONFIG REWRITE");
    group.replicas.remove(0)
}

#[test]
fn with_no_grace_there_is_nothing_to_show_or_end() {
    let (server, mut conn) = start();
    assert_eq!(grace(&server), (0, "none".into()));
    conn.expect(
        "dlock.grace end => 0
         DLOCK.GRACE => -ERR
         DLOCK.GRACE STOP => -ERR
         DLOCK.GRACE GET more => -ERR
         DLOCK.GRACE END more => -ERR
         HELLO 3",
    );
    assert!(matches!(conn.call("DLOCK.GRACE GET"), Reply::Map(fields) if fields.len() == 2));
}

#[test]
fn the_default_failover_grace_is_45_seconds() {
    let primary = Server::start();
    let replica = Server::builder().start_replica_of(primary.port());
    let replies = replica.conn().multi(&["REPLICAOF NO ONE", "DLOCK.GRACE GET"]);
    assert!((41_000..=45_000).contains(&replies[1].field("left_ms").int()), "{replies:?}");
}

#[test]
fn end_cuts_either_grace_serves_waiters_and_keeps_the_settings() {
    let restarted = Server::builder().config(RESTART_GRACE).start();
    for (server, cause) in [(restarted, "restart"), (promoted(""), "failover")] {
        assert_in_grace(&server, cause);
        let mut waiter = blocked(&server, "DLOCK.ACQUIRE k o 1000 WAIT 600000");
        let mut conn = server.conn();
        assert!(!server.log().contains("DLOCK.GRACE END"));
        conn.expect("DLOCK.GRACE END => 400000..600000\nDLOCK.GRACE END => 0");
        waiter.expect_reply("token");
        assert_eq!((grace(&server), conn.stat("grace_left_ms")), ((0, "none".into()), 0));
        let setting = format!("dlock.{cause}-grace-ms");
        assert_eq!(*conn.call(&format!("CONFIG GET {setting}")).field(&setting), "600000");
        assert!(server.log().contains("DLOCK.GRACE END"));
    }
}

#[test]
fn end_does_not_spoil_the_next_grace() {
    let group = Group::start(1, "");
    let replica = promote(&group.replicas[0]);
    replica.conn().expect("DLOCK.GRACE END => 400000..600000");
    follow(replica, &group.primary);
    assert_in_grace(promote(replica), "failover");
}

#[test]
fn a_failover_grace_survives_restarts_until_it_is_ended() {
    for config in [aof::ALWAYS, "save 3600 1", ""] {
        let mut server = promoted(config);
        wait_until("some of it to pass", || grace(&server).0 < 599_500);
        server.restart();
        assert_in_grace(&server, "failover");
        server.stop();
        server.restart();
        assert_in_grace(&server, "failover");
        assert!(grace(&server).0 < 599_600, "it started again");
        server.conn().expect("DLOCK.ACQUIRE k o 1000 => -GRACE\nDLOCK.GRACE END");
        server.restart();
        server.conn().token("DLOCK.ACQUIRE k o 1000");
    }
}

#[test]
fn a_grace_that_ran_out_or_was_proven_needless_does_not_come_back() {
    let mut server = promoted("dlock.failover-grace-ms 300");
    wait_until("the grace to run out", || grace(&server).0 == 0);
    server.restart();
    assert_eq!(grace(&server).0, 0);

    let mut group = Group::start(1, "");
    assert_grace_ends(group.hand_over());
    group.replicas[0].conn().ok("CONFIG REWRITE");
    group.replicas[0].restart();
    assert_grace_within(&group.replicas[0], about(1_000));
}

#[test]
fn a_sync_from_a_primary_ends_a_servers_own_graces() {
    let restarted = Server::builder().config(LONG_GRACE).config(RESTART_GRACE).start();
    for server in [restarted, promoted("")] {
        let primary = Server::start();
        assert!(grace(&server).0 > 0);
        follow(&server, &primary);
        settle(&primary, [&server]);
        assert_grace_ends(hand_over(&primary, &server, ""));
    }
}

#[test]
fn a_restart_grace_stays_while_the_link_is_down() {
    let mut group = Group::start(1, "dlock.failover-grace-ms 0");
    group.links[0].cut();
    add_config(&group.replicas[0], RESTART_GRACE);
    group.replicas[0].restart();
    assert_in_grace(promote(&group.replicas[0]), "restart");
}

#[test]
fn the_old_primarys_grace_passes_on_and_the_setting_still_shortens_it() {
    let group = Group::start(1, RESTART_GRACE);
    let heir = group.hand_over();
    assert_grace_runs_on(heir);
    settle(heir, [&group.primary]);
    let third = hand_over(heir, &group.primary, "");
    assert_grace_runs_on(third);
    third.conn().expect("CONFIG SET dlock.failover-grace-ms 0\nDLOCK.ACQUIRE k o 1000 => token");
}

#[test]
fn a_grace_passes_on_through_a_crash_with_confirmed_holds() {
    let mut group = Group::start(2, &format!("{CONFIRMED}\n{RESTART_GRACE}"));
    group.crash();
    follow(&group.replicas[1], &group.replicas[0]);
    assert_eq!(syncs(&group.replicas[0], "partial_ok"), 1);
    assert_grace_runs_on(&group.replicas[0]);
}

#[test]
fn a_grace_that_was_ended_does_not_pass_on() {
    let group = Group::start(1, RESTART_GRACE);
    group.primary.conn().expect("DLOCK.GRACE END => 400000..600000");
    group.settle();
    assert_grace_ends(group.hand_over());
}

/// A group whose primary has evicted this many locks, named by numbers from 0.
fn after_evicting(locks: i64) -> Group {
    let group = Group::start(1, "");
    let mut conn = group.primary.conn();
    conn.pipeline((0..locks).map(|key| format!("DLOCK.ACQUIRE {key} first 400000")));
    conn.ok("CONFIG SET maxmemory-policy allkeys-random maxmemory 1");
    wait_until("the eviction", || conn.call("DBSIZE") == 0);
    conn.ok("CONFIG SET maxmemory 0");
    wait_until("the notes", || conn.stat("evicted_locks") == locks);
    group
}

#[test]
fn evicted_locks_pass_on_by_name() {
    let group = after_evicting(20);
    group.settle();
    let heir = group.hand_over();
    assert_grace_ends(heir);
    let replies = heir.conn().pipeline((0..20).map(|key| format!("DLOCK.ACQUIRE {key} b 1000")));
    assert!(replies.iter().all(Reply::is_null), "{replies:?}");

    settle(heir, [&group.primary]);
    let third = hand_over(heir, &group.primary, "");
    wait_until("the grace to end", || grace(third).0 == 0);
    third.conn().expect("DLOCK.ACQUIRE 7 b 1000 => null");
}

#[test]
fn a_lock_that_is_evicted_just_before_a_hand_over_is_not_granted() {
    let group = after_evicting(1);
    let heir = group.hand_over();
    heir.conn().expect("DLOCK.ACQUIRE 0 second 1000 WAIT 1500 => null");
}

#[test]
fn evicted_locks_that_are_too_many_to_name_are_not_granted_either() {
    let group = after_evicting(1_000);
    group.settle();
    let heir = group.hand_over();
    let_run(heir, 1_100);
    let replies = heir.conn().pipeline((0..1_000).map(|key| format!("DLOCK.ACQUIRE {key} b 1000")));
    assert!(replies.iter().all(|it| it.is_null() || it.code() == Some("GRACE")), "{replies:?}");
}

pub fn lost_release(pace: Pace) {
    let mut group = Group::of(pace.builder(), 1);
    take(&group.primary, "k", DAY_MS);
    group.settle();
    group.links[0].mute();
    group.primary.conn().expect("DLOCK.RELEASE k a => 0");
    let second = ask(group.primary.port(), "k", "b", pace.ordinary_ms()).unwrap();
    group.primary.kill();
    let heir = promote(&group.replicas[0]);
    heir.conn().expect(
        "DLOCK.ACQUIRE k a 1000 IDEMPOTENT => -GRACE
         DLOCK.ACQUIRE k a 1000 IDEMPOTENT WAIT 50 => null",
    );
    ask_until_granted(heir, "k", "a", pace.grace_ms()).assert_follows(&second);
}

#[test]
fn a_lost_release_does_not_give_an_owner_its_hold_back_beside_another() {
    lost_release(Pace::Quick);
}

#[test]
fn a_hold_that_may_have_ended_on_the_old_primary_is_not_extended() {
    let mut group = Group::start(1, "");
    let (primary, replica) = (&group.primary, &group.replicas[0]);
    take(primary, "lasting", 400_000);
    replica.catch_up_with(primary);
    // The replica gets the grant late, so there it ends later.
    replica.freeze();
    take(primary, "ending", 4_000);
    let_run(primary, 3_000);
    replica.thaw();
    wait_until("the late grant", || replica.conn().call("EXISTS ending") == 1);
    group.links[0].cut();
    primary.conn().token("DLOCK.ACQUIRE ending b 30000 WAIT 50000");
    group.primary.kill();
    let mut conn = promote(replica).conn();
    for line in ["DLOCK.RENEW ending a 30000", "DLOCK.REENTER ending a LEASE 30000"] {
        let refusal = conn.call(line);
        assert!(matches!(refusal.code(), Some("GRACE" | "NOTHELD")), "{line}: {refusal:?}");
    }
    conn.expect("DLOCK.RENEW lasting a 400000 => 399000..400000");
}

pub fn second_failover(pace: Pace) {
    let mut group = Group::of(pace.builder().config(CONFIRMED), 3);
    group.links[..2].iter().for_each(|link| link.mute());
    let lost = take(&group.primary, "k", pace.ordinary_ms());
    group.primary.kill();
    let mut heir = group.replicas.remove(0);
    promote(&heir);
    group.replicas.iter().for_each(|replica| follow(replica, &heir));
    // This one could end on proof, but the first still runs.
    group.primary = heir;
    group.crash();
    heir = group.replicas.remove(0);
    follow(&group.replicas[0], &heir);
    next_holder(&heir, "k", pace.grace_ms()).assert_follows(&lost);
}

#[test]
fn a_second_failover_does_not_forget_the_first_grace() {
    second_failover(Pace::Quick);
}

#[test]
fn a_replica_that_restarts_as_a_primary_has_a_full_grace() {
    let mut group = Group::start(1, "");
    add_config(&group.replicas[0], "replicaof no one");
    group.replicas[0].restart();
    assert!(group.replicas[0].is_primary() && grace(&group.replicas[0]).0 > 400_000);
}

#[test]
fn a_crash_after_a_planned_failover_covers_the_holds_that_were_inherited() {
    let mut group = Group::of(Server::builder(), 1);
    let long = take(&group.primary, "long", DAY_MS);
    let short = take(&group.primary, "short", 8_000);
    assert_grace_ends(group.hand_over());
    let heir = &mut group.replicas[0];
    heir.conn().ok("CONFIG REWRITE");
    heir.restart();
    next_holder(heir, "short", about(8_000)).assert_follows(&short);
    assert_kept(heir, "long", &long);
}

pub fn heir_with_a_slow_clock(pace: Pace) {
    let mut primary = pace.builder().start();
    let link = Proxy::to(primary.port());
    // Or the grace alone would make up for it.
    let shift_ms = -30_000 - pace.grace_ms() as i64;
    let heir = pace.builder().clock_shift_ms(shift_ms).start_replica_of(link.port());
    settle(&primary, [&heir]);
    link.mute();
    let lost = take_and_release(&primary, "k", 1_000);
    primary.kill();
    next_holder(promote(&heir), "k", pace.grace_ms()).assert_follows(&lost);
}

#[test]
fn tokens_rise_after_a_crash_on_a_replica_whose_clock_is_behind() {
    heir_with_a_slow_clock(Pace::Quick);
}

#[test]
fn tokens_rise_after_a_planned_failover_to_a_replica_whose_clock_is_behind() {
    let primary = Server::start();
    let last = take_and_release(&primary, "k", 1_000);
    let heir = Server::builder().clock_shift_ms(-30_000).start_replica_of(primary.port());
    settle(&primary, [&heir]);
    hand_over(&primary, &heir, "");
    wait_until("the grace to end", || grace(&heir).0 == 0);
    next_holder(&heir, "k", 0).assert_follows(&last);
}
