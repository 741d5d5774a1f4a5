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
    pub depth: u32,
    /// The last lease that was given, which `REENTER` and the watchdog use again.
    pub lease: Millis,
    /// `MAXHOLD`, counted from `granted_at`.
    pub cap: Option<Millis>,
    pub granted_at: Time,
    pub ends_at: Time,
}

impl Hold {
    pub fn is_live(&self, now: Time) -> bool {
        now < self.ends_at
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
