//! Where a lock lives: a database and a key.

use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name<'a> {
    pub db: u32,
    pub key: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnedName {
    db: u32,
    key: Arc<[u8]>,
}

/// The keys of one request, each once: the first that was given, and then the others in byte order.
pub type Names = SmallVec<[OwnedName; 1]>;

impl OwnedName {
    pub fn get(&self) -> Name<'_> {
        Name { db: self.db, key: &self.key }
    }
}

impl From<Name<'_>> for OwnedName {
    fn from(name: Name<'_>) -> Self {
        Self { db: name.db, key: name.key.into() }
    }
}

/// A map that is searched without allocating. Trees, because a hash table stalls as it grows.
pub struct ByName<T>(BTreeMap<u32, BTreeMap<Arc<[u8]>, T>>);

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> ByName<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: Name<'_>) -> Option<&T> {
        self.0.get(&name.db)?.get(name.key)
    }

    pub fn get_mut(&mut self, name: Name<'_>) -> Option<&mut T> {
        self.0.get_mut(&name.db)?.get_mut(name.key)
    }

    pub fn insert(&mut self, name: OwnedName, value: T) {
        self.0.entry(name.db).or_default().insert(name.key, value);
    }

    pub fn remove(&mut self, name: Name<'_>) -> Option<T> {
        let keys = self.0.get_mut(&name.db)?;
        let value = keys.remove(name.key);
        if keys.is_empty() {
            self.0.remove(&name.db);
        }
        value
    }

    /// Forgets one database, or all.
    pub fn clear(&mut self, db: Option<u32>) {
        self.0.retain(|&other, _| db.is_some_and(|db| db != other));
    }

    pub fn iter(&self) -> impl Iterator<Item = (OwnedName, &T)> {
        self.0.iter().flat_map(|(&db, keys)| {
            keys.iter().map(move |(key, value)| (OwnedName { db, key: key.clone() }, value))
        })
    }

    /// The first name past `cursor`, or the very first.
    pub fn name_after(&self, cursor: Option<Name<'_>>) -> Option<OwnedName> {
        self.0.range(cursor.map_or(0, |name| name.db)..).find_map(|(&db, keys)| {
            let from = cursor
                .filter(|name| name.db == db)
                .map_or(Bound::Unbounded, |name| Bound::Excluded(name.key));
            let (key, _) = keys.range::<[u8], _>((from, Bound::Unbounded)).next()?;
            Some(OwnedName { db, key: key.clone() })
        })
    }
}
