//! Whether this server may promise time, and who must know of it first.

use super::transaction::{KeyIndex, Transaction};
use crate::name::Names;
use crate::state::promises::{Counts, Gate, Sequel, Stage, Then, Untold};
use crate::{Engine, Hold, Millis, Name, PromiseId, Refusal, Time, Token};

impl Engine {
    #[inline]
    pub fn confirms(&self) -> bool {
        self.settings.confirm_replicas > 0
    }

    /// Whether a promise of this length needs nothing more.
    #[inline(always)]
    pub(super) fn is_covered(&self, span: Millis, now: Time) -> bool {
        span <= self.promises.gate.lease && now < self.promises.gate.until
    }

    fn has_quorum(&self, now: Time) -> bool {
        let awaits_leavers = self.heir.promotion.as_ref().is_some_and(|it| it.leavers_needed > 0);
        !self.confirms()
            || (self.members.confirmer_count(now) >= self.settings.confirm_replicas
                && !awaits_leavers)
    }

    /// Call it after a change to anything that it reads.
    pub(crate) fn update_gate(&mut self, now: Time) {
        let right_until = match (self.members.followed_at(), self.term()) {
            _ if !self.has_quorum(now) => Time::AT_ONCE,
            // A member of the last run has not been seen since.
            (Time::AT_ONCE, _) => Time::AT_ONCE,
            (followed_at, Some(term)) => followed_at.plus_ms(term),
            (_, None) => Time::NEVER,
        };
        let window = &self.window;
        let (covered, until) = match window.is_absent || !self.settings.protects() {
            true => (Millis::MAX, Time::NEVER),
            false => (window.synced.window, window.synced.until),
        };
        // The first promise of each length after a review takes the long way, to be noted.
        let lease =
            covered.min(window.in_use).min(self.settings.max_lease).min(self.settings.ordinary());
        let is_shut = self.confirms() || self.promises.expired.is_some();
        let until = if is_shut { Time::AT_ONCE } else { until.min(right_until) };
        let old = std::mem::replace(&mut self.promises.gate, Gate { lease, until, right_until });
        if old.right_until <= now && now < right_until {
            self.serve_all();
        }
    }

    pub fn may_promise_now(&self, now: Time) -> bool {
        self.is_primary && now < self.promises.gate.right_until
    }

    /// Whether this server may take on a lease of this length at all.
    #[inline(always)]
    pub(super) fn may_promise(
        &self,
        lease: Millis,
        can_wait: bool,
        now: Time,
    ) -> Result<(), Refusal> {
        match self.settings.max_lease {
            _ if self.is_covered(lease, now) => Ok(()),
            most if lease > most => Err(Refusal::LeaseTooLong { most }),
            _ => self.judge_promise(lease, can_wait, now),
        }
    }

    /// With no protection no lease is long, and this is as good as any other.
    pub(crate) fn shortest_long_lease(&self) -> Millis {
        self.settings.ordinary().checked_add(1).unwrap_or(1)
    }

    /// Whether a successor can be made to have a change, as it has a long hold.
    pub(super) fn may_keep(&self, can_wait: bool, now: Time) -> Result<(), Refusal> {
        self.judge_promise(self.shortest_long_lease(), can_wait, now)
    }

    #[cold]
    fn judge_promise(&self, lease: Millis, can_wait: bool, now: Time) -> Result<(), Refusal> {
        let ordinary = self.settings.ordinary();
        if self.promises.gate.right_until <= now {
            let needed = self.settings.confirm_replicas;
            let lacks_replicas = self.members.confirmer_count(now) < needed;
            return Err(if lacks_replicas {
                Refusal::TooFewReplicas { needed }
            } else {
                Refusal::MayBeReplaced
            });
        }
        if lease > ordinary && !can_wait && self.members.count() > 0 {
            return Err(Refusal::LongLeaseCannotWait { ordinary });
        }
        let failure = match lease > ordinary {
            true => self.journal.failure.as_ref().or(self.window.failure.as_ref()),
            false => self.window.failure.as_ref().filter(|_| self.needs_state_file(lease, now)),
        };
        failure.map_or(Ok(()), |cause| Err(Refusal::Disk(cause.clone())))
    }

    fn needs_state_file(&self, span: Millis, now: Time) -> bool {
        let (window, ordinary) = (&self.window, self.settings.ordinary());
        self.settings.protects()
            && !(window.is_absent && span <= ordinary)
            && !window.covers(span, ordinary, now)
    }

    /// When the grace ends for this key, which may have come from another node.
    pub(super) fn grace_ends_at(&self, name: Name<'_>) -> Time {
        self.grace.ends_at().max(self.peers.grace_ends_at(name.key))
    }

    /// Whether this server may vouch for a hold, which its predecessor may have seen run out.
    #[inline]
    pub(super) fn may_vouch_for(
        &self,
        name: Name<'_>,
        hold: &Hold,
        now: Time,
    ) -> Result<(), Refusal> {
        if hold.ends_at < self.grace.doubtful_before().max(self.peers.doubtful_before(name.key)) {
            return Err(Refusal::GraceOnHold { left: self.grace_ends_at(name).ms_from(now) });
        }
        Ok(())
    }

    /// What must happen before a client hears that a hold has `span` left. Call it after
    /// [`Self::keep`], if that time is new.
    #[cold]
    pub(super) fn needs_of(&mut self, span: Millis, now: Time) -> Counts {
        self.note_use(now);
        self.update_gate(now);
        let (promises, is_long) = (&self.promises, span > self.settings.ordinary());
        let members_lack = promises.reached[Stage::Members as usize] < promises.long_batch;
        let need = |is_needed: bool, count| if is_needed { count } else { 0 };
        [
            need(self.confirms(), promises.open_batch),
            need(self.needs_state_file(span, now), self.window.needed_version),
            // The last part of a long hold is in no window.
            need(is_long || span > self.window.wanted.window, self.journal.needed_batch),
            need(is_long && members_lack && self.members.count() > 0, promises.open_batch),
        ]
    }

    /// For a reply that adds no time to a hold that has `left`. Returns the time to tell, and what
    /// must happen first. What cannot wait for replicas tells no more than is safe without them.
    pub(super) fn needs_to_tell(
        &mut self,
        left: Millis,
        can_wait: bool,
        now: Time,
    ) -> (Millis, Counts) {
        let mut needs = self.needs_of(left, now);
        if can_wait {
            return (left, needs);
        }
        let ordinary = self.settings.ordinary();
        let is_broken = self.journal.failure.is_some() || self.window.failure.is_some();
        let left = match needs[Stage::Members as usize] > 0 || is_broken {
            true => left.min(ordinary),
            false => left,
        };
        needs = self.needs_of(left, now);
        needs[Stage::Quorum as usize] = 0;
        match self.promises.stage_of(&needs) {
            Some(_) if self.window.failure.is_some() => (0, Counts::default()),
            _ => (left, needs),
        }
    }

    /// The server has deleted a key whose TTL ran out. If a lock is granted there in the same
    /// command, the two writes become a transaction, which this server's AOF may drop.
    pub fn key_expired(&mut self, name: Name<'_>) {
        self.promises.expired = Some(name.into());
        self.promises.gate.until = Time::AT_ONCE;
    }

    /// Says whether a key has expired since the last call.
    pub fn take_expired_key(&mut self) -> bool {
        self.promises.expired.take().is_some()
    }
}

impl Transaction<'_, '_> {
    /// Call it after a change that may have made the owner's hold last longer.
    pub(super) fn keep(&mut self, key: KeyIndex, owner: &[u8]) {
        let hold = self.lock(key).and_then(|lock| lock.get(owner));
        if let Some((id, hold)) = self.keys[key].lock.zip(hold) {
            self.engine.keep(id, owner, hold, self.now);
        }
    }

    /// Holds back the reply that tells of a new hold, if anything must happen first.
    #[cold]
    pub(super) fn hold_grant_back(
        &mut self,
        (token, owner): (Token, &[u8]),
        names: Names,
        span: Millis,
        can_wait: bool,
    ) -> Option<PromiseId> {
        for name in &names {
            self.keep(self.index_of(name.get().key).expect("a grant's keys are open"), owner);
        }
        let needs = self.engine.needs_of(span, self.now.time);
        let expired = self.engine.promises.expired.as_ref().filter(|_| can_wait);
        let must_rewrite = expired.is_some_and(|name| self.open_index(name.get()).is_some());
        if !must_rewrite && self.engine.promises.stage_of(&needs).is_none() {
            return None;
        }
        let sequel = must_rewrite.then(|| Sequel {
            names: names.clone(),
            owner: owner.into(),
            token,
            then: Then::Rewrite,
        });
        if token != self.engine.promises.continued {
            let untold = Untold { names, owner: owner.into(), promises: 0 };
            self.engine.promises.untold.insert(token, untold);
        }
        self.engine.promise(needs, [token], sequel, self.now.time)
    }
}
