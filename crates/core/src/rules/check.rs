//! `CHECK`, which changes nothing, but is a promise like any other.

use crate::codec::{self, Buffer};
use crate::request::Claim;
use crate::{Engine, LockId, Millis, Name, Now, PromiseId, Refusal};

pub struct Checked {
    pub left: Millis,
    /// What the reply must wait for.
    pub promise: Option<PromiseId>,
    /// What the replicas must get first, for a confirmed hold. Without it, an old acknowledgement
    /// would do, and a replica's copy of the hold might end before ours.
    pub record: Option<Buffer>,
}

impl Engine {
    /// In `MULTI` or a script it guards writes to this same server, which are lost whenever the
    /// hold is. So it works there even if no time may be promised, and then replies 0.
    pub fn check(
        &mut self,
        name: Name<'_>,
        id: Option<LockId>,
        claim: Claim<'_>,
        can_wait: bool,
        now: Now,
    ) -> Result<Checked, Refusal> {
        let right = self.may_promise(0, can_wait, now.time);
        right.clone().or_else(|refusal| if can_wait { Err(refusal) } else { Ok(()) })?;
        if self.journal.unrestored.get(name).is_some() {
            return Err(Refusal::GraceOnHold { left: self.grace.ms_left(now.time).max(1) });
        }
        let view = self.view(name, id, now.time);
        let (hold, mode) = (view.renewable(claim)?, view.mode().expect("a hold has a lock"));
        let left = match right.and_then(|()| self.may_vouch_for(name, &hold, now.time)) {
            Ok(()) => hold.ms_left(now.time),
            Err(refusal) if can_wait => return Err(refusal),
            Err(_) => 0,
        };
        if !can_wait {
            // A script may act on a hold that is not confirmed yet, so that must stand.
            self.promises.untold.remove(&hold.token);
        }
        let (left, needs) = match left == 0 || self.is_covered(left, now.time) {
            true => (left, Default::default()),
            false => self.needs_to_tell(left, can_wait, now.time),
        };
        let promise = self.promise(needs, [hold.token], None, now.time);
        let record = promise.filter(|_| can_wait && self.confirms());
        Ok(Checked {
            left,
            promise,
            record: record.map(|_| codec::record_of(mode, [(claim.owner, hold)], now)),
        })
    }
}
