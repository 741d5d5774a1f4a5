//! Names that lost their lock to `DEL`, `RENAME` or the like, and have not been announced as free.

use crate::name::ByName;
use crate::schedule::{Job, Schedule};
use crate::{Name, OwnedName, Time};

#[derive(Default)]
pub struct Overrides {
    unannounced: ByName<()>,
    /// The database of the latest, and when its leases would have ended. It may prove to be an
    /// eviction, so it is kept without allocating: the server evicts until memory comes back.
    latest: Option<(u32, Time)>,
    latest_key: Vec<u8>,
}

impl Overrides {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.latest.is_none() && self.unannounced.is_empty()
    }

    pub fn add(&mut self, name: Name<'_>, leases_end: Time, schedule: &mut Schedule) {
        self.file_latest(schedule);
        self.latest = Some((name.db, leases_end));
        self.latest_key.clear();
        self.latest_key.extend_from_slice(name.key);
        schedule.add_at_once(Job::FileOverride);
    }

    pub fn file_latest(&mut self, schedule: &mut Schedule) {
        if let Some((db, _)) = self.latest.take() {
            let name = OwnedName::from(Name { db, key: &std::mem::take(&mut self.latest_key) });
            self.unannounced.insert(name.clone(), ());
            schedule.add_at_once(Job::Announce(name));
        }
    }

    /// Takes the latest back, if it has this name, and returns when its leases would have ended.
    pub fn take_latest(&mut self, name: Name<'_>) -> Option<Time> {
        let latest = self.latest.take_if(|(db, _)| *db == name.db && self.latest_key == name.key);
        latest.map(|(_, leases_end)| leases_end)
    }

    /// Says whether the name was among them.
    pub fn take(&mut self, name: Name<'_>) -> bool {
        self.take_latest(name).is_some() | self.unannounced.remove(name).is_some()
    }
}
