//! A primary's pulse: it sends heartbeats, hears what its replicas have, and drops silent members.

use super::{Heartbeat, History, Question, Replica, Testament};
use crate::schedule::Job;
use crate::{Engine, Millis, Now, Settings, Time};

/// A failover that has promoted a member is known to the manager's voters within this time.
pub(super) const NEWS_SPREADS: Millis = 5_000;
/// Between the heartbeats of a burst, in which replicas become members and answer questions.
const QUICK: Millis = 10;
const BURST: Millis = 400;
/// The longest rest between the bursts for a replica that does not answer.
const LONGEST_REST: Millis = 3_000;
/// Each question is asked this many times in a row.
const REPEATS: usize = 5;
/// Heartbeats count as writes for the server's save points, so they stop when locks are not in use.
const IDLE_AFTER: Millis = 60_000;

/// What the server sees at a pulse.
pub struct Pulse<'a> {
    pub history: History,
    /// The length of the stream.
    pub offset: u64,
    pub replicas: &'a [Replica],
    /// Each of those has acknowledged within this time.
    pub ages: &'a [Millis],
    /// False in a pause.
    pub may_send: bool,
}

pub(crate) struct Rhythm {
    due: Time,
    /// There is news, or locks are in use.
    active_until: Time,
    /// The last heartbeat said that no more would come.
    is_idle: bool,
    /// When a replica last came or went.
    relinked_at: Time,
    burst_until: Time,
    /// How long after that the next burst may start.
    rest: Millis,
    beats: usize,
}

impl Default for Rhythm {
    fn default() -> Self {
        let [active_until, relinked_at, burst_until] = [Time::AT_ONCE; 3];
        Self {
            due: Time::NEVER,
            active_until,
            is_idle: false,
            relinked_at,
            burst_until,
            rest: 0,
            beats: 0,
        }
    }
}

impl Engine {
    pub(super) fn testament(&self, now: Now) -> Testament {
        let withheld = self
            .evictions
            .named()
            .map(|(name, until)| (name.get().db, name.get().key.into(), until.ms_from(now.time)));
        let withholds_more = self.evictions.hashed_until().ms_from(now.time);
        Testament {
            date_micros: now.date_micros,
            token: self.tokens.clock(now.date_micros),
            unproved_token: self.grace.unproved_token(),
            // A successor may not know which names those are.
            grace_left: self
                .grace
                .ms_left(now.time)
                .max(withholds_more.min(self.settings.failover_grace)),
            doubt_left: self.grace.doubtful_before().ms_from(now.time),
            withheld: withheld.collect(),
            withholds_more,
            members: self.members.iter().map(|(address, _)| address.clone()).collect(),
            sentinels: self.sentinels.count(),
            epoch: self.sentinels.epoch,
        }
    }

    /// For how long this server may promise after a heartbeat that every member has. `None` with no
    /// manager, as nothing then promotes a replica behind its back.
    pub(crate) fn term(&self) -> Option<Millis> {
        let is_managed = self.peers.is_cluster || self.sentinels.count() > 0;
        Some(self.settings.term()).filter(|_| is_managed && self.settings.protects())
    }

    fn interval(&self) -> Millis {
        (self.settings.term() / 20).max(QUICK)
    }

    fn pulse_by(&mut self, due: Time) {
        if due < self.rhythm.due && !self.members.is_alone() {
            self.schedule.move_to(&mut self.rhythm.due, due, Job::Pulse);
        }
    }

    /// The testament has changed. Overrides and evictions can come in floods, so this does not hurry.
    pub(crate) fn tell_successors(&mut self) {
        self.rhythm.is_idle = false;
        self.pulse_by(self.members.last_sent_at().plus_ms(10 * QUICK));
        self.tell_peers();
    }

    pub(crate) fn note_use(&mut self, now: Time) {
        self.rhythm.active_until = now.plus_ms(IDLE_AFTER);
        if std::mem::take(&mut self.rhythm.is_idle) {
            self.pulse_by(Time::AT_ONCE);
        }
    }

    pub(super) fn start_burst(&mut self, now: Time) {
        self.rhythm.relinked_at = now;
        (self.rhythm.burst_until, self.rhythm.rest) = (now.plus_ms(BURST), 0);
        self.pulse_by(Time::AT_ONCE);
    }

    /// What the replicas have. Call it whenever one comes or goes, and while promises wait.
    pub fn observe(&mut self, replicas: &[Replica], now: Time) {
        let members = self.members.count();
        if self.members.observe(replicas, now) {
            self.start_burst(now);
        }
        self.weigh_answers(now);
        self.drop_silent_members(now);
        if members != self.members.count() {
            self.save_state();
        }
        self.update_gate(now);
        self.count_acknowledgements();
    }

    /// A silent member may have been promoted, unless the manager vouches for us well after that.
    fn drop_silent_members(&mut self, now: Time) {
        if self.members.are_well(now) {
            self.review_sentinels(now);
        }
        if now < self.members.silent_since() {
            return;
        }
        let (vouched_at, delay) = match self.term() {
            None => (Some(now), self.settings.term() / 2),
            Some(_) if self.peers.is_cluster => (self.peers.vouched_at(), NEWS_SPREADS),
            Some(_) => (self.sentinels.vouched_at(), NEWS_SPREADS),
        };
        if let Some(vouched_at) = vouched_at {
            self.members.drop_silent(vouched_at.minus_micros(delay * 1_000));
        }
    }

    /// While the members are well. Sentinels that only this server cannot hear may still replace it.
    fn review_sentinels(&mut self, now: Time) {
        let before = (self.sentinels.count(), self.sentinels.epoch);
        // A silence counts only up to when the members are known to have followed. After a stall,
        // it may be this server's own.
        let as_of = self.members.followed_at().min(now);
        if !self.sentinels.are_all_silent(as_of) || self.members.all_say_yes(Question::IsUnwatched)
        {
            self.sentinels.forget_silent(as_of);
        }
        self.sentinels.learn_epoch(self.members.followed_at());
        if before != (self.sentinels.count(), self.sentinels.epoch) {
            self.group_changed(now);
        }
    }

    fn group_changed(&mut self, now: Time) {
        self.members.forget_answers(Question::IsUnwatched);
        self.save_state();
        self.tell_successors();
        self.update_gate(now);
    }

    /// So many connections listen for the Sentinels' hellos.
    pub fn watched_by(&mut self, watchers: u32, now: Time) {
        if self.sentinels.watched_by(watchers, now) && self.is_primary {
            self.group_changed(now);
        }
    }

    /// A hello that the server has accepted.
    pub fn hello(&mut self, text: &[u8], at: Time) {
        let before = (self.sentinels.count(), self.sentinels.epoch);
        if self.is_primary && self.sentinels.hello(text, at).is_some() {
            if before != (self.sentinels.count(), self.sentinels.epoch) {
                self.group_changed(at);
            }
            if self.members.is_alone() {
                self.review_sentinels(at);
            }
        }
    }

    fn questions(&self, now: Time) -> Vec<Question> {
        let mut questions = self.proof_questions(now);
        questions.extend(self.sentinels.are_all_silent(now).then_some(Question::IsUnwatched));
        questions
    }

    /// Returns the heartbeat to put at the end of the stream, if one is due.
    pub fn pulse(&mut self, pulse: &Pulse<'_>, now: Now) -> Option<Heartbeat> {
        let time = now.time;
        self.observe(pulse.replicas, time);
        let mut questions = self.questions(time);
        // Its own acknowledgements keep an idle primary's right alive, if the term has room for them.
        let is_well = self.rhythm.is_idle && self.members.coast(pulse.ages, time);
        self.update_gate(time);
        let followed_at = self.members.followed_at();
        let is_late = !is_well && followed_at.plus_ms(4 * self.interval()) < time;
        // A tool that only acts as a replica never answers, and must not keep an idle server busy.
        let is_trying =
            time < self.rhythm.active_until.max(self.rhythm.relinked_at.plus_ms(IDLE_AFTER));
        let wants_burst = !questions.is_empty() || self.members.has_candidate(is_trying) || is_late;
        let rhythm = &mut self.rhythm;
        if !wants_burst && rhythm.burst_until < time {
            rhythm.rest = 0;
        } else if wants_burst && pulse.may_send && rhythm.burst_until.plus_ms(rhythm.rest) <= time {
            rhythm.burst_until = time.plus_ms(BURST);
            rhythm.rest = (2 * rhythm.rest).clamp(BURST / 2, LONGEST_REST);
        }
        let is_burst = time < rhythm.burst_until;
        let rest = if is_burst && pulse.may_send { QUICK } else { self.interval() };
        self.schedule.move_to(&mut self.rhythm.due, Time::NEVER, Job::Pulse);
        self.pulse_by(time.plus_ms(rest));
        if !pulse.may_send || self.members.links.is_empty() || (is_well && !is_burst) {
            return None;
        }
        // A replica counts a grace from the last heartbeat that it read, however late that was.
        let may_idle = self.term().is_none_or(|term| term == Settings::LONGEST_TERM)
            && self.grace.ends_at() <= time;
        let rhythm = &mut self.rhythm;
        rhythm.is_idle = may_idle
            && !is_burst
            && rhythm.active_until <= time
            && self.members.are_well(time)
            && !is_late;
        rhythm.beats += 1;
        questions.push(Question::HasModule);
        let turn = if is_burst { rhythm.beats / REPEATS } else { questions.len() - 1 };
        let question = questions[turn % questions.len()];
        Some(Heartbeat {
            confirmers: self.members.send(pulse.offset, question, time),
            testament: self.testament(now),
            history: pulse.history,
            failover_grace: self.settings.failover_grace,
            confirm_replicas: self.settings.confirm_replicas,
            term: self.term(),
            is_last: self.rhythm.is_idle,
            question,
        })
    }

    pub(super) fn stop_pulse(&mut self) {
        self.schedule.remove(std::mem::take(&mut self.rhythm).due, Job::Pulse);
    }
}
