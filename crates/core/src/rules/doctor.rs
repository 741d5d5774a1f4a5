//! Which conditions of docs/guarantees.md this server can see to be broken.

use crate::{Engine, Hazard, Millis, Now};

/// The guarantees allow no more under Sentinel.
const LONGEST_REPLICA_LAG_SECONDS: u64 = 2;
/// A burst of grants takes tokens a little past the clock, and so does ordinary skew.
const HARMLESS_TOKEN_LEAD: Millis = 1_000;

/// What the server says of itself.
pub struct ServerFacts {
    pub is_primary: bool,
    pub is_cluster: bool,
    /// It answers `CONFIG GET` and `ROLE`.
    pub shows_settings: bool,
    pub syncs_each_write: bool,
    pub aof_drops_transactions: bool,
    pub evicts_any_key: bool,
    /// After how many seconds with no replica it stops taking writes, if it ever does.
    pub stops_when_cut_off: Option<u64>,
    /// For how long after a promotion the old primary can still take writes.
    pub overlap: Millis,
}

impl Engine {
    pub fn hazards(&self, server: &ServerFacts, now: Now) -> Vec<Hazard> {
        let (settings, overlap) = (&self.settings, server.overlap);
        let lease = self.recent_lease.get(now.time);
        let (replicas, needed) = (self.group.replicas.len() as u64, settings.confirm_replicas);
        let can_fail_over = replicas > 0 || !server.is_primary;
        let relies_on_grace = can_fail_over && needed == 0;
        let stops_in_time = server.is_cluster
            || server.stops_when_cut_off.is_some_and(|lag| lag <= LONGEST_REPLICA_LAG_SECONDS);
        let restart_grace = Some(settings.restart_grace).filter(|_| !server.syncs_each_write);
        let token_lead = self.tokens.lead_micros(now.wall_micros) / 1_000;
        let primary = self.group.predecessor.as_ref().map_or(needed, |it| it.confirm_replicas);
        [
            (!server.shows_settings, Hazard::SettingsHidden),
            (restart_grace == Some(0), Hazard::RestartForgets),
            (
                restart_grace.is_some_and(|grace| 0 < grace && grace < lease),
                Hazard::RestartGraceTooShort { lease },
            ),
            (server.aof_drops_transactions, Hazard::AofDropsTransactions),
            (server.evicts_any_key, Hazard::LocksCanBeEvicted),
            (token_lead > HARMLESS_TOKEN_LEAD, Hazard::TokensAhead { by: token_lead }),
            (
                relies_on_grace && settings.failover_grace <= lease + overlap,
                Hazard::FailoverGraceTooShort { lease, overlap },
            ),
            (relies_on_grace && !stops_in_time, Hazard::CutOffPrimaryGoesOn),
            (needed > 0 && settings.failover_grace == 0, Hazard::NoGraceBehindConfirmation),
            (needed > 0 && replicas > 2 * needed, Hazard::TooManyReplicas { replicas }),
            (server.is_primary && replicas < needed, Hazard::TooFewReplicas { replicas, needed }),
            (primary != needed, Hazard::PrimaryConfirmsDifferently { primary }),
        ]
        .into_iter()
        .filter_map(|(is_present, hazard)| is_present.then_some(hazard))
        .collect()
    }
}
