//! The time in which nothing is granted, because the server may have missed a hold.

use crate::{Millis, Settings, Time, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraceCause {
    Failover,
    Restart,
}

/// What one predecessor may have done unseen.
#[derive(Clone, Copy)]
pub struct Gap {
    pub since: Time,
    /// Its promises end within this time.
    pub span: Millis,
    /// A hold that ends before this may have ended there, and its lock gone to another.
    pub doubtful_before: Time,
    /// A hold with a token up to this may have been released there.
    pub unproved_token: Token,
}

impl Gap {
    pub const NONE: Self =
        Self { since: Time::AT_ONCE, span: 0, doubtful_before: Time::AT_ONCE, unproved_token: 0 };

    pub fn ends_at(&self) -> Time {
        if self.span == 0 { Time::AT_ONCE } else { self.since.plus_ms(self.span) }
    }

    /// One that covers both.
    pub fn join(self, other: Self) -> Self {
        let doubtful_before = self.doubtful_before.max(other.doubtful_before);
        let unproved_token = self.unproved_token.max(other.unproved_token);
        let later = if self.ends_at() < other.ends_at() { other } else { self };
        Self { doubtful_before, unproved_token, ..later }
    }
}

pub struct Grace {
    /// For `dlock.restart-grace-ms`, until the server has synced from a primary.
    pub started_at: Option<Time>,
    /// Left by this server's last run, until its data proves to be whole.
    pub restart: Gap,
    /// Left by the old primary, until it is proved that nothing was missed.
    pub promotion: Gap,
    /// What those were still waiting out themselves, which no proof ends.
    pub inherited: Gap,
    all: Gap,
    ends_at: Time,
}

impl Grace {
    pub fn new(started_at: Option<Time>) -> Self {
        let [restart, promotion, inherited, all] = [Gap::NONE; 4];
        Self { started_at, restart, promotion, inherited, all, ends_at: Time::AT_ONCE }
    }

    /// Call it after any change to the fields or the settings.
    pub fn update(&mut self, settings: &Settings) {
        let least =
            self.started_at.map(|since| Gap { since, span: settings.restart_grace, ..Gap::NONE });
        let gaps = [self.restart, self.promotion, self.inherited].into_iter().chain(least);
        self.all = gaps.fold(Gap::NONE, Gap::join);
        self.ends_at = self.all.ends_at();
    }

    /// For an operator who changes `dlock.failover-grace-ms` while a grace runs.
    pub fn follow_setting(&mut self, old: Millis, new: Millis) {
        if new < old {
            for gap in [&mut self.restart, &mut self.promotion, &mut self.inherited] {
                gap.span = gap.span.min(new);
            }
        } else if self.promotion.span > 0 {
            self.promotion.span = self.promotion.span.max(new);
        }
    }

    #[inline]
    pub fn ends_at(&self) -> Time {
        self.ends_at
    }

    pub fn doubtful_before(&self) -> Time {
        self.all.doubtful_before.min(self.ends_at())
    }

    pub fn unproved_token(&self) -> Token {
        self.all.unproved_token
    }

    /// Of the part that ends last.
    pub fn cause(&self, now: Time) -> Option<GraceCause> {
        let is_failover = self.promotion.join(self.inherited).ends_at() == self.ends_at();
        let cause = if is_failover { GraceCause::Failover } else { GraceCause::Restart };
        (now < self.ends_at()).then_some(cause)
    }

    pub fn ms_left(&self, now: Time) -> Millis {
        self.ends_at().ms_from(now)
    }
}
