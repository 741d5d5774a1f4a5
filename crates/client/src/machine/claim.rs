//! One acquisition's commands, each in the form that is safe to resend.

use super::terms::{Terms, YEAR};
use redis::Cmd;
use redis::cluster_routing::Slot;
use std::sync::Arc;
use std::time::Duration;

/// A request for a lock under an owner that is never used again.
pub(crate) struct Claim {
    pub terms: Arc<Terms>,
    pub owner: String,
    pub slot: Slot,
}

impl Claim {
    pub fn new(terms: Arc<Terms>, owner: String) -> Arc<Self> {
        Arc::new(Self { slot: Slot::for_key(&terms.keys[0]), terms, owner })
    }

    pub(super) fn acquire(&self, wait: Duration) -> Cmd {
        let Terms { shared, limit, weight, min_hold, max_hold, holding, .. } = &*self.terms;
        let mut command = self.on_all_keys("DLOCK.ACQUIRE", "DLOCK.MACQUIRE");
        command
            .arg((millis(self.terms.lease()), "IDEMPOTENT"))
            .arg((!wait.is_zero()).then(|| ("WAIT", millis(wait.min(YEAR)))))
            .arg(shared.then_some("SHARED"))
            .arg(limit.map(|limit| ("LIMIT", limit)))
            .arg(weight.map(|weight| ("WEIGHT", weight)))
            .arg((!min_hold.is_zero()).then(|| ("MINHOLD", millis(*min_hold))))
            .arg(max_hold.map(|cap| ("MAXHOLD", millis(cap))))
            .arg((!holding.is_empty()).then_some(("HOLDING", holding.len(), holding)));
        command
    }

    pub(super) fn renew(&self, token: u64) -> Cmd {
        let mut command = self.on_all_keys("DLOCK.RENEW", "DLOCK.MRENEW");
        command.arg((millis(self.terms.lease()), "TOKEN", token));
        command
    }

    pub(super) fn downgrade(&self, key_index: usize, token: u64) -> Cmd {
        let mut command = redis::cmd("DLOCK.DOWNGRADE");
        command.arg((&self.terms.keys[key_index][..], &self.owner, "TOKEN", token));
        command
    }

    pub(super) fn release(&self, token: u64) -> Cmd {
        let mut command = self.on_all_keys("DLOCK.RELEASE", "DLOCK.MRELEASE");
        command.arg(("TOKEN", token, "DEPTH", 0));
        command
    }

    pub(super) fn abandon(&self) -> Cmd {
        self.on_all_keys("DLOCK.ABANDON", "DLOCK.MABANDON")
    }

    fn on_all_keys(&self, for_one: &str, for_several: &str) -> Cmd {
        let mut command = Cmd::with_capacity(12, 256);
        match &self.terms.keys[..] {
            [key] => command.arg((for_one, &key[..], &self.owner)),
            keys => command.arg((for_several, keys.len(), keys, &self.owner)),
        };
        command
    }
}

/// It rounds up, so that no wait ends early.
fn millis(time: Duration) -> u64 {
    time.as_nanos().div_ceil(1_000_000) as u64
}
