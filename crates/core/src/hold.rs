//! One owner's grip on one lock.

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

    /// Never shortens the lease.
    pub fn extended(self, lease: Millis, now: Time) -> Self {
        let ends_at = now.plus_ms(lease).min(self.capped_at()).max(self.ends_at);
        Self { lease, ends_at, ..self }
    }
}
