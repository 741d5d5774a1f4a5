//! What becomes of a hold when the reply that was held back for it is sent, or fails.

use crate::host::{Command, Host, name};
use dlock_core::Mode;
use dlock_core::request::Claim;
use dlock_core::succession::{Pulse, Replica};

fn replica(offset: u64) -> [Replica; 1] {
    [Replica { address: b"replica"[..].into(), offset }]
}

/// Acknowledges all that has been promised, and says how many replies may go at once.
fn confirm(host: &mut Host) -> usize {
    let offset = 10_000 + host.replicated_bytes as u64;
    host.engine.close_batch(offset);
    host.engine.observe(&replica(offset), host.now().time);
    host.engine.take_kept(host.now().time).len()
}

/// The replica answers a burst of heartbeats, just before the clock starts.
fn enlist(host: &mut Host) {
    for beat in 0..8 {
        let mut now = host.now();
        now.time = now.time.minus_micros(10_000 * (8 - beat));
        let (replicas, offset) = (&replica(100 * beat), 100 * (beat + 1));
        let pulse = Pulse { history: [0; 40], offset, replicas, ages: &[0], may_send: true };
        host.engine.pulse(&pulse, now).expect("a heartbeat");
    }
}

/// `o` holds `k`, and a reply waits 100 ms for the one replica.
fn holding() -> Host {
    let mut host = Host::with(|it| (it.confirm_replicas, it.confirm_timeout) = (1, 100));
    enlist(&mut host);
    host.expect("ACQUIRE k o 1000 => token");
    assert_eq!(confirm(&mut host), 1);
    host
}

fn answers(host: &Host) -> Vec<bool> {
    host.answers.iter().map(|answer| answer.1).collect()
}

#[test]
fn a_grant_that_is_not_confirmed_ends_on_every_key_with_no_minimum_time() {
    let mut host = holding();
    host.expect("ACQUIRE a,b new 1000 MINHOLD 1000 => token\n100");
    assert_eq!((answers(&host), host.engine.hold_count()), (vec![false], 1));
    let expected = "a new 100: the grant was not confirmed, or not fetched, on this key and 1 more";
    assert_eq!(host.incidents(), [expected]);
}

#[test]
fn a_re_entry_is_taken_back_only_if_it_fails_with_no_depth_given() {
    let mut host = holding();
    host.expect("REENTER k o => 2");
    assert_eq!(confirm(&mut host), 1);
    host.expect("REENTER k o => 3\n100\nRELEASE k o => 1");
    host.expect("REENTER k o DEPTH 2 => 2\n200");
    // Its owner has left this level already.
    host.expect("REENTER k o => 3\nRELEASE k o => 2\n300\nRELEASE k o => 1");
    assert_eq!(answers(&host), [false; 3]);
}

#[test]
fn a_downgrade_waits_for_its_confirmation_and_its_reply_for_the_downgrade() {
    let mut host = holding();
    host.expect("ACQUIRE k reader 1000 SHARED QUEUE 1000 c => waiting\nDOWNGRADE k o => 1000\n100");
    assert_eq!((answers(&host), host.view("k").mode()), (vec![false], Some(Mode::Exclusive)));
    host.expect("DOWNGRADE k o => 900");
    assert_eq!(confirm(&mut host), 0);
    host.run_timer();
    assert_eq!(answers(&host), [false, true]);
    assert_eq!(host.holders("k"), ["o", "reader"]);
}

#[test]
fn a_check_in_a_script_is_not_held_back_and_makes_a_new_hold_stand() {
    let mut host = holding();
    host.expect("CHECK k o => 1000");
    assert!(host.promise.is_some());
    host.expect("ACQUIRE new o 1000 => token");
    let (id, now) = (host.keys.get("new").copied(), host.now());
    let claim = Claim { owner: b"o", token: None };
    assert!(host.engine.check(name("new"), id, claim, false, now).unwrap().promise.is_none());
    host.expect("100");
    assert_eq!(host.holders("new"), ["o"]);
}

#[test]
fn a_grant_over_an_expired_key_is_written_again_before_its_reply() {
    let mut host = Host::new();
    host.engine.key_expired(name("b"));
    host.expect("ACQUIRE other o 1000 => token");
    assert_eq!(host.promise, None);
    host.expect("ACQUIRE a,b o 1000 => token");
    assert_eq!(confirm(&mut host), 0);
    host.stream.clear();
    host.run_timer();
    assert!(matches!(&host.stream[..], [Command::Apply(records)] if records.len() == 2));
    assert_eq!(answers(&host), [true]);
}
