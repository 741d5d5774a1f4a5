//! Leaving a level of a hold, on one key or on several.

use super::holds::step;
use super::transaction::{KeyIndex, Transaction};
use crate::request::Release;
use crate::{Change, Event, Hold, OpenKey, Refusal, Token};
use std::hash::{Hash, Hasher};

/// The token of a final release that may be sent again.
fn receipt(request: &Release<'_>) -> Option<Token> {
    request.claim.token.filter(|_| request.depth == Some(0))
}

/// What tells one release from another, beside its token: the database, the keys and the owner.
struct Identity<'a>(u32, &'a [OpenKey<'a>], &'a [u8]);

impl Hash for Identity<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.0, self.2).hash(hasher);
        self.1.iter().for_each(|open| open.key.hash(hasher));
    }
}

impl Transaction<'_, '_> {
    /// Returns the depth left.
    #[inline]
    pub fn release(&mut self, request: &Release<'_>) -> Result<u32, Refusal> {
        self.restore();
        let (key, owner) = (0, request.claim.owner);
        let hold = match self.view(key).hold(request.claim) {
            Ok(hold) => hold,
            Err(_) if self.released_before(request)[key] => return Ok(0),
            Err(refusal) => return Err(refusal),
        };
        let depth = step(hold.depth, hold.depth - 1, request.depth)?;
        if depth == 0 && hold.minimum == 0 && self.is_settled(key) {
            self.announce_override(key);
            if request.prefers_record || self.keys[key].has_changed() {
                self.commit(key, Change::End { owner });
            } else {
                // Nothing else will change, so the command says all that there is to say.
                self.apply(key, Change::End { owner });
                self.keys[key].verbatim = true;
            }
            self.note_end(key, owner, hold, Event::Released);
            self.remember(request);
        } else if self.leave(key, request, hold, depth) {
            self.remember(request);
            self.settle(key);
        }
        Ok(depth)
    }

    /// Releases whichever of the keys the owner holds. Returns the depth left on each.
    pub fn release_all(&mut self, request: &Release<'_>) -> Result<Vec<Option<u32>>, Refusal> {
        self.restore();
        let plan = |key| {
            let hold = self.view(key).hold(request.claim).ok();
            hold.map(|hold| Ok((hold, step(hold.depth, hold.depth - 1, request.depth)?)))
                .transpose()
        };
        let plans = self.all_keys().map(plan).collect::<Result<Vec<_>, Refusal>>()?;
        let (mut ended, released_before) = (Vec::new(), self.released_before(request));
        let depths = plans.into_iter().enumerate().map(|(key, plan)| {
            let Some((hold, depth)) = plan else {
                return released_before[key].then_some(0);
            };
            ended.extend(self.leave(key, request, hold, depth).then_some(key));
            Some(depth)
        });
        let depths: Vec<_> = depths.collect();
        if !ended.is_empty() && self.remember(request) && depths.contains(&None) {
            self.engine
                .receipts
                .restrict_latest(&Vec::from_iter(depths.iter().map(Option::is_some)));
        }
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
        } else if depth < hold.depth {
            self.update(key, owner, Hold { depth, ..hold });
        }
        depth == 0
    }

    /// Says whether the release is one that gets a receipt.
    #[inline(always)]
    fn remember(&mut self, request: &Release<'_>) -> bool {
        let Some(token) = receipt(request) else { return false };
        self.engine.receipts.remember(Identity(self.db, self.keys, request.claim.owner), token);
        true
    }

    /// For each key, whether this very request has released it already.
    #[cold]
    fn released_before(&self, request: &Release<'_>) -> Vec<bool> {
        let identity = Identity(self.db, self.keys, request.claim.owner);
        let earlier = receipt(request).and_then(|it| self.engine.receipts.recall(identity, it));
        self.all_keys().map(|key| earlier.as_ref().is_some_and(|released| released(key))).collect()
    }
}
