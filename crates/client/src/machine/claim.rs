//! One acquisition's commands, each in the form that is safe to resend.

use super::terms::Terms;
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

/// How an acquire takes a place in the queue, and for how long.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    None,
    Queue(Duration, &'a str),
    Keep(Duration),
}

impl Claim {
    pub(super) fn new(terms: Arc<Terms>, owner: String) -> Arc<Self> {
        Arc::new(Self { slot: Slot::for_key(&terms.keys[0]), terms, owner })
    }

    pub(super) fn acquire(&self, place: Place<'_>) -> Cmd {
        let Terms { shared, limit, weight, min_hold, max_hold, holding, .. } = &*self.terms;
        let mut command = self.on_all_keys("DLOCK.ACQUIRE", "DLOCK.MACQUIRE");
        command
            .arg(millis(self.terms.lease()))
            .arg(shared.then_some("SHARED"))
            .arg(limit.map(|limit| ("LIMIT", limit)))
            .arg(weight.filter(|&weight| weight > 1).map(|weight| ("WEIGHT", weight)))
            .arg((!min_hold.is_zero()).then(|| ("MINHOLD", millis(*min_hold))))
            .arg(max_hold.map(|cap| ("MAXHOLD", millis(cap))))
            .arg((!holding.is_empty()).then_some(("HOLDING", holding.len(), holding)));
        match place {
            Place::None => &mut command,
            Place::Queue(time, channel) => command.arg(("QUEUE", millis(time), channel)),
            Place::Keep(time) => command.arg(("KEEP", millis(time))),
        }
        .arg("IDEMPOTENT");
        command
    }

    pub(super) fn renew(&self, token: u64) -> Cmd {
        let mut command = self.on_all_keys("DLOCK.RENEW", "DLOCK.MRENEW");
        command.arg(millis(self.terms.lease())).arg(("TOKEN", token));
        command
    }

    pub(super) fn reenter(&self, token: u64, depth: u32) -> Cmd {
        let mut command = self.on_first_key("DLOCK.REENTER");
        command.arg(("TOKEN", token)).arg(("DEPTH", depth));
        command
    }

    pub(super) fn release(&self, token: Option<u64>, depth: Option<u32>) -> Cmd {
        let mut command = self.on_all_keys("DLOCK.RELEASE", "DLOCK.MRELEASE");
        command.arg(token.map(|token| ("TOKEN", token))).arg(depth.map(|depth| ("DEPTH", depth)));
        command
    }

    /// One key is enough to end a wait for several.
    pub(super) fn cancel(&self) -> Cmd {
        self.on_first_key("DLOCK.CANCEL")
    }

    fn on_first_key(&self, name: &str) -> Cmd {
        let mut command = Cmd::with_capacity(12, 256);
        command.arg(name).arg(&self.terms.keys[0][..]).arg(&self.owner);
        command
    }

    fn on_all_keys(&self, for_one: &str, for_several: &str) -> Cmd {
        let keys = &self.terms.keys;
        if keys.len() == 1 {
            return self.on_first_key(for_one);
        }
        let mut command = redis::cmd(for_several);
        command.arg(keys.len()).arg(keys).arg(&self.owner);
        command
    }
}

/// The server takes no time of 0.
fn millis(time: Duration) -> u64 {
    (time.as_millis() as u64).max(1)
}
