//! The holds on one key. It stores them and decides nothing.

use crate::packed::{narrow, widen};
use crate::{Hold, Mode, Name, OwnedName, Time, Token};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Never empty. It remembers its name, so that the timer can find its key.
pub struct Lock(Holders);

// A page of these fills one of jemalloc's size classes exactly.
const _: () = assert!(size_of::<Option<Lock>>() <= 56);

enum Holders {
    One(One),
    Many(Box<Many>),
}

/// The usual lock, in one allocation.
struct One {
    /// The database number, the key and the owner.
    text: Box<[u8]>,
    owner_len: u16,
    mode: Mode,
    hold: PackedHold,
}

/// A shared lock that has had a second holder.
struct Many {
    name: OwnedName,
    by_owner: BTreeMap<Arc<[u8]>, Hold>,
    by_end: BTreeSet<(Time, Token, Arc<[u8]>)>,
    owner_bytes: usize,
}

impl Lock {
    pub(crate) fn new(name: Name<'_>, mode: Mode, owner: &[u8], hold: Hold) -> Self {
        let mut text = Vec::with_capacity(One::DB_BYTES + name.key.len() + owner.len());
        text.extend_from_slice(&name.db.to_ne_bytes());
        text.extend_from_slice(name.key);
        text.extend_from_slice(owner);
        Self(Holders::One(One {
            text: text.into(),
            owner_len: owner.len() as u16,
            mode,
            hold: hold.into(),
        }))
    }

    pub fn name(&self) -> Name<'_> {
        match &self.0 {
            Holders::One(one) => one.name(),
            Holders::Many(many) => many.name.get(),
        }
    }

    pub fn mode(&self) -> Mode {
        match &self.0 {
            Holders::One(one) => one.mode,
            Holders::Many(_) => Mode::Shared,
        }
    }

    /// Counts holds that have run out and are not yet removed, too.
    pub fn hold_count(&self) -> usize {
        match &self.0 {
            Holders::One(_) => 1,
            Holders::Many(many) => many.by_owner.len(),
        }
    }

    pub(crate) fn get(&self, owner: &[u8]) -> Option<Hold> {
        match &self.0 {
            Holders::One(one) => (one.owner() == owner).then(|| one.hold.unpack()),
            Holders::Many(many) => many.by_owner.get(owner).copied(),
        }
    }

    /// Every hold, soonest end first.
    pub fn holds(&self) -> impl Iterator<Item = (&[u8], Hold)> {
        self.holds_ending_after(Time::AT_ONCE)
    }

    pub(crate) fn holds_ending_after(&self, time: Time) -> impl Iterator<Item = (&[u8], Hold)> {
        let (one, many) = match &self.0 {
            Holders::One(one) => (Some((one.owner(), one.hold.unpack())), None),
            Holders::Many(many) => (None, Some(many)),
        };
        let many = many.into_iter().flat_map(move |many| {
            let later = many.by_end.range((time.plus_micros(1), 0, Arc::default())..);
            later.map(|(_, _, owner)| (&**owner, many.by_owner[owner]))
        });
        one.filter(|(_, hold)| hold.is_live(time)).into_iter().chain(many)
    }

    pub(crate) fn live_count(&self, now: Time) -> usize {
        match &self.0 {
            Holders::One(one) => usize::from(now < one.hold.ends_at()),
            Holders::Many(many) => {
                many.by_end.len() - many.by_end.iter().take_while(|entry| entry.0 <= now).count()
            }
        }
    }

    pub(crate) fn first_end(&self) -> Time {
        match &self.0 {
            Holders::One(one) => one.hold.ends_at(),
            Holders::Many(many) => many.by_end.first().map_or(Time::AT_ONCE, |entry| entry.0),
        }
    }

    pub(crate) fn last_end(&self) -> Time {
        match &self.0 {
            Holders::One(one) => one.hold.ends_at(),
            Holders::Many(many) => many.by_end.last().map_or(Time::AT_ONCE, |entry| entry.0),
        }
    }

    /// Adds or replaces the owner's hold. Only a shared lock may gain an owner.
    pub(crate) fn put(&mut self, owner: &[u8], hold: Hold) {
        match &mut self.0 {
            Holders::One(one) if one.owner() == owner => one.hold = hold.into(),
            Holders::One(one) => {
                assert_eq!(one.mode, Mode::Shared, "a second holder of an exclusive lock");
                let (by_owner, by_end) = Default::default();
                let mut many = Many { name: one.name().into(), by_owner, by_end, owner_bytes: 0 };
                many.put(one.owner(), one.hold.unpack());
                many.put(owner, hold);
                self.0 = Holders::Many(Box::new(many));
            }
            Holders::Many(many) => many.put(owner, hold),
        }
    }

    /// Removes a hold other than the last, which goes with the lock itself.
    pub(crate) fn remove(&mut self, owner: &[u8]) {
        if let Holders::Many(many) = &mut self.0 {
            many.remove(owner);
        }
    }

    pub(crate) fn rename(&mut self, name: Name<'_>) {
        match &mut self.0 {
            Holders::One(one) => *self = Self::new(name, one.mode, one.owner(), one.hold.unpack()),
            Holders::Many(many) => many.name = name.into(),
        }
    }

    pub(crate) fn age_by(&mut self, micros: i64) {
        match &mut self.0 {
            Holders::One(one) => one.hold = one.hold.unpack().older_by(micros).into(),
            Holders::Many(many) => {
                for (owner, hold) in many.by_owner.clone() {
                    many.put(&owner, hold.older_by(micros));
                }
            }
        }
    }

    /// An estimate, in constant time.
    pub fn memory_usage(&self) -> usize {
        /// An entry in each tree, at the usual fill, and the owner's reference counts.
        const BYTES_PER_HOLDER: usize = 192;
        size_of::<Self>()
            + match &self.0 {
                Holders::One(one) => one.text.len(),
                Holders::Many(many) => {
                    let holders = many.owner_bytes + many.by_owner.len() * BYTES_PER_HOLDER;
                    size_of::<Many>() + many.name.get().key.len() + holders
                }
            }
    }
}

impl One {
    const DB_BYTES: usize = size_of::<u32>();

    fn owner_start(&self) -> usize {
        self.text.len() - usize::from(self.owner_len)
    }

    fn name(&self) -> Name<'_> {
        let (db, key) =
            self.text[..self.owner_start()].split_first_chunk().expect("a database number");
        Name { db: u32::from_ne_bytes(*db), key }
    }

    fn owner(&self) -> &[u8] {
        &self.text[self.owner_start()..]
    }
}

impl Many {
    fn put(&mut self, owner: &[u8], hold: Hold) {
        let owner = self.remove(owner).unwrap_or_else(|| owner.into());
        self.owner_bytes += owner.len();
        self.by_end.insert((hold.ends_at, hold.token, owner.clone()));
        self.by_owner.insert(owner, hold);
    }

    fn remove(&mut self, owner: &[u8]) -> Option<Arc<[u8]>> {
        let (owner, hold) = self.by_owner.remove_entry(owner)?;
        self.owner_bytes -= owner.len();
        self.by_end.take(&(hold.ends_at, hold.token, owner)).map(|(_, _, owner)| owner)
    }
}

/// A [`Hold`] in 36 bytes rather than 56.
struct PackedHold {
    token: [u8; 7],
    depth: [u8; 3],
    lease: [u8; 5],
    cap: [u8; 5],
    granted_at: [u8; 8],
    ends_at: [u8; 8],
}

impl From<Hold> for PackedHold {
    fn from(hold: Hold) -> Self {
        Self {
            token: narrow(hold.token),
            depth: narrow(hold.depth.into()),
            lease: narrow(hold.lease),
            cap: narrow(hold.cap.unwrap_or(0)),
            granted_at: hold.granted_at.0.to_ne_bytes(),
            ends_at: hold.ends_at.0.to_ne_bytes(),
        }
    }
}

impl PackedHold {
    fn ends_at(&self) -> Time {
        Time(i64::from_ne_bytes(self.ends_at))
    }

    fn unpack(&self) -> Hold {
        Hold {
            token: widen(self.token),
            depth: widen(self.depth) as u32,
            lease: widen(self.lease),
            cap: Some(widen(self.cap)).filter(|&cap| cap > 0),
            granted_at: Time(i64::from_ne_bytes(self.granted_at)),
            ends_at: self.ends_at(),
        }
    }
}
