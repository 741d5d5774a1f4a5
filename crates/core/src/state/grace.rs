//! The time in which nothing is granted, because the server may have missed a hold.

use crate::{Millis, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraceCause {
    Failover,
    Restart,
}

pub struct Grace {
    /// When the server started, until it has synced from a primary.
    pub started_at: Option<Time>,
    /// Since when the old primary can have promised nothing, until it is proved that none was missed.
    pub promoted_at: Option<Time>,
    /// How long the grace after that lasts at least, whatever the setting.
    pub shortest: Millis,
    /// What the old primary, or this server before a restart, was still waiting out: since when
    /// this server knows, and until when.
    pub inherited: Option<(Time, Time)>,
    failover_ends_at: Time,
    ends_at: Time,
}

impl Grace {
    pub fn new(started_at: Option<Time>) -> Self {
        let (failover_ends_at, ends_at) = (Time::AT_ONCE, Time::AT_ONCE);
        Self {
            started_at,
            promoted_at: None,
            shortest: 0,
            inherited: None,
            failover_ends_at,
            ends_at,
        }
    }

    /// Call it after any change to the fields or the settings.
    pub fn update(&mut self, after_failover: Millis, after_restart: Millis) {
        let end = |start: Option<Time>, span| start.map_or(Time::AT_ONCE, |at| at.plus_ms(span));
        self.failover_ends_at = end(self.promoted_at, after_failover.max(self.shortest))
            .max(self.inherited.map_or(Time::AT_ONCE, |(_, until)| until));
        self.ends_at = self.failover_ends_at.max(end(self.started_at, after_restart));
    }

    #[inline]
    pub fn ends_at(&self) -> Time {
        self.ends_at
    }

    pub fn failover_ends_at(&self) -> Time {
        self.failover_ends_at
    }

    /// Of the part that ends last.
    pub fn cause(&self, now: Time) -> Option<GraceCause> {
        let is_failover = self.failover_ends_at == self.ends_at;
        (now < self.ends_at).then_some(if is_failover {
            GraceCause::Failover
        } else {
            GraceCause::Restart
        })
    }

    pub fn ms_left(&self, now: Time) -> Millis {
        self.ends_at.ms_from(now)
    }
}
