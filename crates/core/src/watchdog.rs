//! The holds that the server renews by itself, and when.

use crate::{ClientId, Hold, Name, OwnedName, Time, Token};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The name belongs to it because `RESTORE` can put one token under two names.
pub type WatchKey = (Token, OwnedName);

pub struct Watch {
    pub owner: Arc<[u8]>,
    pub client: ClientId,
    due: Time,
}

#[derive(Default)]
pub struct Watchdog {
    watches: BTreeMap<WatchKey, Watch>,
    by_due: BTreeSet<(Time, WatchKey)>,
    by_client: BTreeMap<ClientId, BTreeSet<WatchKey>>,
}

/// With two thirds of the lease left, so that a late timer still finds more than half.
fn renewal_due(hold: &Hold) -> Time {
    hold.ends_at.minus_micros(hold.lease * 2_000 / 3)
}

impl Watchdog {
    pub fn get(&self, key: &WatchKey) -> Option<&Watch> {
        self.watches.get(key)
    }

    pub fn start(&mut self, name: Name<'_>, owner: &[u8], hold: &Hold, client: ClientId) {
        let key = (hold.token, name.into());
        self.stop(&key);
        let due = renewal_due(hold);
        self.by_due.insert((due, key.clone()));
        self.by_client.entry(client).or_default().insert(key.clone());
        self.watches.insert(key, Watch { owner: owner.into(), client, due });
    }

    pub fn reschedule(&mut self, key: &WatchKey, due: Time) {
        if let Some(watch) = self.watches.get_mut(key) {
            self.by_due.remove(&(watch.due, key.clone()));
            self.by_due.insert((due, key.clone()));
            watch.due = due;
        }
    }

    pub fn stop(&mut self, key: &WatchKey) {
        let Some(watch) = self.watches.remove(key) else { return };
        self.by_due.remove(&(watch.due, key.clone()));
        if let Some(keys) = self.by_client.get_mut(&watch.client) {
            keys.remove(key);
            if keys.is_empty() {
                self.by_client.remove(&watch.client);
            }
        }
    }

    /// The hold has a new lease, whoever gave it.
    pub fn follow(&mut self, name: Name<'_>, hold: &Hold) {
        if !self.watches.is_empty() {
            self.reschedule(&(hold.token, name.into()), renewal_due(hold));
        }
    }

    pub fn stop_hold(&mut self, name: Name<'_>, token: Token) {
        if !self.watches.is_empty() {
            self.stop(&(token, name.into()));
        }
    }

    pub fn next_due(&self) -> Option<&(Time, WatchKey)> {
        self.by_due.first()
    }

    pub fn any_of_client(&self, client: ClientId) -> Option<WatchKey> {
        self.by_client.get(&client)?.first().cloned()
    }
}
