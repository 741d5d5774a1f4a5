//! What the state file says of this server's promises. It is written ahead of need, and rarely.

use crate::{Millis, Time};

/// How often the window is made to fit the leases in use. Twice this is under a minute.
pub const REVIEW: Millis = 25_000;
const NARROWEST: Millis = 1_000;
/// How far the ceiling for tokens is ahead of their clock when it is written.
const CEILING_AHEAD: Millis = 3_600_000;

/// The promises that a version of the file allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cover {
    /// The longest ordinary one.
    pub window: Millis,
    /// The longest long one.
    pub longest_lease: Millis,
    /// When the token clock reaches the ceiling.
    pub until: Time,
}

impl Cover {
    const NONE: Self = Self { window: 0, longest_lease: 0, until: Time::AT_ONCE };

    fn allows(self, span: Millis, ordinary: Millis, now: Time) -> bool {
        now < self.until && span <= if span <= ordinary { self.window } else { self.longest_lease }
    }
}

pub struct Window {
    /// What the next version will say.
    pub wanted: Cover,
    /// What the file says, whichever version a crash would leave.
    pub synced: Cover,
    /// The number of the latest version, and whether it has yet to go to the disk.
    pub version: u64,
    pub is_dirty: bool,
    /// The first version that has all of `wanted`.
    pub needed_version: u64,
    /// The longest ordinary promise since the last review.
    pub in_use: Millis,
    /// By when those before it end.
    earlier_end: Time,
    pub review_due: Time,
    /// Why the file cannot be written.
    pub failure: Option<Box<str>>,
    /// It could not be written at the start either, so a grace at every start stands in for it.
    pub is_absent: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            wanted: Cover::NONE,
            synced: Cover::NONE,
            version: 0,
            is_dirty: false,
            needed_version: 0,
            in_use: 0,
            earlier_end: Time::AT_ONCE,
            review_due: Time::NEVER,
            failure: None,
            is_absent: false,
        }
    }
}

impl Window {
    pub fn touch(&mut self) {
        self.version += u64::from(!std::mem::replace(&mut self.is_dirty, true));
    }

    /// Nothing may be promised on what the file has said so far.
    pub fn outdate(&mut self) {
        self.touch();
        (self.synced, self.needed_version) = (Cover::NONE, self.version);
    }

    pub fn covers(&self, span: Millis, ordinary: Millis, now: Time) -> bool {
        self.synced.allows(span, ordinary, now)
    }

    /// Makes room for a promise. A quarter more spares a write for each slightly longer one.
    pub fn widen(&mut self, span: Millis, ordinary: Millis, now: Time) {
        let (before, roomy) = (self.wanted, span + span / 4);
        if span <= ordinary {
            self.in_use = self.in_use.max(span);
            if self.wanted.window < span {
                self.wanted.window = roomy.max(NARROWEST).min(ordinary);
            }
        } else if self.wanted.longest_lease < span {
            self.wanted.longest_lease = roomy;
        }
        if self.wanted.until < now.plus_ms(CEILING_AHEAD / 2) {
            self.wanted.until = now.plus_ms(CEILING_AHEAD);
        }
        if self.wanted != before {
            self.touch();
            self.needed_version = self.version;
        }
    }

    /// Narrows the window if it has become much too wide. Says whether there is more to review.
    pub fn review(&mut self, has_holds: bool, has_journal: bool, now: Time) -> bool {
        let (before, in_use) = (self.wanted, std::mem::take(&mut self.in_use));
        let still_running = if has_holds { self.earlier_end.ms_from(now) } else { 0 };
        self.earlier_end = now.plus_ms(in_use.max(still_running));
        match in_use.max(still_running) {
            0 => self.wanted.window = 0,
            span if span.max(NARROWEST) < before.window / 2 => {
                self.wanted.window = (span + span / 4).max(NARROWEST)
            }
            _ => {}
        }
        if !has_journal {
            self.wanted.longest_lease = 0;
        }
        if self.wanted != before {
            self.synced.window = self.synced.window.min(self.wanted.window);
            self.synced.longest_lease = self.synced.longest_lease.min(self.wanted.longest_lease);
            self.touch();
        }
        self.wanted.window > 0 || has_journal
    }
}
