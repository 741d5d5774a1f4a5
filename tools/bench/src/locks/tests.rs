//! A baseline that did not lock would be fast, and the comparison worthless.

use super::*;
use crate::load::hot::{self, Crowd};
use dlock_harness::wait_until;
use std::time::Duration;

fn acquire(lock: &Lock, claim: &Claim) -> Option<Answer> {
    let mut wire = lock.connect();
    lock.acquire(&mut wire, claim);
    Some(wire.round_trip()).filter(|&answer| lock.is_grant(answer))
}

fn release(lock: &Lock, claim: &Claim, grant: Answer) -> bool {
    let mut wire = lock.connect();
    lock.release(&mut wire, claim, grant);
    lock.is_release(wire.round_trip())
}

fn for_every_kind(check: impl Fn(&Lock, Claim)) {
    let server = Server::start();
    let others = [Kind::DlockResendSafe, Kind::SetDel, Kind::SetPublish];
    let kinds = hot::KINDS.into_iter().chain(others).chain([Kind::cheapest_safe_on(&server)]);
    for (id, kind) in kinds.enumerate() {
        eprintln!("{kind:?}");
        check(&Lock::new(kind, &server), Claim::new(id, LONG_LEASE_MS));
    }
}

#[test]
fn a_rival_is_refused_until_the_release() {
    for_every_kind(|lock, claim| {
        let grant = acquire(lock, &claim).expect("a free lock");
        assert_eq!(acquire(lock, &claim.rival(1)), None);
        assert!(release(lock, &claim, grant));
        assert!(acquire(lock, &claim.rival(1)).is_some());
    });
}

#[test]
fn a_lease_ends() {
    for_every_kind(|lock, claim| {
        acquire(lock, &Claim { lease_ms: 5, ..claim }).expect("a free lock");
        wait_until("the lease to end", || acquire(lock, &claim.rival(1)).is_some());
    });
}

#[test]
fn of_the_baselines_only_del_lets_a_stranger_release() {
    for_every_kind(|lock, claim| {
        if !lock.kind.is_dlock() {
            let grant = acquire(lock, &claim).expect("a free lock");
            let is_unsafe = lock.kind == Kind::SetDel;
            assert_eq!(release(lock, &claim.rival(1), grant), is_unsafe);
            assert_eq!(acquire(lock, &claim.rival(2)).is_some(), is_unsafe);
        }
    });
}

#[test]
fn the_redisson_style_lock_nests() {
    let server = Server::start();
    let (lock, claim) = (Lock::new(Kind::RedissonStyle, &server), Claim::new(0, LONG_LEASE_MS));
    let grants = [(); 2].map(|()| acquire(&lock, &claim).expect("its own lock"));
    assert_eq!(grants.map(|grant| release(&lock, &claim, grant)), [false, true]);
}

#[test]
fn holds_never_overlap_in_a_crowd() {
    let server = Server::start();
    for kind in hot::KINDS {
        let crowd =
            Crowd { size: 8, hold: Duration::from_millis(2), min_grants: 50, ..Crowd::DEFAULT };
        let outcome = hot::run(&Lock::new(kind, &server), &crowd);
        assert!(outcome.grants() >= 50.0, "{kind:?}");
    }
}

#[test]
#[should_panic = "two holders at once"]
fn a_crowd_notices_an_overlap() {
    let server = Server::start();
    let crowd = Crowd {
        size: 2,
        hold: Duration::from_secs(60),
        lease_ms: 1,
        min_grants: 2,
        ..Crowd::DEFAULT
    };
    hot::run(&Lock::new(Kind::SetScript, &server), &crowd);
}
