//! The hazards that are left, as this server can see them.

use crate::{Engine, Hazard, Time};

/// What the server says of itself.
pub struct ServerFacts {
    /// It answers `CONFIG GET`, `ROLE` and `PUBSUB`.
    pub shows_settings: bool,
    pub aof_drops_transactions: bool,
    pub evicts_any_key: bool,
    /// A new file can be made in `dir`.
    pub dir_takes_files: bool,
}

impl Engine {
    pub fn hazards(&self, server: &ServerFacts, now: Time) -> Vec<Hazard> {
        let own = (self.settings.confirm_replicas, self.settings.failover_grace);
        let (needed, replicas) = (own.0, self.members.confirmer_count(now));
        let heartbeat = self.heir.predecessor.as_ref().map(|it| &it.heartbeat);
        let primary = heartbeat.map_or(own, |it| (it.confirm_replicas, it.failover_grace));
        let differs = |setting, primary| Hazard::PrimaryDiffers { setting, primary };
        [
            (!server.shows_settings, Hazard::SettingsHidden),
            (!self.settings.protects(), Hazard::ProtectionOff),
            (
                !server.dir_takes_files
                    || self.window.failure.is_some()
                    || self.journal.failure.is_some(),
                Hazard::DirUnwritable,
            ),
            (server.aof_drops_transactions, Hazard::AofDropsTransactions),
            (server.evicts_any_key, Hazard::LocksCanBeEvicted),
            (needed > 0 && replicas > 2 * needed, Hazard::TooManyReplicas { replicas }),
            (self.is_primary && replicas < needed, Hazard::TooFewReplicas { replicas, needed }),
            (primary.0 != own.0, differs("dlock.confirm-replicas", primary.0)),
            (primary.1 != own.1, differs("dlock.failover-grace-ms", primary.1)),
        ]
        .into_iter()
        .filter_map(|(is_present, hazard)| is_present.then_some(hazard))
        .collect()
    }
}
