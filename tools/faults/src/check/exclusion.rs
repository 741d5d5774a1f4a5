//! Who may hold at the same time.

use super::{Hold, Rule, Violation};
use crate::history::Mode;

pub fn conflicts(holds: &[Hold]) -> Vec<Violation> {
    let mut by_start: Vec<_> = holds.iter().filter(|hold| hold.was_usable()).collect();
    by_start.sort_by_key(|hold| hold.start);
    let mut current: Vec<&Hold> = Vec::new();
    let mut found = Vec::new();
    for hold in by_start {
        current.retain(|other| other.frees_at > hold.start);
        let rival = current
            .iter()
            .find(|other| [hold, other].iter().any(|it| it.is_exclusive_at(hold.start)));
        found.extend(rival.map(|rival| Violation::among(Rule::Overlap, &[rival, hold])));
        current.push(hold);
        // Replies can overtake each other, so it is the token that shows whose limit applied last.
        let newest = current.iter().max_by_key(|hold| hold.token).map(|hold| hold.mode);
        let weight: usize = current.iter().map(|hold| hold.weight).sum();
        if matches!(newest, Some(Mode::Semaphore(limit)) if weight > limit) {
            found.push(Violation::among(Rule::OverLimit, &current));
        }
    }
    found
}
