//! The cases on stock timers, which take a minute or two. `make faults` runs them side by side.

use crate::failover::group::*;
use crate::failover::members::OVER_A_TERM_MS;
use crate::failover::pace::Pace;
use crate::failover::promises::*;
use crate::failover::service::Service;
use crate::failover::{cluster, files, grace, long_leases, proofs, restarts, sentinel};
use crate::support::Checks;
use dlock_harness::Server;

macro_rules! on_stock_timers {
    ($($name:ident: $case:path,)*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $name() {
            $case(Pace::Stock);
        }
    )*};
}

on_stock_timers! {
    a_primary_that_is_cut_off_with_a_client_stops_promising_in_time: sentinel::cut_off_primary,
    a_frozen_primary_under_sentinel_promises_nothing_when_it_wakes: sentinel::frozen_primary,
    a_frozen_primary_in_a_cluster_promises_nothing_when_it_wakes: cluster::frozen_primary,
    sentinel_failover_covers_a_client_that_stays_on_the_old_primary: sentinel::ordered_failover,
    a_long_lease_that_has_not_reached_the_replica_was_not_promised: sentinel::long_lease_in_flight,
    a_primary_without_sentinels_cannot_confirm_with_one_replica: sentinel::cut_off_with_a_replica,
    a_day_does_not_lengthen_the_grace_of_sentinel_failover: sentinel::failover_after_a_long_lease,
    a_day_does_not_lengthen_the_grace_of_a_replica_that_was_behind: long_leases::replica_behind,
    a_day_does_not_lengthen_the_grace_with_a_backup_tool: long_leases::backup_tool_attached,
    a_new_primary_that_restarts_in_its_grace_keeps_long_holds: long_leases::restart_in_the_grace,
    a_new_primary_confirms_with_a_replica_from_another_shard: cluster::replica_from_another_shard,
    a_lost_release_does_not_give_an_owner_its_hold_back: grace::lost_release,
    a_second_failover_does_not_forget_the_first_grace: grace::second_failover,
    tokens_rise_on_a_replica_whose_clock_is_behind: grace::heir_with_a_slow_clock,
    a_new_empty_replica_does_not_let_a_new_primary_grant: proofs::new_empty_replica,
    lowering_the_confirmations_lets_a_new_primary_serve: proofs::fewer_confirmations,
}

#[test]
#[ignore = "slow"]
fn a_crash_with_the_longest_ordinary_lease_causes_a_grace_about_as_long() {
    restarts::crash_with_a_lease_of(30_000);
}

#[test]
#[ignore = "slow"]
fn there_is_no_grace_after_a_minute_with_nothing_held() {
    let mut server = Server::start();
    let first = take_and_release(&server, "k", 30_000);
    (0..2).for_each(|_| let_run(&server, 31_000));
    server.restart();
    take(&server, "k", 30_000).assert_follows(&first);
    // The first grant after the quiet time is covered again.
    server.restart();
    server.conn().expect("DLOCK.ACQUIRE k b 1000 => -GRACE");
}

#[test]
#[ignore = "slow"]
fn minutes_of_steady_use_write_nothing() {
    files::steady_use_writes_nothing_for(100_000);
}

#[test]
#[ignore = "slow"]
fn sentinels_that_were_replaced_are_forgotten_and_the_new_ones_vouch() {
    let mut service = Service::start(Pace::Stock, 1, "");
    service.replace_sentinels();
    service.replace_sentinels();
    service.use_stock_periods();
    assert_no_pause(&service.servers[0], 30_000);
    wait_for_stat(&service.servers[0], "sentinels", 3);
    service.servers[1].kill();
    assert_no_pause(&service.servers[0], OVER_A_TERM_MS);
}
