//! Names that lost their lock to `DEL`, `RENAME` or the like, and have not been announced as free.

use crate::ids::Places;
use crate::incident::Subject;
use crate::name::ByName;
use crate::schedule::{Job, Schedule};
use crate::{Lock, Name, OwnedName, Time, Token};

/// What is remembered of the lock.
#[derive(Clone)]
pub struct Overridden {
    /// Of the hold that would have ended first.
    pub owner: Vec<u8>,
    pub token: Token,
    pub granted_at: Time,
    pub holders: usize,
    pub leases_end: Time,
    /// The places that were kept for it then.
    pub(crate) places: Option<Places>,
}

impl Overridden {
    pub(crate) fn subject<'a>(&'a self, name: Name<'a>) -> Subject<'a> {
        Subject { name, owner: &self.owner, token: Some(self.token) }
    }
}

pub struct Overrides {
    unannounced: ByName<Overridden>,
    /// The database of the latest. It may prove to be an eviction, so it is kept without
    /// allocating: the server evicts until memory comes back.
    latest_db: Option<u32>,
    latest_key: Vec<u8>,
    latest: Overridden,
}

impl Default for Overrides {
    fn default() -> Self {
        let (granted_at, leases_end) = (Time::AT_ONCE, Time::AT_ONCE);
        let (owner, token, holders, places) = Default::default();
        let latest = Overridden { owner, token, granted_at, holders, leases_end, places };
        Self { unannounced: ByName::default(), latest_db: None, latest_key: Vec::new(), latest }
    }
}

impl Overrides {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.latest_db.is_none() && self.unannounced.is_empty()
    }

    pub fn add(
        &mut self,
        name: Name<'_>,
        lock: &Lock,
        places: Option<Places>,
        schedule: &mut Schedule,
    ) {
        self.file_latest(schedule);
        self.latest_db = Some(name.db);
        name.key.clone_into(&mut self.latest_key);
        let (owner, hold) = lock.holds().next().expect("a lock has a hold");
        owner.clone_into(&mut self.latest.owner);
        (self.latest.token, self.latest.granted_at) = (hold.token, hold.granted_at);
        (self.latest.holders, self.latest.leases_end) = (lock.hold_count(), lock.last_end());
        self.latest.places = places;
        schedule.add_at_once(Job::FileOverride);
    }

    pub fn file_latest(&mut self, schedule: &mut Schedule) {
        if let Some(db) = self.latest_db.take() {
            let name = OwnedName::from(Name { db, key: &std::mem::take(&mut self.latest_key) });
            self.unannounced.insert(name.clone(), self.latest.clone());
            schedule.add_at_once(Job::Announce(name));
        }
    }

    /// Takes the latest back, if it has this name.
    pub fn take_latest(&mut self, name: Name<'_>) -> Option<&Overridden> {
        let db = self.latest_db.take_if(|db| *db == name.db && self.latest_key == name.key);
        db.map(|_| &self.latest)
    }

    pub fn take(&mut self, name: Name<'_>) -> Option<Overridden> {
        let earlier = self.unannounced.remove(name);
        self.take_latest(name).cloned().or(earlier)
    }
}
