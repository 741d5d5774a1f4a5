//! What a server owes one client: its hold, an answer, and a sensible one.

use super::{Hold, Rule, Violation};
use crate::history::{Call, Op, Outage, Outcome};
use crate::limits::STRANDED_AFTER;
use std::time::Duration;

pub fn ended_early(hold: &Hold, outages: &[Outage]) -> Option<Violation> {
    // After the first final release has been sent, a resend may well find nothing.
    let denial =
        hold.ops.iter().find(|op| op.outcome == Outcome::NotHeld && op.sent <= hold.end)?;
    let forgotten = outages.iter().any(|outage| {
        outage.forgets_holds && outage.start <= denial.answered && hold.asked <= outage.end
    });
    (denial.answered < hold.promised && !forgotten)
        .then(|| Violation::among(Rule::EndedEarly, &[hold]))
}

pub fn stranded(op: &Op, outages: &[Outage]) -> Option<Violation> {
    let overlap =
        |outage: &Outage| op.answered.min(outage.end).saturating_sub(op.sent.max(outage.start));
    let excused: Duration = outages.iter().map(overlap).sum();
    (op.answered - op.sent > excused + STRANDED_AFTER).then(|| Violation::new(Rule::Stranded, [op]))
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
