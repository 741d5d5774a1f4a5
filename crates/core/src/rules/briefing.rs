//! What a primary tells its replicas, and what they make of it.

use crate::schedule::Job;
use crate::state::group::Predecessor;
use crate::{Briefing, Engine, History, Millis, Now, Time};

/// Between briefings on overrides and evictions, which can come in floods.
const REST: Millis = 100;

impl Engine {
    pub(super) fn brief_at_once(&mut self) {
        self.brief_no_later_than(Time::AT_ONCE);
    }

    pub(super) fn brief_soon(&mut self) {
        self.brief_no_later_than(self.group.briefed_at.plus_ms(REST));
    }

    fn brief_no_later_than(&mut self, due: Time) {
        if due < self.group.briefing_due && !self.group.replicas.is_empty() {
            self.schedule.move_to(&mut self.group.briefing_due, due, Job::Brief);
        }
    }

    /// For the server to put in its replication stream, whose id is `history`.
    pub fn briefing(&mut self, history: History, now: Now) -> Briefing {
        self.group.briefed_at = now.time;
        // A replica could not find the locks that are known only by a hash, so it waits for all.
        let grace_ends_at = self.grace.ends_at().max(self.evictions.hashed_until());
        let evicted = self.evictions.named().map(|(name, until)| (name, until.ms_from(now.time)));
        Briefing {
            history,
            wall_micros: now.wall_micros,
            confirm_replicas: self.settings.confirm_replicas,
            grace_left: grace_ends_at.ms_from(now.time),
            longest_lease: self.group.longest_lease.get(now.time),
            replicas: self.group.replicas.clone(),
            evicted: evicted.collect(),
        }
    }

    /// `None` for one that cannot be read.
    pub fn briefed(&mut self, briefing: Option<Briefing>, now: Now) {
        self.group.predecessor = briefing.map(|briefing| {
            // Until now, any lock that the stream deleted might have been evicted.
            self.evictions.clear(None, &mut self.schedule);
            for (name, left) in &briefing.evicted {
                self.evictions.add(name.get(), now.time.plus_ms(*left), &mut self.schedule);
            }
            self.group.lag.note(now.age_of(briefing.wall_micros), Time::AT_ONCE, now.time);
            Predecessor {
                history: briefing.history,
                confirm_replicas: briefing.confirm_replicas,
                replicas: briefing.replicas,
                grace_ends_at: now.time.plus_ms(briefing.grace_left),
                longest_lease: briefing.longest_lease,
            }
        });
    }
}
