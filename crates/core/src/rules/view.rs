//! One key as read-only commands see it. A lease that has run out is hidden here and never
//! removed, because these commands also run on replicas and while writes are paused.

use crate::owner::is_candidate;
use crate::request::Claim;
use crate::{Engine, Hold, Lock, LockId, Millis, Mode, Name, Refusal, Time, Waiter};

pub struct View<'a> {
    engine: &'a Engine,
    name: Name<'a>,
    /// Only a lock that still has some room taken.
    lock: Option<&'a Lock>,
    now: Time,
}

impl Engine {
    #[inline]
    pub fn view<'a>(&'a self, name: Name<'a>, id: Option<LockId>, now: Time) -> View<'a> {
        let lock = id.and_then(|id| self.table.get(id)).filter(|lock| now < lock.last_end());
        View { engine: self, name, lock, now }
    }

    /// The locks that have waiters, longest wait first.
    pub fn contended(&self, now: Time) -> impl ExactSizeIterator<Item = View<'_>> {
        self.queues.by_arrival().map(move |name| self.view(name, self.queued_for(name), now))
    }

    /// The longest wait of a lock that is no election. Very many elections could hide it.
    pub fn longest_wait(&self, now: Time) -> Millis {
        let is_election =
            |it: &View<'_>| it.waiters().next().is_some_and(|it| is_candidate(&it.owner));
        self.contended(now)
            .take(10_000)
            .find(|it| !is_election(it))
            .map_or(0, |it| it.longest_wait())
    }

    /// The lock under a name that has a queue. The queue remembers it, so no key is opened.
    pub(super) fn queued_for(&self, name: Name<'_>) -> Option<LockId> {
        let is_there = |&id: &LockId| {
            !self.moved.is_missing(id) && self.table.get(id).is_some_and(|it| it.name() == name)
        };
        self.queues.last_seen(name).filter(is_there)
    }
}

impl<'a> View<'a> {
    #[inline]
    pub(super) fn hold(&self, claim: Claim<'_>) -> Result<Hold, Refusal> {
        let lock = self.lock.ok_or(Refusal::NotHeldFree)?;
        let hold = lock.get(claim.owner).ok_or(Refusal::NotHeldTaken)?;
        if !hold.is_live(self.now) {
            let is_kept = self.now < hold.frees_at();
            return Err(if is_kept { Refusal::NotHeldKept } else { Refusal::NotHeldTaken });
        }
        if claim.token.is_none_or(|token| token == hold.token) {
            Ok(hold)
        } else {
            Err(Refusal::NotHeldToken)
        }
    }

    /// The same, for a command that would tell its holder to go on.
    pub(super) fn renewable(&self, claim: Claim<'_>) -> Result<Hold, Refusal> {
        let hold = self.hold(claim)?;
        if hold.is_revoked() { Err(Refusal::NotHeldRevoked) } else { Ok(hold) }
    }

    pub fn name(&self) -> Name<'a> {
        self.name
    }

    pub fn longest_wait(&self) -> Millis {
        self.waiters().next().map_or(0, |first| self.now.ms_since(first.since))
    }

    /// Names a holder, if there is one, for a session's request that gets no grant.
    pub(super) fn timeout(&self) -> Option<Refusal> {
        // Enough for an owner with a label.
        const SHOWN_CHARACTERS: usize = 240;
        let (owner, _) = self.holders().next()?;
        let shown = owner.escape_ascii().take(SHOWN_CHARACTERS).map(char::from).collect();
        Some(Refusal::TimedOut(Some(shown)))
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// `None` if the lock is free.
    pub fn mode(&self) -> Option<Mode> {
        self.lock.map(Lock::mode)
    }

    pub fn holder_count(&self) -> usize {
        self.lock.map_or(0, |lock| lock.count_at(self.now))
    }

    pub fn waiter_count(&self) -> usize {
        self.engine.queues.len_of(self.name)
    }

    pub fn holders(&self) -> impl Iterator<Item = (&'a [u8], Hold)> {
        self.lock.into_iter().flat_map(|lock| lock.holds_at(self.now))
    }

    pub fn waiters(&self) -> impl Iterator<Item = &'a Waiter> {
        self.engine.queues.ids(self.name).map(|id| self.engine.waiter(id))
    }
}
