//! The latest final releases, so that a resend is not taken for a lost lock.
//!
//! Every such release adds one, and few are ever looked for. So they go into a ring, where each
//! links to the one before it in its hash bucket, and nothing is ever removed or rehashed.

use crate::limits::REMEMBERED_RELEASES;
use crate::{Name, Token};
use foldhash::quality::RandomState;
use std::hash::BuildHasher;

/// Receipts are numbered from 1, and 0 stands for none.
type Serial = u64;

#[derive(Clone, Copy)]
struct Receipt {
    /// Keyed, and of the token too. It stands in for the name and owner, which may be long.
    hash: u64,
    token: Token,
    previous: Serial,
}

#[derive(Default)]
pub struct Receipts {
    hasher: RandomState,
    ring: Vec<Receipt>,
    /// The latest in each bucket. It is empty until the first receipt.
    buckets: Vec<Serial>,
    latest: Serial,
}

/// Few enough to stay in the processor's cache.
const BUCKETS: usize = REMEMBERED_RELEASES / 8;

fn place(serial: Serial) -> usize {
    (serial - 1) as usize % REMEMBERED_RELEASES
}

impl Receipts {
    pub fn remember(&mut self, name: Name<'_>, owner: &[u8], token: Token) {
        let hash = self.hasher.hash_one((name, owner, token));
        self.buckets.resize(BUCKETS, 0);
        self.latest += 1;
        let previous = std::mem::replace(&mut self.buckets[hash as usize % BUCKETS], self.latest);
        let receipt = Receipt { hash, token, previous };
        match self.ring.get_mut(place(self.latest)) {
            Some(oldest) => *oldest = receipt,
            None => self.ring.push(receipt),
        }
    }

    pub fn recall(&self, name: Name<'_>, owner: &[u8], token: Token) -> bool {
        let hash = self.hasher.hash_one((name, owner, token));
        let forgotten = self.latest - self.ring.len() as u64;
        let find = |serial: Serial| (serial > forgotten).then(|| self.ring[place(serial)]);
        let first = self.buckets.get(hash as usize % BUCKETS).and_then(|&serial| find(serial));
        std::iter::successors(first, |receipt| find(receipt.previous))
            .any(|receipt| (receipt.hash, receipt.token) == (hash, token))
    }
}
