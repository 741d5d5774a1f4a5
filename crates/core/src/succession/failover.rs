//! Changes of role, and the proofs that end a grace early.

use super::grace::{Gap, Grace};
use super::heir::{Past, Predecessor, Promotion};
use super::{GraceCause, Heartbeat, Question, StreamPosition};
use crate::schedule::Job;
use crate::{Cause, Effects, Engine, Millis, Name, Now, Outcome, Settings, Time};

impl Engine {
    pub fn configure(&mut self, settings: Settings, now: Time) {
        let old = std::mem::replace(&mut self.settings, settings);
        self.grace.follow_setting(old.failover_grace, settings.failover_grace);
        if settings.confirm_replicas < old.confirm_replicas {
            // It is probably lowered on the primary too, which may have no way to tell us.
            self.heir.predecessor.iter_mut().for_each(|it| it.heartbeat.confirm_replicas = 0);
            self.heir.promotion.iter_mut().for_each(|it| it.leavers_needed = 0);
        }
        if settings.failover_grace != old.failover_grace {
            self.window.outdate();
            self.keep_all_holds();
        }
        self.log.set_max_len(settings.log_max_len);
        self.update_grace(now);
        self.count_acknowledgements();
    }

    pub(super) fn update_grace(&mut self, now: Time) {
        let before = self.grace.ends_at().max(now);
        self.schedule.remove(self.grace.ends_at(), Job::EndGrace);
        self.grace.update(&self.settings);
        if now < self.grace.ends_at() {
            self.schedule.add(self.grace.ends_at(), Job::EndGrace);
        }
        if before != self.grace.ends_at().max(now) || self.window.is_dirty {
            self.save_state();
        }
        self.serve_all();
        self.tell_successors();
        self.update_gate(now);
    }

    /// Logs the grace that has just begun, if one has.
    pub fn log_grace(&mut self, now: Time) {
        if let Some(cause) = self.grace.cause(now) {
            self.log.add_keyless(self.grace.ms_left(now), Cause::GraceBegan(cause), now);
        }
    }

    pub fn grace_cause(&self, now: Time) -> Option<GraceCause> {
        self.grace.cause(now)
    }

    /// Makes a change that may shorten the grace. Returns the milliseconds that it had left.
    pub(super) fn cut_grace(
        &mut self,
        cause: Cause,
        now: Time,
        cut: impl FnOnce(&mut Grace),
    ) -> Millis {
        let left = self.grace.ms_left(now);
        cut(&mut self.grace);
        self.update_grace(now);
        if let cut @ 1.. = left.saturating_sub(self.grace.ms_left(now)) {
            self.log.add_keyless(cut, cause, now);
        }
        left
    }

    /// For an operator who knows that no hold was missed, and that nobody has replaced this server.
    /// Returns the milliseconds that were left.
    pub fn end_grace(&mut self, now: Time) -> Millis {
        self.heir.promotion = None;
        self.members.drop_silent(now);
        self.sentinels.forget_all();
        self.peers.forget_closures(Time::NEVER);
        self.save_state();
        self.count_acknowledgements();
        self.cut_grace(Cause::GraceCutByOperator, now, |grace| *grace = Grace::new(None))
    }

    /// This replica has synced, so its primary answers for the holds from now on.
    pub fn linked(&mut self, now: Time) {
        self.journal.marked.clear();
        self.flush_journal(None);
        self.cut_grace(Cause::GraceCutBySync, now, |grace| *grace = Grace::new(None));
    }

    /// The server is about to replace its data with its primary's.
    pub fn full_sync_started(&mut self) {
        (self.heir.predecessor, self.heir.lag) = Default::default();
        // What it has had since may be more than this primary has.
        self.heir.past.take_if(|past| past.has_more);
    }

    /// A heartbeat from the primary, or `None` for one that cannot be read. Says whether to answer yes.
    pub fn heard(&mut self, heartbeat: Option<Heartbeat>, now: Now) -> bool {
        self.heir.predecessor = None;
        let Some(mut heartbeat) = heartbeat else { return false };
        let testament = &mut heartbeat.testament;
        // Until now, any lock that the stream deleted might have been evicted.
        if testament.withholds_more == 0 && !self.evictions.is_empty() {
            self.evictions.clear(None, &mut self.schedule);
        }
        for (db, key, left) in std::mem::take(&mut testament.withheld) {
            self.evictions.add(Name { db, key: &key }, now.time.plus_ms(left), &mut self.schedule);
        }
        self.catch_up_with(testament.token, now);
        self.heir.lag.note(now.age_of(testament.date_micros), Time::AT_ONCE, now.time);
        self.heir.past.iter_mut().for_each(|it| it.has_more |= it.end.history == heartbeat.history);
        let says_yes = self.heir.says_yes(heartbeat.question, self.sentinels.is_watched());
        self.heir.predecessor = Some(Predecessor { heartbeat, heard_at: now.time });
        says_yes
    }

    /// `end` is all that this server has of the old stream.
    pub fn promoted(&mut self, end: StreamPosition, now: Now) {
        let (time, predecessor) = (now.time, self.heir.predecessor.take());
        let lag_micros = std::mem::take(&mut self.heir.lag).micros(time);
        let stops_by = predecessor.as_ref().map_or(time, |it| it.stops_by(time));
        let its_grace = predecessor.as_ref().map_or(0, |it| it.heartbeat.failover_grace);
        self.heir.has_old_dates = true;
        self.is_primary = true;
        self.catch_up_with(0, now);
        // An earlier promotion is not what the proofs will be about.
        self.grace.inherited = self.grace.inherited.join(self.grace.promotion);
        self.grace.promotion = Gap {
            since: time,
            span: if self.settings.protects() {
                self.settings.failover_grace.max(its_grace)
            } else {
                0
            },
            doubtful_before: stops_by.plus_micros(lag_micros),
            unproved_token: self.tokens.clock(now.date_micros),
        };
        let known = predecessor.as_ref().map(|it| &it.heartbeat.testament);
        let (sentinels, epoch) = known.map_or((0, 0), |it| (it.sentinels, it.epoch));
        self.sentinels.inherit(sentinels, epoch, true, time);
        if let Some(predecessor) = predecessor {
            self.grace.inherited = self.grace.inherited.join(predecessor.gap());
            let heartbeat = predecessor.heartbeat;
            let (needed, confirmers) =
                (heartbeat.confirm_replicas, heartbeat.confirmers.len() as u64);
            let could_go_on = needed > 0 && heartbeat.term.is_none() && self.confirms();
            let leavers_needed = if could_go_on { confirmers.saturating_sub(needed) } else { 0 };
            let promotion = Promotion { end, heartbeat, leavers_needed, lag_micros };
            self.heir.promotion = Some(promotion).filter(|it| it.heartbeat.history == end.history);
        }
        self.window.outdate();
        self.keep_all_holds();
        self.update_grace(time);
        self.log_grace(time);
    }

    /// What to ask the replicas that follow after a promotion.
    pub(super) fn proof_questions(&self, now: Time) -> Vec<Question> {
        let Some(promotion) = &self.heir.promotion else { return Vec::new() };
        let (end, is_running) = (promotion.end, now < self.grace.promotion.ends_at());
        let questions = [
            (is_running, Question::StoppedAt(end)),
            (is_running && promotion.heartbeat.confirm_replicas > 0, Question::WasNotAhead(end)),
            (promotion.leavers_needed > 0, Question::Left(end.history)),
        ];
        questions.into_iter().filter_map(|(is_open, it)| is_open.then_some(it)).collect()
    }

    pub(super) fn weigh_answers(&mut self, now: Time) {
        let Some(promotion) = &mut self.heir.promotion else { return };
        let (end, old) = (promotion.end, &promotion.heartbeat);
        let said = |question| self.members.links.iter().filter(move |link| link.said_yes(question));
        let witnesses = said(Question::WasNotAhead(end));
        let witnesses = witnesses.filter(|link| old.confirmers.contains(&link.address)).count();
        // With this server, so many leave too few others to have confirmed anything.
        let too_many = (old.confirmers.len() as u64).saturating_sub(old.confirm_replicas);
        let has_all_confirmed = old.confirm_replicas > 0
            && witnesses as u64 >= old.confirm_replicas.max(too_many)
            && self.peers.moves_until <= self.grace.promotion.since;
        if has_all_confirmed || said(Question::StoppedAt(end)).next().is_some() {
            self.heir.promotion = None;
            self.cut_grace(Cause::GraceCutByProof, now, |grace| grace.promotion = Gap::NONE);
        } else if (1..=said(Question::Left(end.history)).count() as u64)
            .contains(&promotion.leavers_needed)
        {
            // Until now, the old primary had enough replicas to confirm with.
            promotion.leavers_needed = 0;
            let doubtful_before = now.plus_micros(promotion.lag_micros);
            self.grace.promotion = Gap { since: now, doubtful_before, ..self.grace.promotion };
            self.update_grace(now);
        }
    }

    /// This server is to follow another, and has this much of its last stream. It may have been a
    /// replica already.
    pub fn demoted(&mut self, end: StreamPosition, now: Time) {
        let was_primary = std::mem::replace(&mut self.is_primary, false);
        let followed = self.heir.predecessor.as_ref().map(|it| it.heartbeat.history);
        if was_primary || followed == Some(end.history) {
            self.heir.past = Some(Past { end, was_primary, has_more: false });
        }
        (self.members, self.heir.promotion) = Default::default();
        self.stop_pulse();
        self.promises.untold.clear();
        self.departures.stepping_down = true;
        self.schedule.add_at_once(Job::StepDown);
        self.save_state();
        self.update_gate(now);
    }

    /// Removes one promise, session, waiter or watch of a former primary.
    pub(crate) fn step_down(&mut self, now: Time, effects: &mut Effects) {
        if let Some(&id) = self.promises.pending.keys().next() {
            self.break_promise(id);
        } else if let Some(&id) = self.promises.sequels.keys().next() {
            self.finish_sequel(id, false);
        } else if let Some(&id) = self.sessions.open.keys().next() {
            self.end_session(id, now);
        } else if let Some(id) = self.queues.oldest() {
            self.dismiss(id, Outcome::Demoted, now, effects);
        } else if let Some(id) = self.watchdog.any() {
            self.watchdog.stop(id, &mut self.schedule);
        } else {
            self.departures.stepping_down = false;
            return;
        }
        self.schedule.add_at_once(Job::StepDown);
    }
}
