//! The latest final releases, so that a resend is not taken for a lost lock.

use crate::limits::REMEMBERED_RELEASES;
use crate::{Name, Token};
use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};

/// The token, and a keyed hash in place of the name and owner, which may be long.
type Receipt = (Token, u64);

#[derive(Default)]
pub struct Receipts {
    hasher: RandomState,
    oldest_first: VecDeque<Receipt>,
    known: BTreeSet<Receipt>,
}

impl Receipts {
    fn receipt(&self, name: Name<'_>, owner: &[u8], token: Token) -> Receipt {
        (token, self.hasher.hash_one((name, owner)))
    }

    pub fn remember(&mut self, name: Name<'_>, owner: &[u8], token: Token) {
        let receipt = self.receipt(name, owner, token);
        if !self.known.insert(receipt) {
            return;
        }
        if self.oldest_first.len() == REMEMBERED_RELEASES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.known.remove(&oldest);
        }
        self.oldest_first.push_back(receipt);
    }

    pub fn recall(&self, name: Name<'_>, owner: &[u8], token: Token) -> bool {
        self.known.contains(&self.receipt(name, owner, token))
    }
}
