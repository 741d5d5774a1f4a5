//! Fencing tokens, and the counter that relies on them.

use super::{Hold, Rule, Violation};
use crate::history::{Call, Mode, Op, Outcome};
use std::cmp::Reverse;

pub fn out_of_order(holds: &[Hold]) -> Vec<Violation> {
    let mut falling: Vec<_> = holds.iter().collect();
    falling.sort_by_key(|hold| Reverse(hold.token));
    let mut found = Vec::new();
    // Of the holds with a higher token: the nearest, the first granted, the first exclusive one.
    let (mut previous, mut first, mut first_exclusive) = (None::<&Hold>, None, None);
    for hold in falling {
        let first_rival = if hold.mode == Mode::Exclusive { first } else { first_exclusive };
        let witness = previous
            .filter(|other| other.token == hold.token)
            .or(first.filter(|other: &&Hold| other.start < hold.asked))
            // A waiter asks long before its grant, but it cannot hold after a later rival did.
            .or(first_rival.filter(|other| hold.was_usable() && other.start < hold.start));
        if let Some(witness) = witness {
            found.push(Violation::among(Rule::TokenOrder, &[witness, hold]));
        } else if !(1..1 << 53).contains(&hold.token) {
            found.push(Violation::among(Rule::TokenOrder, &[hold]));
        }
        let earlier = |other: Option<_>| other.into_iter().chain([hold]).min_by_key(|h| h.start);
        previous = Some(hold);
        first = earlier(first);
        if hold.mode == Mode::Exclusive {
            first_exclusive = earlier(first_exclusive);
        }
    }
    found
}

/// Each write adds one to what its owner read, so the accepted ones must count 1, 2, 3 and so on.
pub fn lost_writes(ops: &[&Op]) -> Vec<Violation> {
    let accepted = ops.iter().filter_map(|op| match (op.call, &op.outcome) {
        (Call::Write(value), Outcome::Number(_)) => Some((value, *op)),
        _ => None,
    });
    let mut found = Vec::new();
    let (mut count, mut last) = (0, None);
    for (value, op) in accepted {
        if value != count + 1 {
            found.push(Violation::new(Rule::LostWrite, last.into_iter().chain([op])));
        }
        (count, last) = (value, Some(op));
    }
    found
}

pub fn holder_fenced(hold: &Hold) -> Option<Violation> {
    let fenced = hold.ops.iter().any(|op| op.outcome == Outcome::Fenced && op.answered < hold.end);
    fenced.then(|| Violation::among(Rule::HolderFenced, &[hold]))
}
