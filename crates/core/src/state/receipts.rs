//! The latest final releases, so that a resend is not taken for a lost lock.
//!
//! Every such release adds one, and few are ever looked for. So they go into a ring, where each
//! links to the one before it in its hash bucket, and nothing is ever removed or rehashed.

use crate::Token;
use crate::limits::REMEMBERED_RELEASES;
use foldhash::quality::RandomState;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

/// Receipts are numbered from 1, and 0 stands for none.
type Serial = u64;

#[derive(Clone, Copy)]
struct Receipt {
    /// Keyed, and of the token too. It stands in for the keys and the owner, which may be long.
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
    /// For a release that found only some of its keys held: a bit for each key that was.
    partial: BTreeMap<Serial, Box<[u8]>>,
}

/// Few enough to stay in the processor's cache.
const BUCKETS: usize = REMEMBERED_RELEASES / 8;

fn place(serial: Serial) -> usize {
    (serial - 1) as usize % REMEMBERED_RELEASES
}

impl Receipts {
    /// A command takes one receipt, however many keys it has.
    pub fn remember(&mut self, request: impl Hash, token: Token) {
        let hash = self.hasher.hash_one((request, token));
        self.buckets.resize(BUCKETS, 0);
        self.latest += 1;
        let previous = std::mem::replace(&mut self.buckets[hash as usize % BUCKETS], self.latest);
        let receipt = Receipt { hash, token, previous };
        match self.ring.get_mut(place(self.latest)) {
            Some(oldest) => *oldest = receipt,
            None => self.ring.push(receipt),
        }
    }

    /// The latest receipt is for the keys that are marked here, and not for the others.
    pub fn restrict_latest(&mut self, released: &[bool]) {
        self.partial = self.partial.split_off(&(self.forgotten() + 1));
        let pack = |marks: &[bool]| marks.iter().rfold(0, |byte, &mark| byte << 1 | u8::from(mark));
        self.partial.insert(self.latest, released.chunks(8).map(pack).collect());
    }

    fn forgotten(&self) -> Serial {
        self.latest - self.ring.len() as u64
    }

    /// If there was such a release, a test of whether it released the key with a given index.
    pub fn recall<R: Hash>(
        &self,
        request: R,
        token: Token,
    ) -> Option<impl Fn(usize) -> bool + use<'_, R>> {
        let hash = self.hasher.hash_one((request, token));
        let kept = |serial: Serial| (serial > self.forgotten()).then_some(serial);
        let first = kept(*self.buckets.get(hash as usize % BUCKETS)?);
        let serial = std::iter::successors(first, |&it| kept(self.ring[place(it)].previous))
            .find(|&it| (self.ring[place(it)].hash, self.ring[place(it)].token) == (hash, token))?;
        let bits = self.partial.get(&serial);
        Some(move |key: usize| bits.is_none_or(|bits| bits[key / 8] >> (key % 8) & 1 != 0))
    }
}
