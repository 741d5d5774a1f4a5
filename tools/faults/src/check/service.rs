//! What a server owes one client: its hold, an answer, and a sensible one.

use super::{Hold, Rule, Violation};
use crate::history::{Call, Op, Outage, Outcome, Place};
use crate::limits::NO_PAUSE;
use std::time::Duration;

/// Less is not a second wait, since a lagging replica delays each long lease.
const WAIT: Duration = NO_PAUSE.saturating_mul(3);

pub fn ended_early(hold: &Hold, outages: &[Outage]) -> Option<Violation> {
    // After the first final release has been sent, a resend may well find nothing.
    let denial =
        hold.ops.iter().find(|op| op.outcome == Outcome::NotHeld && op.sent <= hold.end)?;
    let forgotten = outages.iter().any(|outage| {
        outage.forgets_holds && outage.start <= denial.answered && hold.asked <= outage.end
    });
    // A shipped client gives a hold up a little early, for the drift of clocks and for rounding.
    let margin = match (denial.place, hold.ops[0].call) {
        (Place::Library, Call::Acquire(request)) => request.lease / 100 + Duration::from_millis(4),
        _ => Duration::ZERO,
    };
    (denial.answered + margin < if forgotten { hold.promised_as_long } else { hold.promised })
        .then(|| Violation::among(Rule::EndedEarly, &[hold]))
}

pub fn long_pause(outage: &Outage) -> Option<Violation> {
    let exceeds = outage.pauses?.iter().any(|it| it.longest > it.limit || it.second > WAIT);
    exceeds.then(|| Violation { rule: Rule::Pause, at: outage.start, ops: Vec::new() })
}

pub fn bad_reply(op: &Op) -> Option<Violation> {
    let bad = match (op.call, &op.outcome) {
        (_, Outcome::Unexpected(_)) => true,
        (Call::Reenter { .. }, Outcome::Number(depth)) => *depth != 2,
        (Call::Release { depth }, Outcome::Number(left)) => *left != u64::from(depth),
        _ => false,
    };
    bad.then(|| Violation::new(Rule::BadReply, [op]))
}
