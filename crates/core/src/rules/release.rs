//! Leaving a level of a hold, on one key or on several.

use super::holds::step;
use super::transaction::{KeyIndex, Transaction};
use crate::request::Release;
use crate::{Change, Event, Hold, Refusal, Token};

/// The token of a final release that may be sent again.
fn receipt(request: &Release<'_>) -> Option<Token> {
    request.claim.token.filter(|_| request.depth == Some(0))
}

impl Transaction<'_, '_> {
    /// Returns the depth left.
    #[inline]
    pub fn release(&mut self, request: &Release<'_>) -> Result<u32, Refusal> {
        let (key, owner) = (0, request.claim.owner);
        let hold = match self.view(key).hold(request.claim) {
            Ok(hold) => hold,
            Err(_) if self.is_resend(key, request) => return Ok(0),
            Err(refusal) => return Err(refusal),
        };
        let depth = step(hold.depth, hold.depth - 1, request.depth)?;
        if depth == 0 && hold.minimum == 0 && self.is_settled(key) {
            self.announce_override(key);
            if request.prefers_record {
                self.commit(key, Change::End { owner });
            } else {
                // Nothing else will change, so the command says all that there is to say.
                self.apply(key, Change::End { owner });
                self.keys[key].verbatim = true;
            }
            self.note_end(key, owner, hold, Event::Released);
            self.remember(key, request);
        } else if self.leave(key, request, hold, depth) {
            self.settle(key);
        }
        Ok(depth)
    }

    /// Releases whichever of the keys the owner holds. Returns the depth left on each.
    pub fn release_all(&mut self, request: &Release<'_>) -> Result<Vec<Option<u32>>, Refusal> {
        let plan = |key| {
            let hold = self.view(key).hold(request.claim).ok();
            hold.map(|hold| Ok((hold, step(hold.depth, hold.depth - 1, request.depth)?)))
                .transpose()
        };
        let plans = self.all_keys().map(plan).collect::<Result<Vec<_>, Refusal>>()?;
        let mut ended = Vec::new();
        let depths = plans.into_iter().enumerate().map(|(key, plan)| {
            let Some((hold, depth)) = plan else {
                return self.is_resend(key, request).then_some(0);
            };
            ended.extend(self.leave(key, request, hold, depth).then_some(key));
            Some(depth)
        });
        let depths = depths.collect();
        // Only now, so that a waiter for several of them finds them all free.
        ended.into_iter().for_each(|key| self.settle(key));
        Ok(depths)
    }

    /// Takes a hold to `depth`, and says whether that ended it.
    #[inline(never)]
    fn leave(&mut self, key: KeyIndex, request: &Release<'_>, hold: Hold, depth: u32) -> bool {
        let owner = request.claim.owner;
        if depth == 0 {
            self.announce_override(key);
            self.end(key, owner, hold, Event::Released);
            self.remember(key, request);
        } else if depth < hold.depth {
            self.update(key, owner, Hold { depth, ..hold });
        }
        depth == 0
    }

    #[inline]
    fn remember(&mut self, key: KeyIndex, request: &Release<'_>) {
        if let Some(token) = receipt(request) {
            self.engine.receipts.remember(self.name(key), request.claim.owner, token);
        }
    }

    fn is_resend(&self, key: KeyIndex, request: &Release<'_>) -> bool {
        let (name, owner) = (self.name(key), request.claim.owner);
        receipt(request).is_some_and(|token| self.engine.receipts.recall(name, owner, token))
    }
}
