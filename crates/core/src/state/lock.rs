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
    /// The database number, the key, the owner, and any weight and minimum time.
    text: Box<[u8]>,
    owner_len: u16,
    mode: Mode,
    is_plain: bool,
    hold: PackedHold,
}

/// A shared lock that has had a second holder.
struct Many {
    name: OwnedName,
    by_owner: BTreeMap<Arc<[u8]>, Hold>,
    by_end: BTreeSet<(Time, Token, Arc<[u8]>)>,
    /// Only once it has been crowded. It spares the search for deadlocks a walk over every hold.
    by_token: Option<BTreeSet<(Token, Arc<[u8]>)>>,
    owner_bytes: usize,
    /// Of all the holds. It has room for any that a stored record may bring.
    weight: u128,
    /// No minimum time ends later.
    minimums_end: Time,
}

impl Lock {
    #[inline(always)]
    pub(crate) fn new(name: Name<'_>, mode: Mode, owner: &[u8], hold: Hold) -> Self {
        let is_plain = hold.is_plain();
        let extra = if is_plain { 0 } else { One::EXTRA_BYTES };
        let mut text = Vec::with_capacity(One::DB_BYTES + name.key.len() + owner.len() + extra);
        text.extend_from_slice(&name.db.to_ne_bytes());
        text.extend_from_slice(name.key);
        text.extend_from_slice(owner);
        if !is_plain {
            text.extend_from_slice(&narrow::<8>(hold.weight));
            text.extend_from_slice(&narrow::<8>(hold.minimum));
        }
        Self(Holders::One(One {
            text: text.into(),
            owner_len: owner.len() as u16,
            mode,
            is_plain,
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

    #[inline(always)]
    pub(crate) fn get(&self, owner: &[u8]) -> Option<Hold> {
        match &self.0 {
            Holders::One(one) => (one.owner() == owner).then(|| one.hold()),
            Holders::Many(many) => many.by_owner.get(owner).copied(),
        }
    }

    #[inline(always)]
    pub(crate) fn has(&self, owner: &[u8]) -> bool {
        match &self.0 {
            Holders::One(one) => one.owner() == owner,
            Holders::Many(many) => many.by_owner.contains_key(owner),
        }
    }

    pub(crate) fn weight(&self) -> u64 {
        match &self.0 {
            Holders::One(one) => one.hold().weight,
            Holders::Many(many) => many.weight.try_into().unwrap_or(u64::MAX),
        }
    }

    fn split(&self) -> (Option<&One>, Option<&Many>) {
        match &self.0 {
            Holders::One(one) => (Some(one), None),
            Holders::Many(many) => (None, Some(many)),
        }
    }

    /// Every hold, soonest end first.
    pub fn holds(&self) -> impl Iterator<Item = (&[u8], Hold)> {
        let (one, many) = self.split();
        let many = many.into_iter().flat_map(|many| {
            many.by_end.iter().map(|(_, _, owner)| (&**owner, many.by_owner[owner]))
        });
        one.map(|one| (one.owner(), one.hold())).into_iter().chain(many)
    }

    pub(crate) fn holds_in_any_order(&self) -> impl Iterator<Item = Hold> {
        let (one, many) = self.split();
        one.map(One::hold)
            .into_iter()
            .chain(many.into_iter().flat_map(|many| many.by_owner.values().copied()))
    }

    /// Whether [`Self::with_token`] has an index.
    pub(crate) fn is_crowded(&self) -> bool {
        self.split().1.is_some_and(|many| many.by_token.is_some())
    }

    pub(crate) fn with_token(&self, token: Token) -> Option<(&[u8], Hold)> {
        let Some((many, by_token)) =
            self.split().1.and_then(|it| Some((it, it.by_token.as_ref()?)))
        else {
            return self.holds().find(|it| it.1.token == token);
        };
        let (_, owner) =
            by_token.range((token, Arc::default())..).next().filter(|it| it.0 == token)?;
        Some((owner, many.by_owner[owner]))
    }

    /// The holds that take room at `now`, as they will be once those that have run out are dealt with.
    pub(crate) fn holds_at(&self, now: Time) -> impl Iterator<Item = (&[u8], Hold)> {
        let (one, many) = self.split();
        let many = many.into_iter().flat_map(move |many| {
            let from = if now < many.minimums_end { Time::AT_ONCE } else { now.plus_micros(1) };
            let holds = many.by_end.range((from, 0, Arc::default())..);
            holds.map(|(_, _, owner)| (&**owner, many.by_owner[owner]))
        });
        let holds = one.map(|one| (one.owner(), one.hold())).into_iter().chain(many);
        holds.filter_map(move |(owner, hold)| {
            Some((owner, if now < hold.ends_at { hold } else { hold.remainder(now)? }))
        })
    }

    pub(crate) fn count_at(&self, now: Time) -> usize {
        match &self.0 {
            Holders::One(one) => usize::from(now < one.hold().frees_at()),
            Holders::Many(many) => {
                let ended = many.by_end.iter().take_while(|entry| entry.0 <= now);
                let is_free =
                    |owner| many.minimums_end <= now || many.by_owner[owner].frees_at() <= now;
                many.by_end.len() - ended.filter(|entry| is_free(&entry.2)).count()
            }
        }
    }

    pub(crate) fn first_end(&self) -> Time {
        match &self.0 {
            Holders::One(one) => one.hold.ends_at(),
            Holders::Many(many) => many.by_end.first().map_or(Time::AT_ONCE, |entry| entry.0),
        }
    }

    /// None of its holds was granted earlier. It costs a grant less than [`Self::first_grant`].
    #[inline]
    pub(crate) fn granted_since(&self) -> Time {
        match &self.0 {
            Holders::One(one) => Time(i64::from_ne_bytes(one.hold.granted_at)),
            Holders::Many(_) => Time::AT_ONCE,
        }
    }

    /// When its oldest hold was granted. A leader's does not count, nor one that only its minimum
    /// time keeps.
    pub(crate) fn first_grant(&self) -> Time {
        if self.split().0.is_some_and(|one| crate::owner::is_candidate(one.owner())) {
            return Time::NEVER;
        }
        let granted_at = |hold: Hold| (hold.depth > 0).then_some(hold.granted_at);
        let first = match self.split().1.and_then(|many| Some((many, many.by_token.as_ref()?))) {
            Some((many, by_token)) => {
                by_token.iter().take(Many::CROWD).find_map(|it| granted_at(many.by_owner[&it.1]))
            }
            None => self.holds_in_any_order().filter_map(granted_at).min(),
        };
        first.unwrap_or(Time::NEVER)
    }

    /// By when all of its room is free, if nobody renews.
    #[inline]
    pub(crate) fn last_end(&self) -> Time {
        match &self.0 {
            Holders::One(one) if one.is_plain => one.hold.ends_at(),
            Holders::One(one) => one.hold().frees_at(),
            Holders::Many(many) => {
                many.by_end.last().map_or(Time::AT_ONCE, |entry| entry.0).max(many.minimums_end)
            }
        }
    }

    /// Adds or replaces the owner's hold. Only a shared lock may gain an owner, and only one with a
    /// single holder may change its mode.
    pub(crate) fn put(&mut self, mode: Mode, owner: &[u8], hold: Hold) {
        match &mut self.0 {
            Holders::One(one) if one.owner() == owner && one.is_plain && hold.is_plain() => {
                (one.mode, one.hold) = (mode, hold.into())
            }
            Holders::One(one) if one.owner() == owner => {
                *self = Self::new(one.name(), mode, owner, hold)
            }
            Holders::One(one) => {
                assert_eq!(one.mode, Mode::Shared, "a second holder of an exclusive lock");
                let (by_owner, by_end, by_token, owner_bytes, weight) = Default::default();
                let (name, minimums_end) = (one.name().into(), Time::AT_ONCE);
                let mut many =
                    Many { name, by_owner, by_end, by_token, owner_bytes, weight, minimums_end };
                many.put(one.owner(), one.hold());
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
            Holders::One(one) => *self = Self::new(name, one.mode, one.owner(), one.hold()),
            Holders::Many(many) => many.name = name.into(),
        }
    }

    pub(crate) fn age_by(&mut self, micros: i64) {
        match &mut self.0 {
            Holders::One(one) => one.hold = one.hold().older_by(micros).into(),
            Holders::Many(many) => {
                many.minimums_end = Time::AT_ONCE;
                for (owner, hold) in many.by_owner.clone() {
                    many.put(&owner, hold.older_by(micros));
                }
            }
        }
    }

    /// An estimate, in constant time.
    pub fn memory_usage(&self) -> usize {
        /// An entry in each tree, at the usual fill, and the owner's reference counts.
        const BYTES_PER_HOLDER: usize = 216;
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

    const EXTRA_BYTES: usize = 2 * size_of::<u64>();

    fn owner_end(&self) -> usize {
        self.text.len() - if self.is_plain { 0 } else { Self::EXTRA_BYTES }
    }

    fn owner_start(&self) -> usize {
        self.owner_end() - usize::from(self.owner_len)
    }

    #[inline(always)]
    fn hold(&self) -> Hold {
        let hold = self.hold.unpack();
        match self.text[self.owner_end()..].as_chunks() {
            (&[weight, minimum], _) => {
                Hold { weight: widen::<8>(weight), minimum: widen(minimum), ..hold }
            }
            _ => hold,
        }
    }

    fn name(&self) -> Name<'_> {
        let (db, key) =
            self.text[..self.owner_start()].split_first_chunk().expect("a database number");
        Name { db: u32::from_ne_bytes(*db), key }
    }

    fn owner(&self) -> &[u8] {
        &self.text[self.owner_start()..self.owner_end()]
    }
}

impl Many {
    const CROWD: usize = 256;

    fn put(&mut self, owner: &[u8], hold: Hold) {
        let owner = self.remove(owner).unwrap_or_else(|| owner.into());
        self.owner_bytes += owner.len();
        self.weight += u128::from(hold.weight);
        if hold.minimum > 0 {
            self.minimums_end = self.minimums_end.max(hold.minimum_ends_at());
        }
        self.by_end.insert((hold.ends_at, hold.token, owner.clone()));
        if let Some(by_token) = &mut self.by_token {
            by_token.insert((hold.token, owner.clone()));
        }
        self.by_owner.insert(owner, hold);
        if self.by_token.is_none() && self.by_owner.len() > Self::CROWD {
            self.by_token = Some(self.by_end.iter().map(|it| (it.1, it.2.clone())).collect());
        }
    }

    fn remove(&mut self, owner: &[u8]) -> Option<Arc<[u8]>> {
        let (owner, hold) = self.by_owner.remove_entry(owner)?;
        self.owner_bytes -= owner.len();
        self.weight -= u128::from(hold.weight);
        if let Some(by_token) = &mut self.by_token {
            by_token.remove(&(hold.token, owner.clone()));
        }
        self.by_end.take(&(hold.ends_at, hold.token, owner)).map(|(_, _, owner)| owner)
    }
}

/// A plain [`Hold`] in 36 bytes.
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
            weight: 1,
            minimum: 0,
            granted_at: Time(i64::from_ne_bytes(self.granted_at)),
            ends_at: self.ends_at(),
        }
    }
}
