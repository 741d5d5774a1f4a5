//! `CHECK`, which changes nothing, but is a promise like any other.

use crate::codec::{self, Buffer};
use crate::request::Claim;
use crate::{Engine, LockId, Millis, Name, Now, PromiseId, Refusal};

pub struct Checked {
    pub left: Millis,
    /// What the reply must wait for, and a record that the replicas must get first. Without it, an
    /// old acknowledgement would do, and a replica's copy of the hold might end before ours.
    pub promise: Option<(PromiseId, Buffer)>,
}

impl Engine {
    /// A script cannot wait for replicas.
    pub fn check(
        &mut self,
        name: Name<'_>,
        id: Option<LockId>,
        claim: Claim<'_>,
        can_wait: bool,
        now: Now,
    ) -> Result<Checked, Refusal> {
        self.may_promise(0)?;
        let view = self.view(name, id, now.time);
        let (hold, mode) = (view.hold(claim)?, view.mode().expect("a hold has a lock"));
        self.may_vouch_for(&hold, now.time)?;
        let left = hold.ms_left(now.time);
        if !self.confirms() || !can_wait {
            // A script may act on a hold that is not confirmed yet, so that must stand.
            self.promises.untold.remove(&hold.token);
            return Ok(Checked { left, promise: None });
        }
        let record = codec::record_of(mode, [(claim.owner, hold)], now);
        Ok(Checked { left, promise: Some((self.promise([hold.token], now.time), record)) })
    }
}
