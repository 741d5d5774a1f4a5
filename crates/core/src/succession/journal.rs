//! The long holds, as a log of changes for the disk.

use super::testament::{frame, unframe};
use crate::codec::{self, Damage, Record};
use crate::name::ByName;
use crate::{Hold, LockId, Mode, Name, Now, Token};
use borsh::{BorshDeserialize, BorshSerialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(BorshSerialize, BorshDeserialize)]
enum Entry<Bytes> {
    /// A record of one hold, as the AOF would have it.
    Put {
        db: u32,
        key: Bytes,
        record: Bytes,
    },
    End {
        db: u32,
        key: Bytes,
        owner: Bytes,
        token: Token,
    },
    /// Every hold of the key has ended.
    Delete {
        db: u32,
        key: Bytes,
    },
    Flush {
        db: u32,
    },
}

/// The records of one lock's holds, by owner.
pub type Records = BTreeMap<Vec<u8>, (Token, Vec<u8>)>;

#[derive(Default)]
pub struct Journal {
    /// The locks that have had a long hold. Every later change to them is an entry.
    pub marked: BTreeSet<LockId>,
    /// The entries that have yet to go to the disk, and whether the file is emptied before them.
    pub unsent: Vec<u8>,
    pub clears: bool,
    /// The number of the batch that those will be.
    pub batch: u64,
    /// The batch with the latest long hold.
    pub needed_batch: u64,
    pub has_entries: bool,
    /// The file lacks holds that this server did not grant, until it has this batch.
    pub whole_from: Option<u64>,
    /// What the file had at the start, and the keys do not have yet.
    pub unrestored: ByName<Records>,
    /// Why the file cannot be written.
    pub failure: Option<Box<str>>,
}

impl Journal {
    pub fn is_dirty(&self) -> bool {
        self.clears || !self.unsent.is_empty()
    }

    fn add(&mut self, entry: Entry<&[u8]>) {
        self.batch += u64::from(!self.is_dirty());
        self.has_entries = true;
        entry.serialize(&mut self.unsent).expect("writing to memory");
    }

    pub fn put(
        &mut self,
        Name { db, key }: Name<'_>,
        mode: Mode,
        owner: &[u8],
        hold: Hold,
        now: Now,
    ) {
        self.add(Entry::Put { db, key, record: &codec::record_of(mode, [(owner, hold)], now) });
    }

    pub fn end(&mut self, Name { db, key }: Name<'_>, owner: &[u8], token: Token) {
        self.add(Entry::End { db, key, owner, token });
    }

    pub fn delete(&mut self, Name { db, key }: Name<'_>) {
        if self.has_entries {
            self.add(Entry::Delete { db, key });
        }
    }

    /// Forgets one database, or all.
    pub fn flush(&mut self, db: Option<u32>) {
        self.unrestored.clear(db);
        match db {
            _ if !self.has_entries => {}
            Some(db) => self.add(Entry::Flush { db }),
            None => {
                self.batch += u64::from(!self.is_dirty());
                (self.unsent, self.clears, self.has_entries) = (Vec::new(), true, false);
            }
        }
    }

    /// The unsent entries as the file has them.
    pub fn take_frame(&mut self) -> Vec<u8> {
        let entries = std::mem::take(&mut self.unsent);
        if entries.is_empty() { entries } else { frame(&entries) }
    }
}

/// What is left when a journal's entries have been applied.
#[derive(Default)]
pub struct KeptHolds(pub(super) ByName<Records>);

impl KeptHolds {
    /// Applies frames, and moves past each. It stops at one that cannot be read.
    pub fn read(&mut self, frames: &mut &[u8], now: Now) -> Result<(), Damage> {
        while !frames.is_empty() {
            let mut rest = *frames;
            let mut entries = unframe(&mut rest)?;
            while !entries.is_empty() {
                let entry =
                    Entry::deserialize(&mut entries).map_err(|_| Damage::Invalid("entry"))?;
                self.apply(entry, now)?;
            }
            *frames = rest;
        }
        Ok(())
    }

    fn apply(&mut self, entry: Entry<Vec<u8>>, now: Now) -> Result<(), Damage> {
        match entry {
            Entry::Put { db, key, record } => {
                let (name, (mode, owner, hold)) =
                    (Name { db, key: &key }, read_hold(&record, now)?);
                let others = self.0.remove(name).filter(|_| mode == Mode::Shared);
                let mut records = others.unwrap_or_default();
                records.remove(owner);
                if now.time < hold.frees_at() {
                    records.insert(owner.to_vec(), (hold.token, record));
                }
                self.store(name, records);
            }
            Entry::End { db, key, owner, token } => {
                let name = Name { db, key: &key };
                let mut records = self.0.remove(name).unwrap_or_default();
                if records.get(&owner).is_some_and(|kept| kept.0 == token) {
                    records.remove(&owner);
                }
                self.store(name, records);
            }
            Entry::Delete { db, key } => drop(self.0.remove(Name { db, key: &key })),
            Entry::Flush { db } => self.0.clear(Some(db)),
        }
        Ok(())
    }

    fn store(&mut self, name: Name<'_>, records: Records) {
        if !records.is_empty() {
            self.0.insert(name.into(), records);
        }
    }

    /// The shortest journal that has the same holds, a frame for each lock.
    pub fn frames(&self) -> impl Iterator<Item = Vec<u8>> {
        self.0.iter().map(|(name, records)| {
            let (Name { db, key }, mut journal) = (name.get(), Journal::default());
            records.values().for_each(|(_, record)| journal.add(Entry::Put { db, key, record }));
            journal.take_frame()
        })
    }
}

/// The hold in an entry's record, with the time that has passed taken off.
pub fn read_hold(record: &[u8], now: Now) -> Result<(Mode, &[u8], Hold), Damage> {
    match codec::read(record, now)? {
        Record::Holds { mode, holds, age_micros } => {
            Ok((mode, holds[0].0, holds[0].1.older_by(age_micros)))
        }
        Record::End(_) => Err(Damage::Invalid("kind")),
    }
}
