//! A primary under Sentinel that wakes from a stall, in each order in which the server may report it.

use crate::host::at;
use dlock_core::Engine;
use dlock_core::succession::{Pulse, Replica};

/// It has three Sentinels, and a member that has acknowledged everything. That takes 100 ms.
fn primary() -> (Engine, Replica) {
    let mut engine = Engine::new(at(0).time);
    let mut replica = Replica { address: b"host:1"[..].into(), offset: 0 };
    engine.watched_by(3, at(0).time);
    for ms in (0..=100).step_by(10) {
        let (offset, replicas) = (replica.offset, &[replica.clone()]);
        engine.pulse(
            &Pulse { history: [0; 40], offset, replicas, ages: &[1_000], may_send: true },
            at(ms),
        );
        replica.offset += 200;
    }
    engine.observe(&[replica.clone()], at(100).time);
    assert_eq!((engine.member_count(), engine.may_promise_now(at(100).time)), (1, true));
    (engine, replica)
}

#[test]
fn a_stall_of_over_a_minute_is_not_the_silence_of_the_sentinels() {
    for sees_the_link_first in [false, true] {
        let ((mut engine, replica), now) = (primary(), at(80_000).time);
        if sees_the_link_first {
            engine.observe(&[replica], now);
        }
        engine.observe(&[], now);
        assert_eq!((engine.sentinel_count(), engine.may_promise_now(now)), (3, false));
    }
}
