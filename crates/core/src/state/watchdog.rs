//! The holds that the server renews by itself, and when.

use crate::ids::HoldId;
use crate::limits::SHORTEST_AUTORENEW;
use crate::schedule::{Job, Schedule};
use crate::{ClientId, Hold, Millis, Name, OwnedName, Time, Token};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

/// For whom the watchdog renews, and how seldom.
#[derive(Clone, Copy)]
pub struct Renewer {
    pub client: ClientId,
    shortest_lease: Millis,
}

impl Renewer {
    /// Each renewal writes every key of the request to the AOF. So a larger request gets a longer
    /// lease, which keeps its traffic under a megabyte a second.
    #[cold]
    pub fn new<'a>(client: ClientId, keys: impl Iterator<Item = &'a [u8]>, owner: &[u8]) -> Self {
        /// A record, and the command around it.
        const BYTES_PER_KEY: usize = 128;
        let bytes: usize = keys.map(|key| BYTES_PER_KEY + key.len() + owner.len()).sum();
        Self { client, shortest_lease: SHORTEST_AUTORENEW + 4 * (bytes as u64 / 1_024) }
    }

    pub fn lease_for(self, hold: &Hold) -> Millis {
        hold.lease.max(self.shortest_lease)
    }

    /// With two thirds of the lease left, so that a late timer still finds more than half.
    fn due_for(self, hold: &Hold) -> Time {
        hold.ends_at.minus_micros(self.lease_for(hold) * 2_000 / 3)
    }
}

pub struct Watch {
    pub name: OwnedName,
    pub owner: Arc<[u8]>,
    pub renewer: Renewer,
    due: Time,
}

#[derive(Default)]
pub struct Watchdog {
    hasher: RandomState,
    watches: BTreeMap<HoldId, Watch>,
    by_client: BTreeSet<(ClientId, HoldId)>,
}

impl Watchdog {
    fn id(&self, name: Name<'_>, token: Token) -> HoldId {
        HoldId(token, self.hasher.hash_one(name))
    }

    pub fn get(&self, id: HoldId) -> Option<&Watch> {
        self.watches.get(&id)
    }

    pub fn count(&self) -> usize {
        self.watches.len()
    }

    pub fn any(&self) -> Option<HoldId> {
        self.watches.keys().next().copied()
    }

    pub fn any_of_client(&self, client: ClientId) -> Option<HoldId> {
        let &(found, id) = self.by_client.range((client, HoldId(0, 0))..).next()?;
        (found == client).then_some(id)
    }

    pub fn start(
        &mut self,
        name: Name<'_>,
        owner: &[u8],
        hold: &Hold,
        renewer: Renewer,
        schedule: &mut Schedule,
    ) {
        let (id, due) = (self.id(name, hold.token), renewer.due_for(hold));
        self.stop(id, schedule);
        schedule.add(due, Job::Renew(id));
        self.by_client.insert((renewer.client, id));
        self.watches.insert(id, Watch { name: name.into(), owner: owner.into(), renewer, due });
    }

    pub fn renew_at(&mut self, id: HoldId, due: Time, schedule: &mut Schedule) {
        if let Some(watch) = self.watches.get_mut(&id) {
            schedule.move_to(&mut watch.due, due, Job::Renew(id));
        }
    }

    /// The hold has a new lease, whoever gave it.
    pub fn follow(&mut self, name: Name<'_>, hold: &Hold, schedule: &mut Schedule) {
        if !self.watches.is_empty()
            && let id = self.id(name, hold.token)
            && let Some(watch) = self.watches.get(&id)
        {
            self.renew_at(id, watch.renewer.due_for(hold), schedule);
        }
    }

    pub fn stop(&mut self, id: HoldId, schedule: &mut Schedule) {
        if let Some(watch) = self.watches.remove(&id) {
            schedule.remove(watch.due, Job::Renew(id));
            self.by_client.remove(&(watch.renewer.client, id));
        }
    }

    #[inline]
    pub fn stop_hold(&mut self, name: Name<'_>, token: Token, schedule: &mut Schedule) {
        if !self.watches.is_empty() {
            self.stop(self.id(name, token), schedule);
        }
    }
}
