//! For how long the contract lets a leader refuse to grant, after each kind of event.

use crate::agenda::{Event, MS, Micros, SECOND};
use crate::audit::Violation;
use crate::clients::{PROBE, plain_terms};
use crate::setup::{LONGEST_ORDINARY, Manager};
use crate::world::{World, note};

pub const GRACE: Micros = 45 * SECOND;
/// A sync of the disk, a trip to a replica and the probe's own pace.
pub const SLACK: Micros = 250 * MS;
/// For a replica that has linked up to become a member, and to answer what it is asked.
const ENLISTS_IN: Micros = 700 * MS;

#[derive(Default)]
pub struct Pause {
    /// The leader is down, frozen or cut off, so nothing is asked of it.
    pub is_excused: bool,
    /// When the pause that is being measured began.
    since: Option<Micros>,
    /// Refusals are allowed until then.
    until: Micros,
    /// And until then, for a term that runs out, or for a notice of a grace that was held up or
    /// whose sender was replaced.
    pub stale_until: Micros,
    /// `until`, without the latest failover.
    earlier_until: Micros,
    /// The replica that can prove that the latest failover lost nothing.
    witness: Option<usize>,
    /// The next failover loses nothing.
    pub is_planned: bool,
    /// When the leader last lacked a replica to confirm with, or any replica linked up.
    lacked_replica_at: Micros,
    /// The longest that has been measured since this was last taken.
    pub longest: Micros,
}

impl Pause {
    pub fn is_running(&self) -> bool {
        self.since.is_some()
    }

    pub fn replica_came(&mut self, replica: usize, was_not_ahead: bool, now: Micros) {
        self.lacked_replica_at = now;
        if self.witness.take_if(|it| *it == replica).is_some() && was_not_ahead {
            self.until = self.until.min(self.earlier_until.max(now + 2 * ENLISTS_IN));
        }
    }

    pub fn granted(&mut self, now: Micros) {
        if let Some(since) = self.since.take() {
            (self.longest, self.until) =
                (self.longest.max(now - since), self.until.min(now + SLACK));
        }
    }
}

impl World {
    /// The leader must grant within this time of when it takes commands, unless an earlier pause is
    /// still running.
    pub fn allow_pause(&mut self, span: Micros) {
        note!(self, "a pause of {span} is allowed");
        let pause = &mut self.audit.pause;
        (pause.is_excused, pause.since) = (false, Some(self.now));
        (pause.earlier_until, pause.witness) = (pause.until, None);
        pause.until = pause.until.max(self.now + span + SLACK);
        self.agenda.add(self.now + MS, Event::Probe);
    }

    /// A grant does not end this one: the last term may run out just before the next begins.
    pub fn expect_pause_after_absence(&mut self) {
        self.allow_pause(2 * SECOND);
        let pause = &mut self.audit.pause;
        pause.stale_until = pause.stale_until.max(self.now + 2 * SECOND);
    }

    pub fn extend_pause(&mut self, span: Micros) {
        self.audit.pause.until = self.audit.pause.until.max(self.now + span);
    }

    /// The leader's clock has stood still for this long.
    pub fn extend_running_pause(&mut self, span: Micros) {
        let pause = &mut self.audit.pause;
        pause.until += span * Micros::from(pause.is_running());
        pause.stale_until += span * Micros::from(self.now < pause.stale_until + span);
    }

    pub fn expect_failover_pause(&mut self, old_leader: usize) {
        if std::mem::take(&mut self.audit.pause.is_planned) {
            return self.allow_pause(SECOND - SLACK);
        }
        self.audit.may_lose_holds(self.now);
        self.allow_pause(GRACE);
        let has_moved = self.cluster.moved_at.is_some_and(|at| self.now < at + GRACE + 2 * SECOND);
        if self.setup.confirms && !has_moved {
            self.audit.pause.witness = self.others(self.leader).find(|&it| it != old_leader);
        }
    }

    /// `has_all` if the contract promises no grace after this stop.
    pub fn expect_restart_pause(&mut self, has_all: bool, has_rebooted: bool) {
        // The last part of a long lease is an ordinary one.
        let in_use = (self.setup.longest_lease() * 5 / 4).clamp(1_000, LONGEST_ORDINARY);
        let grace = match () {
            // A wall clock ends no grace.
            _ if has_rebooted && self.audit.pause.is_running() => GRACE,
            _ if has_all => 0,
            _ => in_use as Micros * MS,
        };
        // Its replicas try once a second, and may have to wait for a full sync.
        let unreplaced = if self.setup.replicas > 0 { 8 * SECOND } else { 0 };
        self.allow_pause(grace.max(unreplaced));
    }

    /// Confirmed holds need a replica.
    fn lacks_replica(&mut self) -> bool {
        let keeps_up = |it: usize| {
            self.link_of(it).is_some_and(|link| link.0 == self.leader)
                && self.reaches(self.leader, it)
                && self.servers[it].lag < 100 * MS
        };
        if self.setup.confirms && !self.others(self.leader).any(keeps_up) {
            self.audit.pause.lacked_replica_at = self.now;
        }
        self.setup.confirms && self.now < self.audit.pause.lacked_replica_at + ENLISTS_IN
    }

    /// A replica that was out of order is well again.
    pub fn replica_recovered(&mut self) {
        self.audit.pause.lacked_replica_at = self.now;
    }

    /// The leader has not granted a request from `asked_at`, for want of the right to.
    pub fn refused(&mut self, asked_at: Micros, why: impl std::fmt::Debug) {
        let is_down = self.setup.manager == Manager::Cluster
            && asked_at < self.servers[self.leader].serves_from + SLACK;
        let lacks_replica = self.lacks_replica()
            || (self.setup.confirms && asked_at < self.audit.pause.lacked_replica_at + ENLISTS_IN);
        let pause = &self.audit.pause;
        if !(pause.is_excused || is_down || lacks_replica)
            && pause.until.max(pause.stale_until) < asked_at
        {
            let detail = format!("{why:?}, {} ms too late", (asked_at - pause.until) / MS);
            self.audit.fail(Violation::LongPause, detail);
        }
    }

    /// Asks the leader for a free lock until it is granted.
    pub fn probe(&mut self) {
        if !self.audit.pause.is_running() {
            return;
        }
        let server =
            self.cluster.importer.filter(|&it| self.has_key(it, PROBE)).unwrap_or(self.leader);
        self.clients.requests[PROBE].take_if(|it| it.server != server);
        if self.clients.requests[PROBE].is_none() && self.servers[server].takes_writes(self.now) {
            self.acquire(server, PROBE, plain_terms(PROBE, 50), true);
            self.before_sleep(server);
        }
        if self.audit.pause.is_running() {
            self.refused(self.now - 100 * MS, "the probe waits");
            let waits = self.clients.requests[PROBE].is_some_and(|it| it.promised.is_none());
            let due = if waits { self.audit.pause.until + 1 } else { 0 };
            self.agenda.add(due.clamp(self.now + 100 * MS, self.now + 5 * SECOND), Event::Probe);
        }
    }
}
