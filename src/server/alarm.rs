//! When the worker runs next.

use super::clock;
use crate::ffi;
use dlock_core::{Millis, Time};

/// A timer that is off by more than this has been thrown by a step of the wall clock.
const TOLERANCE_MICROS: u64 = 900;

#[derive(Clone, Copy, Default)]
pub enum Alarm {
    #[default]
    Off,
    Set {
        /// Since when the work has been waiting, once it fires.
        due: Time,
        fires_at: Time,
    },
    /// The worker is running, and sets it when it is done. If it does not, the next cron tick does.
    Fired,
}

impl Alarm {
    /// Moves it earlier if it has to. Never later: a needless wake-up is cheaper.
    #[inline]
    pub fn keep_ahead_of(&mut self, due: Time) {
        let fires_at = match *self {
            Self::Off => Time::NEVER,
            Self::Set { fires_at, .. } => fires_at,
            Self::Fired => return,
        };
        if due < fires_at {
            self.bring_forward(due, fires_at);
        }
    }

    #[cold]
    fn bring_forward(&mut self, due: Time, fires_at: Time) {
        if clock::time() < fires_at {
            self.set(due, 0);
        }
    }

    #[cold]
    pub fn set(&mut self, due: Time, least_delay: Millis) {
        let now = clock::time();
        let delay = due.micros_since(now).div_ceil(1_000).max(least_delay);
        ffi::set_alarm((due != Time::NEVER).then_some(delay));
        *self = match due {
            Time::NEVER => Self::Off,
            _ => Self::Set { due: due.max(now), fires_at: due.max(now.plus_ms(least_delay)) },
        };
    }

    /// Returns whether it fired on time or late. Early means that the wall clock has stepped, and
    /// the server could then fire a new timer again and again without serving anyone.
    pub fn fire(&mut self, now: Time) -> bool {
        let old = std::mem::replace(self, Self::Fired);
        !matches!(old, Self::Set { fires_at, .. } if now.plus_micros(TOLERANCE_MICROS) < fires_at)
    }

    /// For how long the server has kept the work waiting.
    pub fn micros_waited(&self, now: Time) -> u64 {
        match *self {
            Self::Set { due, .. } => now.micros_since(due),
            Self::Off | Self::Fired => 0,
        }
    }

    /// The backstop. A step back of the wall clock stalls the server's timers, but not its cron.
    pub fn on_cron(&mut self, now: Time) {
        match *self {
            Self::Set { due, fires_at } if fires_at.plus_micros(TOLERANCE_MICROS) < now => {
                ffi::set_alarm(Some(0));
                *self = Self::Set { due, fires_at: now };
            }
            Self::Fired => *self = Self::Off,
            Self::Set { .. } | Self::Off => {}
        }
    }
}
