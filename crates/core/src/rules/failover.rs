//! Changes of role, and when the grace ends.
//!
//! A grace exists because the server may have missed a hold, and it ends early only on a proof
//! that it missed none. docs/design.md has the argument for each proof.

use crate::schedule::Job;
use crate::state::grace::Grace;
use crate::state::group::Succession;
use crate::{
    Address, Cause, Effects, Engine, GraceCause, Millis, Outcome, Replica, Resync, Settings,
    StreamPosition, Time,
};

/// How often to look for the old primary's acknowledgement after a hand-over.
const SHORTEST_POLL: Millis = 5;
const LONGEST_POLL: Millis = 1_000;

/// The part of a grace that must outlast a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeptGrace {
    pub ends_at: Time,
    /// It starts again once the server has enough replicas to confirm.
    pub awaits_quorum: bool,
}

impl Engine {
    pub fn configure(&mut self, settings: Settings) {
        let old = std::mem::replace(&mut self.settings, settings);
        if settings.failover_grace < old.failover_grace {
            self.grace.shortest = 0;
            if let Some((since, until)) = &mut self.grace.inherited {
                *until = since.plus_ms(settings.failover_grace).min(*until);
            }
        }
        if settings.confirm_replicas < old.confirm_replicas {
            // It is probably lowered on the primary too, which may have no way to tell us.
            self.group.predecessor.iter_mut().for_each(|it| it.confirm_replicas = 0);
        }
        self.group.lacks_quorum &= self.confirms();
        self.log.set_max_len(settings.log_max_len);
        self.schedule_oldest_promise();
        self.update_grace();
    }

    fn update_grace(&mut self) {
        self.grace.update(self.settings.failover_grace, self.settings.restart_grace);
        self.serve_all();
        self.brief_at_once();
    }

    pub fn grace_cause(&self, now: Time) -> Option<GraceCause> {
        self.grace.cause(now)
    }

    /// `end` is all that this server has of the old stream. The old primary may go on taking
    /// writes for `overlap`.
    pub fn promoted(&mut self, end: StreamPosition, overlap: Millis, now: Time) {
        let predecessor = self.group.predecessor.take();
        if let Some(predecessor) = &predecessor {
            self.inherit_grace(predecessor.grace_ends_at, now);
            self.remember_long_lease(predecessor.longest_lease, now);
        }
        let lag = std::mem::take(&mut self.group.lag).micros(now);
        self.group.succession = Some(Succession {
            end,
            predecessor: predecessor.filter(|it| it.history == end.history),
            followers: Vec::new(),
            handed_over_by: None,
            doubtful_before: now.plus_ms(overlap).plus_micros(lag),
        });
        self.group.lacks_quorum = self.confirms();
        self.grace.promoted_at = Some(now);
        self.update_grace();
        self.log_grace(now);
    }

    /// Logs the grace that has just begun, if one has.
    pub fn log_grace(&mut self, now: Time) {
        if let Some(cause) = self.grace.cause(now) {
            self.log.add_keyless(self.grace.ms_left(now), Cause::GraceBegan(cause), now);
        }
    }

    fn inherit_grace(&mut self, until: Time, now: Time) {
        let earlier = self.grace.inherited.map_or(Time::AT_ONCE, |it| it.1);
        self.grace.inherited = Some((now, until.max(earlier)));
    }

    /// A replica has come or gone. `resync` concerns the last of them, if that has just come.
    pub fn replicas_changed(&mut self, replicas: &[Replica], resync: Option<Resync>, now: Time) {
        let before = std::mem::take(&mut self.group.replicas);
        for replica in replicas {
            if !self.group.replicas.contains(&replica.address) {
                self.group.replicas.push(replica.address.clone());
            }
        }
        self.note_hand_over(replicas, resync);
        self.restart_grace_at_quorum(now);
        for (index, Replica { address, .. }) in replicas.iter().enumerate() {
            if !before.contains(address) {
                self.note_follower(address, resync.filter(|_| index + 1 == replicas.len()), now);
            }
        }
        self.update_grace();
    }

    /// An old primary that hands over could still abort, until it acknowledges on that same link.
    fn note_hand_over(&mut self, replicas: &[Replica], resync: Option<Resync>) {
        let Some(succession) = &mut self.group.succession else { return };
        let links = |old: &Address| replicas.iter().filter(|it| it.address == *old).count();
        succession.handed_over_by.take_if(|old| links(old) != 1);
        if resync.is_some_and(|it| it.hands_over && it.from == succession.end) {
            succession.handed_over_by = replicas.last().map(|old| old.address.clone());
            self.schedule.add_at_once(Job::AskOldPrimary);
        }
    }

    /// Until this server has enough replicas, the old primary may have them to confirm with, and
    /// for leases as long as it used to give. That is so unless it needed every one, and so us too.
    fn restart_grace_at_quorum(&mut self, now: Time) {
        let succession = self.group.succession.as_ref();
        let may_abort = succession.is_some_and(|it| it.handed_over_by.is_some());
        let count = self.group.replicas.len() as u64 - u64::from(may_abort);
        if !self.group.lacks_quorum || count < self.settings.confirm_replicas {
            return;
        }
        let old = succession.and_then(|it| it.predecessor.as_ref());
        let needed_all = old.is_some_and(|old| old.replicas.len() as u64 <= old.confirm_replicas);
        self.grace.shortest = if needed_all { 0 } else { self.group.longest_lease.get(now) };
        (self.grace.promoted_at, self.group.lacks_quorum) = (Some(now), false);
    }

    fn note_follower(&mut self, address: &Address, resync: Option<Resync>, now: Time) {
        let Some(Succession { end, predecessor: Some(old), followers, .. }) =
            &mut self.group.succession
        else {
            return;
        };
        let was_not_ahead =
            resync.is_some_and(|it| it.from.history == end.history && it.from.offset <= end.offset);
        // The old primary itself proves nothing, as it may have restarted from an old snapshot.
        let is_witness = old.confirm_replicas > 0 && old.replicas.contains(address);
        if !was_not_ahead || !is_witness || followers.contains(address) {
            return;
        }
        followers.push(address.clone());
        // With this server, so many leave too few others to have confirmed anything.
        let too_many = (old.replicas.len() as u64).saturating_sub(old.confirm_replicas);
        if followers.len() as u64 >= old.confirm_replicas.max(too_many) {
            self.missed_nothing(now);
        }
    }

    /// Looks for the old primary among the replicas, and says whether to ask them again.
    pub fn check_hand_over(&mut self, replicas: &[Replica], now: Time) -> bool {
        let Some(succession) = &mut self.group.succession else { return false };
        match replicas.iter().find(|it| Some(&it.address) == succession.handed_over_by.as_ref()) {
            Some(old) if old.offset > succession.end.offset => {
                if succession.predecessor.is_some() {
                    self.missed_nothing(now);
                } else {
                    succession.handed_over_by = None;
                    self.replicas_changed(replicas, None, now);
                }
            }
            Some(_) if now < self.grace.ends_at() || self.group.lacks_quorum => {
                let since = self.grace.promoted_at.unwrap_or(now);
                self.schedule.add(
                    now.plus_ms((now.ms_since(since) / 8).clamp(SHORTEST_POLL, LONGEST_POLL)),
                    Job::AskOldPrimary,
                );
                return true;
            }
            _ => {}
        }
        false
    }

    /// A primary of the cluster says that it has become a replica, and where its stream ended.
    pub fn primary_stopped_at(&mut self, position: StreamPosition, now: Time) {
        let succession = self.group.succession.as_ref();
        if succession.is_some_and(|it| it.end == position && it.predecessor.is_some()) {
            self.missed_nothing(now);
        }
    }

    fn missed_nothing(&mut self, now: Time) {
        let left = self.grace.ms_left(now);
        self.forget_promotion();
        self.log_cut(left, Cause::GraceCutByProof, now);
    }

    fn forget_promotion(&mut self) {
        (self.group.succession, self.group.lacks_quorum) = (None, false);
        (self.grace.promoted_at, self.grace.shortest) = (None, 0);
        self.update_grace();
    }

    /// The grace had `left` to run before it was cut.
    fn log_cut(&mut self, left: Millis, cause: Cause, now: Time) {
        if let cut @ 1.. = left - self.grace.ms_left(now) {
            self.log.add_keyless(cut, cause, now);
        }
    }

    /// Whether a partial resync could still prove something.
    pub fn awaits_proof(&self, now: Time) -> bool {
        self.group.succession.is_some() && self.kept_grace(now).is_some()
    }

    /// Ends every grace, and returns the milliseconds that were left. That is for an operator, or
    /// for a replica whose link has come up: its primary answers for the holds from now on.
    pub fn end_grace(&mut self, cause: Cause, now: Time) -> Millis {
        let left = self.grace.ms_left(now);
        self.grace = Grace::new(None);
        self.forget_promotion();
        self.log_cut(left, cause, now);
        left
    }

    pub fn kept_grace(&self, now: Time) -> Option<KeptGrace> {
        let (ends_at, awaits_quorum) = (self.grace.failover_ends_at(), self.group.lacks_quorum);
        (now < ends_at || awaits_quorum).then_some(KeptGrace { ends_at, awaits_quorum })
    }

    pub fn resume_grace(&mut self, kept: KeptGrace, now: Time) {
        self.inherit_grace(kept.ends_at, now);
        self.group.lacks_quorum = kept.awaits_quorum && self.confirms();
        self.update_grace();
    }

    /// The server is about to replace its data with its primary's.
    pub fn full_sync_started(&mut self) {
        (self.group.predecessor, self.group.lag) = Default::default();
    }

    pub fn demoted(&mut self) {
        self.group.replicas.clear();
        self.group.succession = None;
        self.promises.untold.clear();
        self.departures.stepping_down = true;
        self.schedule.add_at_once(Job::StepDown);
    }

    /// Removes one waiter or watch of a former primary, once it has no promises left.
    pub(super) fn step_down(&mut self, effects: &mut Effects) {
        if let Some(&id) = self.promises.sequels.keys().next() {
            self.finish_sequel(id, false);
        } else if let Some(id) = self.queues.oldest() {
            self.dismiss(id, Outcome::Demoted, effects);
        } else if let Some(id) = self.watchdog.any() {
            self.watchdog.stop(id, &mut self.schedule);
        } else {
            self.departures.stepping_down = false;
            return;
        }
        self.schedule.add_at_once(Job::StepDown);
    }
}
