//! The holds that the server renews by itself, and when.

use crate::ids::HoldId;
use crate::limits::SHORTEST_AUTORENEW;
use crate::schedule::{Job, Schedule};
use crate::{ClientId, Hold, Millis, Name, OwnedName, Time, Token};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

pub struct Watch {
    pub name: OwnedName,
    pub owner: Arc<[u8]>,
    pub client: ClientId,
    due: Time,
}

#[derive(Default)]
pub struct Watchdog {
    hasher: RandomState,
    watches: BTreeMap<HoldId, Watch>,
    by_client: BTreeSet<(ClientId, HoldId)>,
}

/// The lease that the watchdog gives. Each renewal writes the key to the AOF, so a long key gets a
/// longer one, which keeps a hold's traffic under a megabyte a second.
pub fn lease_for(name: Name<'_>, hold: &Hold) -> Millis {
    hold.lease.max(SHORTEST_AUTORENEW + 3 * (name.key.len() as u64 / 1_024))
}

/// With two thirds of the lease left, so that a late timer still finds more than half.
fn renewal_due(name: Name<'_>, hold: &Hold) -> Time {
    hold.ends_at.minus_micros(lease_for(name, hold) * 2_000 / 3)
}

impl Watchdog {
    fn id(&self, name: Name<'_>, token: Token) -> HoldId {
        HoldId(token, self.hasher.hash_one(name))
    }

    pub fn get(&self, id: HoldId) -> Option<&Watch> {
        self.watches.get(&id)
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
        client: ClientId,
        schedule: &mut Schedule,
    ) {
        let (id, due) = (self.id(name, hold.token), renewal_due(name, hold));
        self.stop(id, schedule);
        schedule.add(due, Job::Renew(id));
        self.by_client.insert((client, id));
        self.watches.insert(id, Watch { name: name.into(), owner: owner.into(), client, due });
    }

    pub fn renew_at(&mut self, id: HoldId, due: Time, schedule: &mut Schedule) {
        if let Some(watch) = self.watches.get_mut(&id) {
            schedule.move_to(&mut watch.due, due, Job::Renew(id));
        }
    }

    /// The hold has a new lease, whoever gave it.
    pub fn follow(&mut self, name: Name<'_>, hold: &Hold, schedule: &mut Schedule) {
        if !self.watches.is_empty() {
            self.renew_at(self.id(name, hold.token), renewal_due(name, hold), schedule);
        }
    }

    pub fn stop(&mut self, id: HoldId, schedule: &mut Schedule) {
        if let Some(watch) = self.watches.remove(&id) {
            schedule.remove(watch.due, Job::Renew(id));
            self.by_client.remove(&(watch.client, id));
        }
    }

    #[inline]
    pub fn stop_hold(&mut self, name: Name<'_>, token: Token, schedule: &mut Schedule) {
        if !self.watches.is_empty() {
            self.stop(self.id(name, token), schedule);
        }
    }
}
