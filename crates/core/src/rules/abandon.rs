//! Giving up on a key, so that no request which is still on its way can take it.

use super::transaction::Transaction;
use crate::limits::MAX_ABANDONED;
use crate::request::Claim;
use crate::{Engine, Event, Hold, Name, Refusal, Time};

/// Its entries in two trees.
const BYTES_EACH: usize = 64;

impl Engine {
    /// Refuses the owner under these names for a while.
    pub fn refuse_owner<'a>(
        &mut self,
        names: impl ExactSizeIterator<Item = Name<'a>>,
        owner: &[u8],
        now: Time,
    ) -> Result<(), Refusal> {
        let most = MAX_ABANDONED.min(self.memory_share / BYTES_EACH);
        if self.abandoned.count() + names.len() > most {
            return Err(Refusal::TooMany { what: "abandoned owners", most: most as u64 });
        }
        names.for_each(|name| self.abandoned.add(name, owner, now, &mut self.schedule));
        Ok(())
    }
}

impl Transaction<'_, '_> {
    /// Ends the owner's wait, and its holds at any depth. Says whether there was any.
    pub fn abandon(&mut self, owner: &[u8]) -> bool {
        self.restore();
        let mut has_ended = false;
        for key in self.all_keys() {
            if let Some(id) = self.own_waiter(key, owner) {
                self.engine.cancel_wait(id, self.now.time, self.effects);
                has_ended = true;
            }
            if let Ok(hold) = self.view(key).hold(Claim { owner, token: None }) {
                // A job that was never told of its hold has not run.
                let is_untold = self.engine.promises.untold.contains_key(&hold.token);
                let minimum = if is_untold { 0 } else { hold.minimum };
                self.announce_override(key);
                self.end(key, owner, Hold { minimum, ..hold }, Event::Released);
                has_ended = true;
            }
        }
        self.settle_all();
        has_ended
    }
}
