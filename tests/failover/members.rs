//! Replicas and Sentinels that come and go, and a primary that may not promise.

use crate::failover::group::*;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::failover::service::Service;
use crate::support::{Checks, blocked};
use dlock_harness::{Server, wait_until};

/// Longer than a primary may promise without hearing from anyone.
pub const OVER_A_TERM_MS: u64 = 12_000;

/// On stock settings, under Sentinel.
fn no_pause_after(replicas: usize, fault: impl FnOnce(&mut Service)) {
    let mut service = Service::start(Pace::Stock, replicas, "");
    fault(&mut service);
    assert_no_pause(&service.servers[0], OVER_A_TERM_MS);
    assert_eq!(service.servers[0].conn().stat("members"), replicas as i64 - 1);
}

#[test]
fn the_only_replica_may_die() {
    no_pause_after(1, |service| service.servers[1].kill());
}

#[test]
fn one_of_two_replicas_may_freeze() {
    no_pause_after(2, |service| service.servers[1].freeze());
}

#[test]
fn a_group_may_be_made_smaller() {
    no_pause_after(2, |service| {
        service.servers[2].stop();
        service.sentinels.nodes.pop();
    });
}

#[test]
fn with_no_manager_a_replica_may_lag_and_is_a_member_again_when_it_has_caught_up() {
    let group = Group::of(Server::builder(), 1);
    group.links[0].stall();
    assert_no_pause(&group.primary, 0);
    assert_eq!(group.primary.conn().stat("members"), 0);
    group.links[0].heal();
    wait_for_stat(&group.primary, "members", 1);
}

#[test]
fn with_no_manager_a_replica_may_be_removed() {
    let group = Group::of(Server::builder(), 1);
    promote(&group.replicas[0]);
    assert_no_pause(&group.primary, OVER_A_TERM_MS);
}

#[test]
fn a_backup_tool_is_no_member() {
    let service = Service::start(Pace::Stock, 1, "");
    let primary = &service.servers[0];
    let _tool = BackupTool::attach(primary);
    assert_no_pause(primary, OVER_A_TERM_MS);
    assert_eq!(primary.conn().stat("members"), 1);
}

#[test]
fn replicas_that_share_an_address_are_members_each() {
    let config = "replica-announce-ip 127.0.0.1\nreplica-announce-port 1\ndlock.confirm-replicas 2";
    let builder = Server::builder().config(config);
    let primary = builder.clone().start();
    let replicas = [(); 2].map(|()| builder.clone().start_replica_of(primary.port()));
    wait_for_stat(&primary, "members", 2);
    take(&primary, "ordinary", 30_000);
    primary.conn().ok("CONFIG SET dlock.confirm-replicas 0");
    for (key, replica) in replicas.iter().enumerate() {
        replica.freeze();
        let mut long = blocked(&primary, &format!("DLOCK.ACQUIRE {key} a 600000"));
        let_run(&primary, 200);
        assert_eq!(primary.conn().info_int("clients", "blocked_clients"), 1);
        replica.thaw();
        long.expect_reply("token");
    }
}

#[test]
fn the_sentinels_may_all_be_replaced() {
    let mut service = Service::start(Pace::Stock, 1, "");
    service.replace_sentinels();
    assert_no_pause(&service.servers[0], OVER_A_TERM_MS);
}

#[test]
fn a_server_that_may_not_promise_changes_nothing_but_releases() {
    let service = Service::start(Pace::Quick, 1, "");
    let (primary, mut conn) = (&service.servers[0], service.servers[0].conn());
    take(primary, "k", 600_000);
    let mut waiter = blocked(primary, "DLOCK.ACQUIRE k next 1000 WAIT 600000");
    service.doors[0].cut();
    wait_for_stat(primary, "may_promise", 0);
    let changes = conn.info_int("persistence", "rdb_changes_since_last_save");
    for line in [
        "DLOCK.ACQUIRE new a 1000",
        "DLOCK.ACQUIRE new a 600000",
        "DLOCK.MACQUIRE 2 x y a 1000",
        "DLOCK.ACQUIRE k a 1000 IDEMPOTENT",
        "DLOCK.RENEW k a 900000",
        "DLOCK.REENTER k a",
        "DLOCK.DOWNGRADE k a",
        "DLOCK.CHECK k a",
    ] {
        conn.expect(&format!("{line} => -NOREPLICAS"));
    }
    for run in [Checks::multi, Checks::script] {
        let replies = run(&mut conn, &["DLOCK.ACQUIRE new a 1000", "DLOCK.CHECK k a"]);
        assert_eq!((replies[0].code(), replies[1].code()), (Some("NOREPLICAS"), None));
    }
    assert_eq!(conn.info_int("persistence", "rdb_changes_since_last_save"), changes);

    conn.expect("DLOCK.RELEASE k a => 0");
    let_run(primary, 200);
    conn.expect_lock("k", &[], &["next"]);
    service.heal();
    waiter.expect_reply("token");
}

#[test]
fn grace_end_makes_a_server_forget_its_group_for_good() {
    let mut service = Service::start(Pace::Quick, 1, "");
    service.sentinels.nodes.clear();
    service.servers[1].kill();
    let primary = &mut service.servers[0];
    wait_for_stat(primary, "may_promise", 0);
    primary.conn().expect("DLOCK.GRACE END");
    take_and_release(primary, "ordinary", 1_000);
    take_and_release(primary, "long", DAY_MS);
    let_run(primary, 2_500);
    assert_eq!((primary.conn().stat("members"), primary.conn().stat("sentinels")), (0, 0));
    primary.restart();
    next_holder(primary, "ordinary", about(1_000));
}

#[test]
fn a_restarted_primary_promises_nothing_until_its_replicas_are_back() {
    let mut group = Group::of(Server::builder().config("save 3600 1"), 1);
    group.primary.stop();
    group.links[0].cut();
    group.primary.restart();
    group.primary.conn().expect("DLOCK.ACQUIRE k a 1000 => -NOREPLICAS");
    group.links[0].heal();
    next_holder(&group.primary, "k", 0);
}

#[test]
fn with_no_manager_it_does_not_wait_for_them_for_ever() {
    let mut group = Group::of(Server::builder(), 1);
    group.replicas[0].kill();
    group.primary.restart();
    next_holder(&group.primary, "k", 0);
}

#[test]
fn a_replica_without_the_module_confirms_nothing() {
    let group = Group::of(Server::builder().config("dlock.confirm-replicas 1"), 1);
    // Its complaints about unknown commands would be taken for a crash.
    let builder = Server::builder().without_module().config("logfile complaints");
    let stranger = builder.start_replica_of(group.primary.port());
    wait_until_online(&group.primary, &stranger);
    group.links[0].mute();
    group.primary.conn().expect("DLOCK.ACQUIRE k a 30000 => -NOREPLICAS");
    group.links[0].heal();
    wait_until("a grant", || ask(group.primary.port(), "k", "a", DAY_MS).is_ok());
}
