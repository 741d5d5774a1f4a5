//! One command for each of many locks, as fast as the server takes them.

use crate::locks::{Claim, LONG_LEASE_MS, Lock};
use crate::wire::{Answer, Wire};
use std::ops::Range;
use std::time::{Duration, Instant};

const BATCH: usize = 250;

/// Sends each batch before it reads the replies to the last, so that the server never waits.
pub fn stream(
    wire: &mut Wire,
    mut claims: impl Iterator<Item = Claim>,
    push: impl Fn(&mut Wire, &Claim),
    succeeded: impl Fn(Answer) -> bool,
) {
    let mut unread = 0;
    loop {
        let sent = claims.by_ref().take(BATCH).map(|claim| push(wire, &claim)).count();
        wire.flush();
        for _ in 0..unread {
            let answer = wire.recv();
            assert!(succeeded(answer), "a command failed with {answer:?}");
        }
        if sent == 0 {
            return;
        }
        unread = sent;
    }
}

pub fn lasting(ids: Range<usize>) -> impl Iterator<Item = Claim> {
    ids.map(|id| Claim::new(id, LONG_LEASE_MS))
}

pub fn acquire(lock: &Lock, claims: impl Iterator<Item = Claim>) {
    let push = |wire: &mut Wire, claim: &Claim| lock.acquire(wire, claim);
    stream(&mut lock.connect(), claims, push, |answer| lock.is_grant(answer));
}

/// Takes locks whose leases all end at the moment returned, which is still to come.
pub fn acquire_with_one_end(lock: &Lock, count: usize, mut time_to_fill: Duration) -> Instant {
    loop {
        let end = Instant::now() + time_to_fill;
        let lease_ms = || ((end - Instant::now()).as_millis() as u64).max(1);
        acquire(lock, (0..count).map(|id| Claim::new(id, lease_ms())));
        if Instant::now() < end {
            return end;
        }
        lock.server.conn().ok("FLUSHALL SYNC");
        time_to_fill *= 2;
    }
}

/// For the kinds that need no token.
pub fn release(lock: &Lock, claims: impl Iterator<Item = Claim>) {
    let push = |wire: &mut Wire, claim: &Claim| lock.release(wire, claim, Answer::Other);
    stream(&mut lock.connect(), claims, push, |answer| lock.is_release(answer));
}
