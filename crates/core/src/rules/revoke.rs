//! Breaking a lock safely: a hold gets no more time, and keeps what it was promised.

use super::transaction::Transaction;
use crate::incident::Subject;
use crate::limits::MAX_REVOKED;
use crate::request::{Caller, forbid};
use crate::{Cause, Hold, Millis, Refusal, Token};

impl Transaction<'_, '_> {
    /// Revokes the hold with this token, or every hold. Returns the time until their room is free.
    pub fn revoke(
        &mut self,
        token: Option<Token>,
        caller: Caller,
    ) -> Result<Option<Millis>, Refusal> {
        let (name, now) = (self.name(0), self.now.time);
        self.engine.may_keep(caller.can_wait, now)?;
        self.restore();
        let Some((id, lock)) = self.keys[0].lock.zip(self.lock(0)) else { return Ok(None) };
        forbid(
            token.is_none() && lock.hold_count() > MAX_REVOKED,
            "the lock has more than 10000 holds, so revoke them one by one, with TOKEN",
        )?;
        let holds = match token {
            Some(token) => Vec::from_iter(lock.with_token(token)),
            None => Vec::from_iter(lock.holds()),
        };
        let free_at = holds.iter().map(|it| it.1.frees_at()).fold(now, Ord::max);
        let live = holds.into_iter().filter(|it| it.1.is_live(now));
        let holds = Vec::from_iter(live.map(|(owner, hold)| (owner.to_vec(), hold)));
        if holds.is_empty() {
            return Ok(None);
        }
        for (owner, hold) in &holds {
            if !hold.is_revoked() {
                self.note_revocation(owner, hold);
            }
            // A resend writes it too, so that its reply waits for the replicas.
            self.update(0, owner, hold.revoked());
            self.engine.keep_as_long(id, owner, hold.revoked(), self.now);
        }
        if holds.iter().any(|it| !it.1.is_revoked()) {
            let places = self.engine.queues.places_for(name);
            places.into_iter().for_each(|places| self.engine.end_places(places, now));
        }
        let needs = self.engine.needs_of(self.engine.shortest_long_lease(), now);
        self.effects.promise = self.engine.promise(needs, [], None, now);
        // A predecessor may have promised more.
        Ok(Some(free_at.max(self.engine.grace_ends_at(name)).ms_from(now)))
    }

    fn note_revocation(&mut self, owner: &[u8], hold: &Hold) {
        let (name, now, engine) = (self.name(0), self.now.time, &mut *self.engine);
        engine.stats.revocations += 1;
        let subject = Subject { name, owner, token: Some(hold.token) };
        engine.log.add(subject, now.ms_since(hold.granted_at), Cause::Revoked, now);
        engine.watchdog.stop_hold(name, hold.token, &mut engine.schedule);
        engine.tell_holder(name, hold.token, Some(Refusal::NotHeldRevoked), now);
    }
}
