//! What a server knows of its primary and its replicas.

use super::longest_lease::LongestLease;
use crate::{Address, History, Millis, StreamPosition, Time};

/// The primary's latest briefing, in this server's time.
pub struct Predecessor {
    pub history: History,
    pub confirm_replicas: u64,
    pub replicas: Vec<Address>,
    pub grace_ends_at: Time,
    pub longest_lease: Millis,
}

/// A promotion that may have missed holds.
pub struct Succession {
    /// All that this server has of the old primary's stream.
    pub end: StreamPosition,
    /// `None` if the old primary never said what it was waiting out, so that nothing can be proved.
    pub predecessor: Option<Predecessor>,
    /// The old primary's replicas that follow this server, and were not ahead of it.
    pub followers: Vec<Address>,
    /// The old primary, if it handed over with nothing left unsent.
    pub handed_over_by: Option<Address>,
    /// A hold that ends before this may have ended on the old primary while that still took writes.
    pub doubtful_before: Time,
}

/// How late the primary's records have arrived, by the two wall clocks.
#[derive(Default)]
pub struct Lag {
    /// The age of the promptest record, which shows how far the clocks are apart.
    least_age: Option<i64>,
    /// The greatest lag, and when the last hold from a late record ends.
    worst: Option<(u64, Time)>,
}

impl Lag {
    /// Less than this is not tracked, and is always assumed.
    const USUAL_MICROS: u64 = 100_000;
    /// Even the promptest record may have been this late, so only more is put down to the clocks.
    const LONGEST_CONSTANT_MICROS: i64 = 10_000_000;

    pub fn note(&mut self, age_micros: i64, holds_end: Time, now: Time) {
        let least = *self.least_age.insert(self.least_age.unwrap_or(i64::MAX).min(age_micros));
        let skew = least - least.clamp(0, Self::LONGEST_CONSTANT_MICROS);
        let lag = (age_micros - skew).unsigned_abs();
        if lag > Self::USUAL_MICROS {
            let until = self.worst.map_or(holds_end, |it| it.1.max(holds_end));
            self.worst = Some((self.worst_micros(now).max(lag), until));
        }
    }

    fn worst_micros(&self, now: Time) -> u64 {
        self.worst.filter(|it| now < it.1).map_or(0, |it| it.0)
    }

    /// By how much a hold here may outlast the primary's copy.
    pub fn micros(&self, now: Time) -> u64 {
        self.worst_micros(now) + Self::USUAL_MICROS
    }
}

pub struct Group {
    // As a replica.
    pub predecessor: Option<Predecessor>,
    pub lag: Lag,
    // As a primary.
    pub replicas: Vec<Address>,
    pub succession: Option<Succession>,
    /// It has not had enough replicas to confirm since its promotion, so the old primary may.
    pub lacks_quorum: bool,
    /// Of those that only a confirmation covers. It is for the briefing.
    pub longest_lease: LongestLease,
    pub briefed_at: Time,
    pub briefing_due: Time,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            predecessor: None,
            lag: Lag::default(),
            replicas: Vec::new(),
            succession: None,
            lacks_quorum: false,
            longest_lease: LongestLease::default(),
            briefed_at: Time::AT_ONCE,
            briefing_due: Time::NEVER,
        }
    }
}
