//! The queue of promises, from the moment that a reply is held back until it is sent.

use crate::schedule::Job;
use crate::state::promises::{Counts, Promise, Sequel, Stage, Untold};
use crate::{Engine, Millis, PromiseId, Refusal, Time, Token};

/// For the disk and the members. A silent member is dropped well within it.
const LONGEST_WAIT: Millis = 10_000;

impl Engine {
    /// Holds back a reply that tells of these holds. `None` if it can be sent at once.
    pub(super) fn promise(
        &mut self,
        needs: Counts,
        tokens: impl IntoIterator<Item = Token>,
        sequel: Option<Sequel>,
        now: Time,
    ) -> Option<PromiseId> {
        let promises = &mut self.promises;
        if promises.stage_of(&needs).is_none() && sequel.is_none() {
            tokens.into_iter().for_each(|token| drop(promises.untold.remove(&token)));
            return None;
        }
        let mut count = |token: &Token| promises.untold.get_mut(token).map(|it| it.promises += 1);
        let tokens = tokens.into_iter().filter(|token| count(token).is_some()).collect();
        promises.latest.0 += 1;
        let (id, needs_quorum) = (promises.latest, needs[Stage::Quorum as usize] > 0);
        let due =
            now.plus_ms(if needs_quorum { self.settings.confirm_timeout } else { LONGEST_WAIT });
        promises.needs_open_batch |= needs_quorum || needs[Stage::Members as usize] > 0;
        promises.pending.insert(id, Promise { made_at: now, due, needs, tokens });
        promises.sequels.extend(sequel.map(|sequel| (id, sequel)));
        self.schedule.add(due, Job::EndPromise(id));
        self.move_on(id);
        Some(id)
    }

    /// Puts a promise before the next stage that it needs, or keeps it.
    fn move_on(&mut self, id: PromiseId) {
        let promises = &mut self.promises;
        let needs = promises.pending[&id].needs;
        if let Some(stage) = promises.stage_of(&needs) {
            promises.waiting[stage].insert((needs[stage], id));
            return;
        }
        let promise = promises.pending.remove(&id).expect("a pending promise");
        promise.tokens.iter().for_each(|token| drop(promises.untold.remove(token)));
        self.schedule.remove(promise.due, Job::EndPromise(id));
        self.stats.confirmations +=
            u64::from(needs[Stage::Quorum as usize] + needs[Stage::Members as usize] > 0);
        if !self.start_sequel(id, true) {
            self.promises.kept.push(id);
            self.schedule.add_at_once(Job::SendKept);
        }
    }

    pub(crate) fn reach(&mut self, stage: Stage, count: u64) {
        let (stage, is_primary) = (stage as usize, !self.departures.stepping_down);
        self.promises.reached[stage] = self.promises.reached[stage].max(count);
        while let Some(&(need, id)) =
            self.promises.waiting[stage].first().filter(|it| is_primary && it.0 <= count)
        {
            self.promises.waiting[stage].remove(&(need, id));
            self.move_on(id);
        }
    }

    /// The promises whose replies are to be sent now. Those of sessions are posted instead.
    pub fn take_kept(&mut self, now: Time) -> Vec<PromiseId> {
        self.schedule.remove(Time::AT_ONCE, Job::SendKept);
        let mut kept = std::mem::take(&mut self.promises.kept);
        kept.retain(|&id| !self.post_deferred(id, true, now));
        kept
    }

    /// Whether the state file is all that a promise waits for.
    pub fn awaits_only_state_file(&self, id: PromiseId) -> bool {
        self.promises.pending.get(&id).is_some_and(|promise| {
            let mut others = promise.needs;
            others[Stage::StateFile as usize] = 0;
            self.promises.stage_of(&others).is_none() && !self.promises.sequels.contains_key(&id)
        })
    }

    /// Whether a promise waits for replicas, or will.
    #[inline]
    pub fn awaits_replicas(&self) -> bool {
        !self.promises.pending.is_empty()
            && (self.promises.needs_open_batch || !self.promises.batches.is_empty())
    }

    /// All that has been promised so far is within `offset` bytes of the stream. Says whether any
    /// of it is new, so that the replicas should be asked.
    pub fn close_batch(&mut self, offset: u64) -> bool {
        let promises = &mut self.promises;
        let is_new = std::mem::take(&mut promises.needs_open_batch);
        if is_new {
            promises.batches.push_back((promises.open_batch, offset));
            promises.open_batch += 1;
        }
        is_new
    }

    pub(crate) fn count_acknowledgements(&mut self) {
        let offsets = [
            (Stage::Quorum, self.members.offset_of(self.settings.confirm_replicas)),
            (Stage::Members, self.members.offset_of_all()),
        ];
        for (stage, offset) in offsets {
            let had = self.promises.batches.partition_point(|batch| Some(batch.1) <= offset);
            if let Some(last) = had.checked_sub(1) {
                self.reach(stage, self.promises.batches[last].0);
            }
        }
        let promises = &mut self.promises;
        let [quorum, members] = offsets.map(|(stage, _)| promises.reached[stage as usize]);
        let done = if promises.pending.is_empty() { u64::MAX } else { quorum.min(members) };
        promises.batches.drain(..promises.batches.partition_point(|batch| batch.0 <= done));
    }

    /// Gives up on a promise if its time is up.
    pub(super) fn end_overdue_promise(&mut self, id: PromiseId, now: Time) {
        let Some(promise) = self.promises.pending.get_mut(&id) else { return };
        let quorum = Stage::Quorum as usize;
        promise.due = promise.made_at.plus_ms(LONGEST_WAIT);
        if now < promise.due && promise.needs[quorum] <= self.promises.reached[quorum] {
            return self.schedule.add(promise.due, Job::EndPromise(id));
        }
        self.stats.confirmation_timeouts += 1;
        self.break_promise(id);
    }

    pub(crate) fn break_promises_at(&mut self, stage: Stage) {
        while let Some(&(_, id)) = self.promises.waiting[stage as usize].first() {
            self.break_promise(id);
        }
    }

    pub(crate) fn break_promise(&mut self, id: PromiseId) {
        self.withdraw(id);
        self.schedule.add_at_once(Job::Answer(id, false));
    }

    /// The promise will not be made. A new hold that nobody else would tell of is ended.
    pub fn withdraw(&mut self, id: PromiseId) {
        self.start_sequel(id, false);
        let promises = &mut self.promises;
        let Some(promise) = promises.pending.remove(&id) else { return };
        self.schedule.remove(promise.due, Job::EndPromise(id));
        for (waiting, need) in promises.waiting.iter_mut().zip(promise.needs) {
            waiting.remove(&(need, id));
        }
        self.leave_untold(promise.tokens);
    }

    /// Something that would have told of these holds will not be sent.
    pub(super) fn leave_untold(&mut self, tokens: impl IntoIterator<Item = Token>) {
        for token in tokens {
            if let Some(untold) = self.promises.untold.get_mut(&token) {
                untold.promises -= 1;
                self.schedule.add_at_once(Job::TakeBack(token));
            }
        }
    }

    /// Why a promise was not kept.
    pub fn why_unconfirmed(&self) -> Refusal {
        let failure = self.journal.failure.as_ref().or(self
            .window
            .failure
            .as_ref()
            .filter(|_| !self.window.is_absent));
        failure.map_or(Refusal::Unconfirmed, |cause| Refusal::Disk(cause.clone()))
    }

    /// The new hold with this token, if no pending promise would tell of it.
    pub(super) fn take_untold(&mut self, token: Token) -> Option<Untold> {
        self.promises.untold.get(&token).filter(|untold| untold.promises == 0)?;
        self.promises.untold.remove(&token)
    }

    /// Schedules the promise's sequel, if it has one for this outcome, and says whether it did.
    fn start_sequel(&mut self, id: PromiseId, is_confirmed: bool) -> bool {
        let sequel = self.promises.sequels.get(&id);
        let applies = sequel.is_some_and(|it| it.then.precedes_reply() == is_confirmed);
        if applies {
            self.schedule.add_at_once(Job::Sequel(id));
        } else {
            self.promises.sequels.remove(&id);
        }
        applies
    }

    /// Takes a sequel that is being done or cannot be, and lets go of any reply that waited for it.
    pub(crate) fn finish_sequel(&mut self, id: PromiseId, is_done: bool) -> Option<Sequel> {
        let sequel = self.promises.sequels.remove(&id)?;
        if sequel.then.precedes_reply() {
            self.schedule.add_at_once(Job::Answer(id, is_done));
        }
        Some(sequel)
    }
}
