//! What a replica knows of its primary, and what it can tell the next one.

use super::grace::Gap;
use super::{Heartbeat, Question, StreamPosition};
use crate::Time;

/// The primary's latest heartbeat.
pub struct Predecessor {
    pub heartbeat: Heartbeat,
    pub heard_at: Time,
}

impl Predecessor {
    /// What it was waiting out.
    pub fn gap(&self) -> Gap {
        let testament = &self.heartbeat.testament;
        Gap {
            since: self.heard_at,
            span: testament.grace_left,
            doubtful_before: self.heard_at.plus_ms(testament.doubt_left),
            unproved_token: testament.unproved_token,
        }
    }

    /// By when it has stopped promising, if this server leaves it at `now`. With no manager, it is
    /// the operator who has stopped it.
    pub fn stops_by(&self, now: Time) -> Time {
        let last_sign = if self.heartbeat.is_last { now } else { self.heard_at };
        self.heartbeat.term.map_or(now, |term| last_sign.plus_ms(term).max(now))
    }
}

/// Where this server left its last stream. It is in memory only, as a restart may lose data.
#[derive(Clone, Copy)]
pub struct Past {
    pub end: StreamPosition,
    pub was_primary: bool,
    /// It has had more of that stream since: from its next primary, or from the old one again.
    pub has_more: bool,
}

/// A promotion that may have missed holds.
pub struct Promotion {
    /// All that this server has of the old primary's stream.
    pub end: StreamPosition,
    /// Its last heartbeat in that stream.
    pub heartbeat: Heartbeat,
    /// How many of its replicas must come over before it can confirm no more holds. It is 0 under
    /// a manager, where it stops by itself.
    pub leavers_needed: u64,
    /// By how much a hold here may outlast the old primary's copy.
    pub lag_micros: u64,
}

#[derive(Default)]
pub struct Heir {
    pub predecessor: Option<Predecessor>,
    pub past: Option<Past>,
    pub lag: Lag,
    pub promotion: Option<Promotion>,
    /// The holds are to be written again. The AOF has them with another server's dates, and the
    /// replicas may have copies that end sooner.
    pub has_old_dates: bool,
}

impl Heir {
    pub fn says_yes(&self, question: Question, is_watched: bool) -> bool {
        let was_within = |end: StreamPosition, as_primary| {
            self.past.is_some_and(|past| {
                (past.end.history, past.was_primary) == (end.history, as_primary)
                    && past.end.offset <= end.offset
            })
        };
        match question {
            Question::HasModule => true,
            Question::IsUnwatched => !is_watched,
            Question::Left(history) => self.past.is_some_and(|past| past.end.history == history),
            Question::WasNotAhead(end) => was_within(end, false),
            Question::StoppedAt(end) => was_within(end, true),
        }
    }
}

/// How late the primary's records have arrived, by the dates of the two servers.
#[derive(Default)]
pub struct Lag {
    /// The age of the promptest record, which shows how far the clocks are apart.
    least_age: Option<i64>,
    /// The greatest lag, and when the last hold from a late record ends.
    worst: Option<(u64, Time)>,
    /// When the last hold from any record ends.
    holds_end: Option<Time>,
}

impl Lag {
    /// Less than this is not tracked, and is always assumed.
    const USUAL_MICROS: u64 = 100_000;
    /// Even the promptest record may have been this late, so only more is put down to the clocks.
    const LONGEST_CONSTANT_MICROS: i64 = 10_000_000;

    pub fn note(&mut self, age_micros: i64, holds_end: Time, now: Time) {
        let skew = |age: i64| age - age.clamp(0, Self::LONGEST_CONSTANT_MICROS);
        let before = self.least_age.unwrap_or(age_micros);
        let least = *self.least_age.insert(before.min(age_micros));
        // What was put down to the clocks was lag, as when a replica reads a backlog after a restart.
        if let (more @ 1.., Some(end)) = (skew(before).abs_diff(skew(least)), self.holds_end) {
            let until = self.worst.map_or(end, |it| it.1.max(end));
            self.worst = Some((self.worst_micros(now) + more, until));
        }
        self.holds_end = self.holds_end.max(Some(holds_end));
        self.note_late((age_micros - skew(least)).unsigned_abs(), holds_end, now);
    }

    /// Some holds here may outlast the primary's copies by so many microseconds.
    pub fn note_late(&mut self, lag: u64, holds_end: Time, now: Time) {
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
