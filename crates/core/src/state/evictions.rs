//! Names whose lock was evicted. Its holders still believe in their leases, so the name is
//! withheld until those would have ended.
//!
//! Eviction must free memory, so only the first few are kept by name. Each of the others takes
//! eight bytes: part of a keyed hash, and a time in whole seconds.

use crate::name::ByName;
use crate::schedule::{Job, Schedule};
use crate::{Name, OwnedName, Time};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

/// For the notes that have names.
const NAMED_BYTES: usize = 32 << 10;
/// A named note's entries in two trees, beside its key.
const BYTES_PER_NAME: usize = 128;
/// With the fingerprint, this makes 42 bits of hash. A name that is taken for another by mistake
/// is busy for longer, and never granted twice.
const BUCKETS: u64 = 1 << 10;

#[derive(Clone, Copy)]
struct Note {
    fingerprint: u32,
    ends_at_second: u32,
}

impl Note {
    fn ends_at(self) -> Time {
        Time(0).plus_ms(u64::from(self.ends_at_second) * 1_000)
    }
}

/// A database, and the low bits of the hash.
type BucketId = (u32, u16);

pub struct Evictions {
    named: ByName<Time>,
    named_bytes: usize,
    hasher: RandomState,
    /// Each in order of fingerprint.
    buckets: BTreeMap<BucketId, Vec<Note>>,
    bucket_bytes: usize,
    /// When the last note in a bucket ends.
    hashed_until: Time,
    count: usize,
    /// Where the search for notes that have ended goes on, and when.
    cursor: BucketId,
    due: Time,
}

impl Default for Evictions {
    fn default() -> Self {
        let (named, hasher, buckets, cursor) = Default::default();
        Self {
            named,
            named_bytes: 0,
            hasher,
            buckets,
            bucket_bytes: 0,
            hashed_until: Time::AT_ONCE,
            count: 0,
            cursor,
            due: Time::NEVER,
        }
    }
}

impl Evictions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.named_bytes + self.bucket_bytes
    }

    #[inline]
    pub fn is_over(&self, budget: usize) -> bool {
        self.bucket_bytes > budget
    }

    pub fn hashed_until(&self) -> Time {
        self.hashed_until
    }

    /// The notes that have names, each with its end.
    pub fn named(&self) -> impl Iterator<Item = (OwnedName, Time)> {
        self.named.iter().map(|(name, &until)| (name, until))
    }

    fn locate(&self, name: Name<'_>) -> (BucketId, u32) {
        let hash = self.hasher.hash_one(name.key);
        ((name.db, (hash % BUCKETS) as u16), (hash >> 32) as u32)
    }

    /// [`Time::AT_ONCE`] if the name is not withheld.
    #[inline]
    pub fn withheld_until(&self, name: Name<'_>) -> Time {
        if self.is_empty() { Time::AT_ONCE } else { self.look_up(name) }
    }

    #[cold]
    fn look_up(&self, name: Name<'_>) -> Time {
        let (bucket, fingerprint) = self.locate(name);
        let hashed = self.buckets.get(&bucket).and_then(|notes| {
            let index = notes.binary_search_by_key(&fingerprint, |note| note.fingerprint).ok()?;
            Some(notes[index].ends_at())
        });
        hashed.max(self.named.get(name).copied()).unwrap_or(Time::AT_ONCE)
    }

    pub fn add(&mut self, name: Name<'_>, until: Time, schedule: &mut Schedule) {
        let until = until.max(self.withheld_until(name));
        self.remove_named(name, schedule);
        if self.named_bytes + BYTES_PER_NAME + name.key.len() > NAMED_BYTES {
            return self.add_hashed(name, until, schedule);
        }
        self.named_bytes += BYTES_PER_NAME + name.key.len();
        self.count += 1;
        let name = OwnedName::from(name);
        self.named.insert(name.clone(), until);
        schedule.add(until, Job::Announce(name));
    }

    fn add_hashed(&mut self, name: Name<'_>, until: Time, schedule: &mut Schedule) {
        let (bucket, fingerprint) = self.locate(name);
        let second = until.micros_since(Time(0)).div_ceil(1_000_000);
        let note = Note { fingerprint, ends_at_second: second.try_into().unwrap_or(u32::MAX) };
        self.edit_bucket(bucket, |notes| {
            match notes.binary_search_by_key(&fingerprint, |note| note.fingerprint) {
                Ok(index) => notes[index] = note,
                Err(index) => {
                    if notes.len() == notes.capacity() {
                        notes.reserve_exact(notes.len() / 8 + 1);
                    }
                    notes.insert(index, note);
                }
            }
        });
        self.hashed_until = self.hashed_until.max(note.ends_at());
        if note.ends_at() < self.due {
            schedule.move_to(&mut self.due, note.ends_at(), Job::ForgetEvictions);
        }
    }

    fn edit_bucket(&mut self, id: BucketId, edit: impl FnOnce(&mut Vec<Note>)) {
        let notes = self.buckets.entry(id).or_default();
        let (len, capacity) = (notes.len(), notes.capacity());
        edit(notes);
        self.count = self.count + notes.len() - len;
        self.bucket_bytes += notes.capacity() * size_of::<Note>();
        self.bucket_bytes -= capacity * size_of::<Note>();
        if notes.is_empty() {
            self.buckets.remove(&id);
        }
        if self.buckets.is_empty() {
            self.hashed_until = Time::AT_ONCE;
        }
    }

    /// Removes the name's note if it has a name and has ended, and says whether it did.
    pub fn take_ended(&mut self, name: Name<'_>, now: Time, schedule: &mut Schedule) -> bool {
        let has_ended = self.named.get(name).is_some_and(|&until| until <= now);
        if has_ended {
            self.remove_named(name, schedule);
        }
        has_ended
    }

    fn remove_named(&mut self, name: Name<'_>, schedule: &mut Schedule) {
        if let Some(until) = self.named.remove(name) {
            schedule.remove(until, Job::Announce(name.into()));
            self.named_bytes -= BYTES_PER_NAME + name.key.len();
            self.count -= 1;
        }
    }

    /// Removes what has ended from one bucket, and schedules the next.
    pub fn forget_some(&mut self, now: Time, schedule: &mut Schedule) {
        let next = self.buckets.range(self.cursor..).next().map(|(&id, _)| id);
        self.cursor = next.map_or((0, 0), |(db, bucket)| (db, bucket + 1));
        let due = match next {
            Some(id) => {
                self.edit_bucket(id, |notes| {
                    notes.retain(|note| now < note.ends_at());
                    notes.shrink_to_fit();
                });
                now
            }
            None if self.buckets.is_empty() => Time::NEVER,
            // A rest of a microsecond a note keeps the cost far below one per cent.
            None => now.plus_ms(1_000).plus_micros(self.count as u64),
        };
        schedule.move_to(&mut self.due, due, Job::ForgetEvictions);
    }

    /// Forgets one database, or all of them.
    pub fn clear(&mut self, db: Option<u32>, schedule: &mut Schedule) {
        let is_cleared = |other: u32| db.is_none_or(|db| db == other);
        let names: Vec<_> = self.named().filter(|(name, _)| is_cleared(name.get().db)).collect();
        names.iter().for_each(|(name, _)| self.remove_named(name.get(), schedule));
        let buckets: Vec<_> = self.buckets.keys().copied().filter(|id| is_cleared(id.0)).collect();
        buckets.into_iter().for_each(|id| self.edit_bucket(id, |notes| *notes = Vec::new()));
    }
}
