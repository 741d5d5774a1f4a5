//! One owner's share in one lock.

use crate::{Millis, Time, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Exclusive,
    Shared,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub token: Token,
    /// 0 once it has ended, while its minimum time keeps its room taken until `ends_at`.
    pub depth: u32,
    /// The last lease that was given, which `REENTER` and the watchdog use again. 0 once it is
    /// revoked.
    pub lease: Millis,
    /// `MAXHOLD`, counted from `granted_at`.
    pub cap: Option<Millis>,
    /// How many of a semaphore's permits it takes.
    pub weight: u64,
    /// `MINHOLD`, counted from `granted_at`, or 0.
    pub minimum: Millis,
    pub granted_at: Time,
    pub ends_at: Time,
}

impl Hold {
    /// A hold with no options, that begins now.
    pub fn new(token: Token, lease: Millis, now: Time) -> Self {
        let ends_at = now.plus_ms(lease);
        Self { token, depth: 1, lease, cap: None, weight: 1, minimum: 0, granted_at: now, ends_at }
    }

    pub fn is_live(&self, now: Time) -> bool {
        now < self.ends_at && self.depth > 0
    }

    /// It may not be renewed.
    pub fn is_revoked(&self) -> bool {
        self.lease == 0
    }

    pub(crate) fn revoked(self) -> Self {
        Self { lease: 0, ..self }
    }

    /// It has no field that the first stored format lacks.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.weight == 1 && self.minimum == 0
    }

    /// When its room is given up, unless it is released or renewed.
    #[inline]
    pub(crate) fn frees_at(&self) -> Time {
        if self.minimum == 0 { self.ends_at } else { self.ends_at.max(self.minimum_ends_at()) }
    }

    pub(crate) fn minimum_ends_at(&self) -> Time {
        self.granted_at.plus_ms(self.minimum)
    }

    /// What is left of it when it ends at `now`, if it has not had its minimum time.
    #[inline]
    pub(crate) fn remainder(self, now: Time) -> Option<Self> {
        (self.minimum > 0 && now < self.minimum_ends_at()).then(|| Self {
            depth: 0,
            cap: None,
            ends_at: self.minimum_ends_at(),
            ..self
        })
    }

    pub fn ms_left(&self, now: Time) -> Millis {
        self.ends_at.ms_since(now)
    }

    /// The moment that no renewal passes.
    pub fn capped_at(&self) -> Time {
        self.cap.map_or(Time::NEVER, |cap| self.granted_at.plus_ms(cap))
    }

    /// With a new lease. Never shortens the old one.
    pub fn extended(self, lease: Millis, now: Time) -> Self {
        Self { lease, ..self.lasting(lease, now) }
    }

    /// Lasts at least `span` from now, within its cap.
    pub(crate) fn lasting(self, span: Millis, now: Time) -> Self {
        Self { ends_at: now.plus_ms(span).min(self.capped_at()).max(self.ends_at), ..self }
    }

    /// Never younger, so that a clock that went back gives a lease no more time than it had.
    pub(crate) fn older_by(self, micros: i64) -> Self {
        let micros = micros.max(0).unsigned_abs();
        let [granted_at, ends_at] =
            [self.granted_at, self.ends_at].map(|at| at.minus_micros(micros));
        Self { granted_at, ends_at, ..self }
    }
}
