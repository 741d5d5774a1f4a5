//! The bounds on sessions, in virtual time.

use crate::host::Host;
use dlock_core::Refusal;
use dlock_core::limits::{MAX_BACKLOG, MAX_SESSIONS, SESSION_LASTS};
use dlock_core::request::Poll;

#[test]
fn a_million_silent_sessions_leave_nothing() {
    let mut host = Host::new();
    for wave in 0..1_000_000 / MAX_SESSIONS {
        for number in 0..=MAX_SESSIONS {
            let poll = Poll {
                name: &[wave, number].map(usize::to_le_bytes).concat(),
                cursor: 0,
                timeout: 0,
            };
            let refusal = host.engine.poll(b"app", &poll, 1, host.now().time).err();
            assert_eq!(matches!(refusal, Some(Refusal::TooMany { .. })), number == MAX_SESSIONS);
        }
        host.ms += SESSION_LASTS;
        host.run_timer();
        assert_eq!((host.engine.session_count(), host.next_due()), (0, dlock_core::Time::NEVER));
    }
}

#[test]
fn a_session_that_acknowledges_nothing_is_refused_and_then_ends() {
    let mut host = Host::new();
    host.call(1, "ACQUIRE k holder 30000");
    let ask = |host: &mut Host, number| {
        host.call(1, &format!("ACQUIRE k a 10 WAIT 9000 SESSION s {number}"))
    };
    // Each takes over the wait of the one before, which gets an outcome.
    (0..=MAX_BACKLOG).for_each(|number| assert_eq!(ask(&mut host, number), "waiting"));
    host.ms += SESSION_LASTS - 1;
    assert_eq!(ask(&mut host, 0), "TOOMANY");
    host.ms += 1;
    host.run_timer();
    assert_eq!((host.engine.outcome_count(), host.engine.waiter_count()), (0, 0));
}
