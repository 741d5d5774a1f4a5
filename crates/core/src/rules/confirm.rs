//! Confirmed holds: no client is told of time that too few replicas have.

use super::transaction::Transaction;
use crate::name::Names;
use crate::schedule::Job;
use crate::state::promises::{Promise, Sequel, Then, Untold};
use crate::{Engine, Hold, Millis, Name, PromiseId, Refusal, Replica, Time, Token};

impl Engine {
    #[inline]
    pub fn confirms(&self) -> bool {
        self.settings.confirm_replicas > 0
    }

    #[inline]
    pub(super) fn has_quorum(&self) -> bool {
        self.group.replicas.len() as u64 >= self.settings.confirm_replicas
            && !self.group.lacks_quorum
    }

    /// Whether this server may take on a lease of this length at all.
    #[inline]
    pub(super) fn may_promise(&self, lease: Millis) -> Result<(), Refusal> {
        if lease > self.settings.max_lease {
            Err(Refusal::LeaseTooLong { most: self.settings.max_lease })
        } else if !self.has_quorum() {
            Err(Refusal::TooFewReplicas { needed: self.settings.confirm_replicas })
        } else {
            Ok(())
        }
    }

    /// Whether this server may vouch for a hold. In a grace, it may have missed the hold's end and
    /// a grant to someone else. Without confirmed holds, it doubts only those that may have run out.
    pub(super) fn may_vouch_for(&self, hold: &Hold, now: Time) -> Result<(), Refusal> {
        let succession = self.group.succession.as_ref();
        let is_doubtful = succession.is_some_and(|it| hold.ends_at < it.doubtful_before);
        match self.grace.ms_left(now) {
            left @ 1.. if self.confirms() || is_doubtful => Err(Refusal::GraceOnHold { left }),
            _ => Ok(()),
        }
    }

    /// A grace may not cover a lease of this length.
    #[inline]
    pub(super) fn note_lease(&mut self, lease: Millis, now: Time) {
        self.recent_lease.note(lease, now);
        if lease > self.settings.failover_grace && !self.group.replicas.is_empty() {
            self.note_long_lease(lease, now);
        }
    }

    fn note_long_lease(&mut self, lease: Millis, now: Time) {
        if self.confirms() {
            self.remember_long_lease(lease, now);
        } else {
            self.stats.unprotected_leases += 1;
        }
    }

    pub(super) fn remember_long_lease(&mut self, lease: Millis, now: Time) {
        if self.group.longest_lease.note(lease, now) {
            self.brief_at_once();
        }
    }

    /// The server has deleted a key whose TTL ran out. If a lock is granted there in the same
    /// command, the two writes become a transaction, which this server's AOF may drop.
    pub fn key_expired(&mut self, name: Name<'_>) {
        self.promises.expired = Some(name.into());
    }

    #[inline(always)]
    pub(super) fn may_hold_grants_back(&self) -> bool {
        self.confirms() || self.promises.expired.is_some()
    }

    /// Says whether a key has expired since the last call.
    pub fn take_expired_key(&mut self) -> bool {
        self.promises.expired.take().is_some()
    }

    /// Holds back a reply that tells of these holds.
    pub(super) fn promise(
        &mut self,
        tokens: impl IntoIterator<Item = Token>,
        now: Time,
    ) -> PromiseId {
        let promises = &mut self.promises;
        let mut count = |token: &Token| promises.untold.get_mut(token).map(|it| it.promises += 1);
        let tokens = tokens.into_iter().filter(|token| count(token).is_some()).collect();
        promises.latest.0 += 1;
        promises.pending.insert(promises.latest, Promise { made_at: now, tokens });
        if promises.due == Time::NEVER {
            self.schedule_oldest_promise();
        }
        self.promises.latest
    }

    pub(super) fn schedule_oldest_promise(&mut self) {
        let oldest = self.promises.pending.values().next();
        let due =
            oldest.map_or(Time::NEVER, |it| it.made_at.plus_ms(self.settings.confirm_timeout));
        self.schedule.move_to(&mut self.promises.due, due, Job::EndPromise);
    }

    #[inline]
    pub fn has_promises(&self) -> bool {
        !self.promises.pending.is_empty()
    }

    /// All that has been promised so far is within `offset` bytes of the stream. Says whether any
    /// of it is new, so that the replicas should be asked.
    pub fn close_batch(&mut self, offset: u64) -> bool {
        let promises = &mut self.promises;
        let is_new = promises.batches.back().is_none_or(|batch| batch.0 < promises.latest);
        if is_new {
            promises.batches.push_back((promises.latest, offset));
        }
        is_new
    }

    /// Returns the promises that enough replicas now have, in order.
    pub fn confirm(&mut self, replicas: &[Replica]) -> Vec<PromiseId> {
        let confirmed = match self.settings.confirm_replicas {
            _ if self.departures.stepping_down => return Vec::new(),
            0 => Some(u64::MAX),
            needed => nth_offset(replicas, needed),
        };
        let (promises, mut kept) = (&mut self.promises, Vec::new());
        while let Some(&(last, _)) = promises.batches.front().filter(|it| Some(it.1) <= confirmed) {
            promises.batches.pop_front();
            while let Some(entry) = promises.pending.first_entry().filter(|it| *it.key() <= last) {
                let (id, promise) = entry.remove_entry();
                promise.tokens.iter().for_each(|token| drop(promises.untold.remove(token)));
                kept.push(id);
            }
        }
        self.stats.confirmations += if self.confirms() { kept.len() as u64 } else { 0 };
        kept.retain(|&id| !self.start_sequel(id, true));
        kept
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
    pub(super) fn finish_sequel(&mut self, id: PromiseId, is_done: bool) -> Option<Sequel> {
        let sequel = self.promises.sequels.remove(&id)?;
        if sequel.then.precedes_reply() {
            self.schedule.add_at_once(Job::Answer(id, is_done));
        }
        Some(sequel)
    }

    /// Gives up on the oldest promise if its time is up, and returns it.
    pub(super) fn end_overdue_promise(&mut self, now: Time) -> Option<PromiseId> {
        let (timeout, stepping_down) =
            (self.settings.confirm_timeout, self.departures.stepping_down);
        let oldest = self.promises.pending.first_key_value();
        let overdue = oldest.filter(|(_, it)| stepping_down || it.made_at.plus_ms(timeout) <= now);
        let overdue = overdue.map(|(&id, _)| id);
        self.stats.confirmation_timeouts += u64::from(overdue.is_some() && !stepping_down);
        overdue.inspect(|&id| self.withdraw(id));
        self.schedule_oldest_promise();
        overdue
    }

    /// The new hold with this token, if no pending promise would tell of it.
    pub(super) fn take_untold(&mut self, token: Token) -> Option<Untold> {
        self.promises.untold.get(&token).filter(|untold| untold.promises == 0)?;
        self.promises.untold.remove(&token)
    }

    /// The promise will not be made. A new hold that nobody else would tell of is ended.
    pub fn withdraw(&mut self, id: PromiseId) {
        self.start_sequel(id, false);
        let promises = &mut self.promises;
        for token in promises.pending.remove(&id).into_iter().flat_map(|it| it.tokens) {
            if let Some(untold) = promises.untold.get_mut(&token) {
                untold.promises -= 1;
                self.schedule.add_at_once(Job::Revoke(token));
            }
        }
        let oldest = promises.pending.keys().next();
        while promises.batches.front().is_some_and(|it| oldest.is_none_or(|id| it.0 < *id)) {
            promises.batches.pop_front();
        }
    }
}

impl Transaction<'_, '_> {
    /// Holds back the reply that tells of a new hold, if anything must happen first.
    #[cold]
    pub(super) fn hold_grant_back(
        &mut self,
        token: Token,
        names: Names,
        owner: &[u8],
    ) -> Option<PromiseId> {
        let expired = self.engine.promises.expired.as_ref();
        let must_rewrite = expired.is_some_and(|name| self.open_index(name.get()).is_some());
        if !must_rewrite && !self.engine.confirms() {
            return None;
        }
        let untold = Untold { names: names.clone(), owner: owner.into(), promises: 0 };
        self.engine.promises.untold.insert(token, untold);
        let id = self.engine.promise([token], self.now.time);
        if must_rewrite {
            let sequel = Sequel { names, owner: owner.into(), token, then: Then::Rewrite };
            self.engine.promises.sequels.insert(id, sequel);
        }
        Some(id)
    }
}

/// How much of the stream at least `needed` replicas have. One that has reconnected may be listed twice.
fn nth_offset(replicas: &[Replica], needed: u64) -> Option<u64> {
    let is_latest = |&(index, replica): &(usize, &Replica)| {
        replicas[index + 1..].iter().all(|later| later.address != replica.address)
    };
    let mut offsets: Vec<_> =
        replicas.iter().enumerate().filter(is_latest).map(|it| it.1.offset).collect();
    offsets.sort_unstable();
    offsets.into_iter().nth_back(usize::try_from(needed - 1).ok()?)
}
