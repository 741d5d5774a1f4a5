//! One key as read-only commands see it. A lease that has run out is hidden here and never
//! removed, because these commands also run on replicas and while writes are paused.

use crate::request::Claim;
use crate::{Engine, Hold, Lock, LockId, Millis, Mode, Name, PromiseId, Refusal, Time, Waiter};

pub struct View<'a> {
    engine: &'a Engine,
    name: Name<'a>,
    /// Only a lock that somebody still holds.
    lock: Option<&'a Lock>,
    now: Time,
}

impl Engine {
    #[inline]
    pub fn view<'a>(&'a self, name: Name<'a>, id: Option<LockId>, now: Time) -> View<'a> {
        let lock = id.and_then(|id| self.table.get(id)).filter(|lock| now < lock.last_end());
        View { engine: self, name, lock, now }
    }

    /// Returns the time left, and what the reply must wait for if it `can_wait`.
    pub fn check(
        &mut self,
        name: Name<'_>,
        id: Option<LockId>,
        claim: Claim<'_>,
        can_wait: bool,
        now: Time,
    ) -> Result<(Millis, Option<PromiseId>), Refusal> {
        self.may_promise(0)?;
        let hold = self.view(name, id, now).hold(claim)?;
        self.may_vouch_for(&hold, now)?;
        let promise = (self.confirms() && can_wait).then(|| self.promise([hold.token], now));
        if promise.is_none() && !self.promises.untold.is_empty() {
            // A script has acted on the hold, so it must stand.
            self.promises.untold.remove(&hold.token);
        }
        Ok((hold.ms_left(now), promise))
    }
}

impl<'a> View<'a> {
    #[inline]
    pub(super) fn hold(&self, claim: Claim<'_>) -> Result<Hold, Refusal> {
        let lock = self.lock.ok_or(Refusal::NotHeldFree)?;
        let hold = lock
            .get(claim.owner)
            .filter(|hold| hold.is_live(self.now))
            .ok_or(Refusal::NotHeldTaken)?;
        if claim.token.is_none_or(|token| token == hold.token) {
            Ok(hold)
        } else {
            Err(Refusal::NotHeldToken)
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// `None` if the lock is free.
    pub fn mode(&self) -> Option<Mode> {
        self.lock.map(Lock::mode)
    }

    pub fn holder_count(&self) -> usize {
        self.lock.map_or(0, |lock| lock.live_count(self.now))
    }

    pub fn waiter_count(&self) -> usize {
        self.engine.queues.len_of(self.name)
    }

    pub fn holders(&self) -> impl Iterator<Item = (&'a [u8], Hold)> {
        self.lock.into_iter().flat_map(|lock| lock.holds_ending_after(self.now))
    }

    pub fn waiters(&self) -> impl Iterator<Item = &'a Waiter> {
        self.engine.queues.ids(self.name).map(|id| self.engine.waiter(id))
    }
}
