//! Small histories on both sides of each rule. Times are in milliseconds, and leases are 100.

use super::{Rule, check};
use crate::faults::Fault;
use crate::history::{Call, History, Mode, Op, Outage, Outcome, Pause, Place, Request, Waiting};
use Mode::{Exclusive, Semaphore, Shared};
use Outcome::{Fenced, Granted, NoAnswer, NotHeld, Number, Retry, Unexpected};
use std::time::Duration;

const LEASE: Duration = ms(100);
const RENEW: Call = Call::Renew { lease: LEASE, autorenew: false };
const REENTER: Call = Call::Reenter { lease: LEASE };
const RELEASE: Call = Call::Release { depth: 0 };
const NONE: [Rule; 0] = [];

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn op(owner: u64, (sent, answered): (u64, u64), call: Call, outcome: Outcome) -> Op {
    Op {
        lock: "a".into(),
        owner,
        place: Place::Counter,
        sent: ms(sent),
        answered: ms(answered),
        call,
        outcome,
    }
}

fn request(mode: Mode) -> Request {
    Request::plain(mode, LEASE, Waiting::Try)
}

fn acquire(mode: Mode) -> Call {
    Call::Acquire(request(mode))
}

/// The owner's number is also its token.
fn grant(owner: u64, times: (u64, u64), mode: Mode) -> Op {
    op(owner, times, acquire(mode), Granted(owner))
}

fn outage(start: u64, end: u64, forgets_holds: bool) -> Outage {
    Outage { end: ms(end), forgets_holds, ..Outage::begun(Fault::Crash, ms(start)) }
}

fn broken_during(outages: &[Outage], ops: &[Op]) -> Vec<Rule> {
    let mut history = History { ops: ops.into(), outages: outages.into() };
    history.ops.sort_by_key(|op| op.sent);
    check(&history).iter().map(|violation| violation.rule).collect()
}

fn broken(ops: &[Op]) -> Vec<Rule> {
    broken_during(&[], ops)
}

/// Asserts that a rival of owner 1 is in order at `end`, and not a millisecond sooner.
#[track_caller]
fn assert_held_until(end: u64, ops: &[Op]) {
    let with_rival = |at| broken(&[ops, &[grant(2, (at, at), Exclusive)]].concat());
    assert_eq!(with_rival(end), NONE);
    assert_eq!(with_rival(end - 1), [Rule::Overlap]);
}

fn after_grant(times: (u64, u64), call: Call, outcome: Outcome) -> [Op; 2] {
    [grant(1, (0, 1), Exclusive), op(1, times, call, outcome)]
}

#[test]
fn a_lease_counts_from_when_the_command_was_sent() {
    assert_held_until(110, &[grant(1, (10, 50), Exclusive)]);
}

#[test]
fn renewals_checks_and_reentries_extend_a_hold() {
    assert_held_until(130, &after_grant((50, 60), RENEW, Number(80)));
    assert_held_until(140, &after_grant((50, 60), Call::Check, Number(90)));
    assert_held_until(150, &after_grant((50, 60), REENTER, Number(2)));
}

#[test]
fn an_unanswered_or_shorter_renewal_changes_nothing() {
    assert_held_until(100, &after_grant((50, 60), RENEW, NoAnswer));
    assert_held_until(100, &after_grant((50, 60), RENEW, Number(5)));
}

#[test]
fn only_the_final_release_ends_a_hold_and_does_so_when_first_sent() {
    assert_held_until(50, &after_grant((50, 60), RELEASE, NoAnswer));
    assert_held_until(100, &after_grant((50, 60), Call::Release { depth: 1 }, Number(1)));
}

#[test]
fn maxhold_caps_a_resend_from_the_first_attempt_that_may_have_run() {
    let capped = Call::Acquire(Request { autorenew: Some(ms(120)), ..request(Exclusive) });
    let resend = |first| [op(1, (0, 1), capped, first), op(1, (50, 51), capped, Granted(1))];
    assert_held_until(120, &resend(NoAnswer));
    assert_held_until(150, &resend(Retry("GRACE")));
}

#[test]
fn neither_a_fault_nor_a_denial_excuses_an_overlap() {
    let [first, denial] = after_grant((20, 21), RENEW, NotHeld);
    let ops = [first, denial, grant(2, (50, 51), Exclusive)];
    assert_eq!(broken_during(&[outage(0, 200, true)], &ops), [Rule::Overlap]);
}

#[test]
fn a_grant_that_arrives_after_its_lease_overlaps_nothing() {
    assert_eq!(broken(&[grant(1, (0, 150), Exclusive), grant(2, (110, 111), Exclusive)]), NONE);
}

#[test]
fn readers_exclude_writers_only() {
    let both = |first, second| broken(&[grant(1, (0, 1), first), grant(2, (5, 6), second)]);
    assert_eq!(both(Shared, Shared), NONE);
    assert_eq!(both(Shared, Exclusive), [Rule::Overlap]);
    assert_eq!(both(Exclusive, Semaphore(2)), [Rule::Overlap]);
}

#[test]
fn locks_are_judged_apart() {
    let other = Op { lock: "b".into(), ..grant(1, (5, 6), Exclusive) };
    assert_eq!(broken(&[grant(2, (0, 1), Exclusive), other]), NONE);
}

#[test]
fn a_semaphore_is_judged_by_the_limit_of_its_latest_grant() {
    let third = |times, limit| {
        let two = Semaphore(2);
        broken(&[grant(1, (0, 1), two), grant(2, (2, 9), two), grant(3, times, Semaphore(limit))])
    };
    assert_eq!(third((10, 11), 2), [Rule::OverLimit]);
    assert_eq!(third((100, 101), 2), NONE);
    assert_eq!(third((3, 4), 3), NONE);
}

#[test]
fn tokens_rise_from_one_grant_to_the_next_request() {
    let after = |times| broken(&[grant(2, (0, 5), Shared), grant(1, times, Shared)]);
    assert_eq!(after((6, 7)), [Rule::TokenOrder]);
    assert_eq!(after((4, 7)), NONE);
}

#[test]
fn a_waiter_gets_a_higher_token_than_the_rival_before_it() {
    for (first, second) in [(Exclusive, Shared), (Shared, Exclusive)] {
        let rival = [grant(2, (1, 2), first), op(2, (10, 11), RELEASE, Number(0))];
        let ops = [&rival[..], &[grant(1, (0, 12), second)]].concat();
        assert_eq!(broken(&ops), [Rule::TokenOrder]);
    }
}

#[test]
fn tokens_are_distinct_and_in_range() {
    let twin = op(2, (0, 1), acquire(Shared), Granted(1));
    assert_eq!(broken(&[grant(1, (0, 1), Shared), twin]), [Rule::TokenOrder]);
    assert_eq!(broken(&[grant(0, (0, 1), Shared)]), [Rule::TokenOrder]);
    assert_eq!(broken(&[grant(1 << 53, (0, 1), Shared)]), [Rule::TokenOrder]);
    assert_eq!(broken(&[grant((1 << 53) - 1, (0, 1), Shared)]), NONE);
}

#[test]
fn a_write_that_overwrites_another_is_lost() {
    let second = |value, outcome| {
        broken(&[
            op(1, (0, 0), Call::Write(1), Number(1)),
            op(2, (1, 1), Call::Write(value), outcome),
        ])
    };
    assert_eq!(second(2, Number(2)), NONE);
    assert_eq!(second(1, Fenced), NONE);
    assert_eq!(second(1, Number(1)), [Rule::LostWrite]);
}

#[test]
fn the_counter_refuses_only_those_who_overran() {
    assert_eq!(broken(&after_grant((99, 99), Call::Write(1), Fenced)), [Rule::HolderFenced]);
    assert_eq!(broken(&after_grant((100, 100), Call::Write(1), Fenced)), NONE);
}

#[test]
fn a_hold_lasts_its_lease_unless_a_fault_may_lose_it() {
    let early = after_grant((50, 99), RENEW, NotHeld);
    assert_eq!(broken(&early), [Rule::EndedEarly]);
    assert_eq!(broken_during(&[outage(10, 20, false)], &early), [Rule::EndedEarly]);
    assert_eq!(broken_during(&[outage(200, 300, true)], &early), [Rule::EndedEarly]);
    assert_eq!(broken_during(&[outage(10, 20, true)], &early), NONE);
    assert_eq!(broken(&after_grant((50, 100), RENEW, NotHeld)), NONE);
}

#[test]
fn a_shipped_client_may_give_up_by_its_margin_and_no_sooner() {
    let lost_at = |at| {
        let ops = after_grant((at, at), Call::Check, NotHeld);
        broken(&ops.map(|op| Op { place: Place::Library, ..op }))
    };
    assert_eq!(lost_at(95), NONE);
    assert_eq!(lost_at(94), [Rule::EndedEarly]);
}

#[test]
fn a_release_may_find_nothing_only_when_resent() {
    assert_eq!(broken(&after_grant((10, 11), RELEASE, NotHeld)), [Rule::EndedEarly]);
    let [first, lost] = after_grant((10, 11), RELEASE, NoAnswer);
    assert_eq!(broken(&[first, lost, op(1, (12, 13), RELEASE, NotHeld)]), NONE);
}

#[test]
fn no_fault_may_lose_a_long_hold() {
    let lost = |lease| {
        let call = Call::Acquire(Request { lease: ms(lease), ..request(Exclusive) });
        let ops = [op(1, (0, 1), call, Granted(1)), op(1, (50, 51), RELEASE, NotHeld)];
        broken_during(&[outage(10, 20, true)], &ops)
    };
    assert_eq!(lost(30_000), NONE);
    assert_eq!(lost(30_001), [Rule::EndedEarly]);
}

#[test]
fn each_kind_of_lease_may_pause_once_and_up_to_its_limit() {
    let pause = |longest, second| Pause {
        outage: ms(60_000),
        longest: ms(longest),
        second: ms(second),
        limit: ms(10_000),
    };
    let with =
        |pauses| broken_during(&[Outage { pauses: Some(pauses), ..outage(0, 9, true) }], &[]);
    assert_eq!(with([pause(10_000, 3_000); 2]), NONE);
    assert_eq!(with([pause(10_001, 0), pause(0, 0)]), [Rule::Pause]);
    assert_eq!(with([pause(0, 0), pause(10_001, 0)]), [Rule::Pause]);
    assert_eq!(with([pause(0, 0), pause(5_000, 5_000)]), [Rule::Pause]);
}

#[test]
fn strange_errors_and_wrong_depths_are_bad_replies() {
    for (call, outcome) in
        [(RENEW, Unexpected("ERR".into())), (REENTER, Number(3)), (RELEASE, Number(1))]
    {
        assert_eq!(broken(&after_grant((5, 6), call, outcome)), [Rule::BadReply]);
    }
}

#[test]
fn a_violation_carries_the_operations_of_both_holders() {
    let ops = vec![grant(1, (0, 1), Exclusive), grant(2, (5, 6), Exclusive)];
    let found = check(&History { ops: ops.clone(), outages: Vec::new() });
    assert_eq!(found[0].ops, ops);
}

#[test]
fn a_minimum_time_keeps_rivals_out_after_a_release() {
    let call = Call::Acquire(Request { minimum: Some(ms(60)), ..request(Exclusive) });
    assert_held_until(60, &[op(1, (0, 1), call, Granted(1)), op(1, (5, 6), RELEASE, Number(0))]);
}

#[test]
fn readers_may_come_from_when_a_downgrade_is_sent() {
    let reader_at = |time| {
        let downgrade = op(1, (20, 30), Call::Downgrade, Retry("NOREPLICAS"));
        broken(&[grant(1, (0, 1), Exclusive), downgrade, grant(2, (2, time), Shared)])
    };
    assert_eq!(reader_at(19), [Rule::Overlap]);
    assert_eq!(reader_at(20), NONE);
}

#[test]
fn a_semaphore_counts_weights() {
    let beside_one = |weight| {
        let heavy = Call::Acquire(Request { weight, ..request(Semaphore(3)) });
        broken(&[grant(1, (0, 1), Semaphore(3)), op(2, (2, 3), heavy, Granted(2))])
    };
    assert_eq!(beside_one(2), NONE);
    assert_eq!(beside_one(3), [Rule::OverLimit]);
}
