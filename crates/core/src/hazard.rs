//! What `DLOCK.DOCTOR` can say.

use crate::Millis;
use std::fmt;

/// Programs look for this reply, so its words are for ever.
pub const NO_HAZARD: &str = "DLOCK found nothing unsafe in this server's settings.";

/// Displays as plain sentences: the danger, and then its cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    SettingsHidden,
    RestartForgets,
    RestartGraceTooShort { lease: Millis },
    AofDropsTransactions,
    LocksCanBeEvicted,
    TokensAhead { by: Millis },
    FailoverGraceTooShort { lease: Millis, overlap: Millis },
    CutOffPrimaryGoesOn,
    NoGraceBehindConfirmation,
    TooManyReplicas { replicas: u64 },
    TooFewReplicas { replicas: u64, needed: u64 },
    PrimaryConfirmsDifferently { primary: u64 },
}

impl fmt::Display for Hazard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SettingsHidden => out.write_str(
                "CONFIG or ROLE is renamed or removed, so the module cannot see the server's \
                 settings or its replicas. Restrict those commands with ACLs instead.",
            ),
            Self::RestartForgets => out.write_str(
                "A restart could forget a lock and grant it twice. Set dlock.restart-grace-ms \
                 above your longest lease, or set appendonly yes, appendfsync always and \
                 no-appendfsync-on-rewrite no.",
            ),
            Self::RestartGraceTooShort { lease } => write!(
                out,
                "A recent lease of {lease} ms is longer than dlock.restart-grace-ms, so a restart \
                 could grant that lock twice. Raise that setting, or shorten the lease.",
            ),
            Self::AofDropsTransactions => out.write_str(
                "The default user may not run dlock.apply on every key, so Redis 7 and Valkey drop \
                 transactions when they load the AOF. A lock that you take inside MULTI or a \
                 script could be lost in a restart. Give that user ~* +@all, and leave it off.",
            ),
            Self::LocksCanBeEvicted => out.write_str(
                "The maxmemory-policy can evict a lock while it is held. Use noeviction or a \
                 volatile policy.",
            ),
            Self::TokensAhead { by } => write!(
                out,
                "Tokens are {by} ms ahead of the wall clock, so they could fall after a restart \
                 or a failover. Keep the clocks of all servers in step, and put off a restart \
                 until the clock has caught up.",
            ),
            Self::FailoverGraceTooShort { lease, overlap } => write!(
                out,
                "A failover could give a lock a second holder. The longest recent lease is {lease} \
                 ms, and an old primary can take writes for {overlap} ms more. Set \
                 dlock.confirm-replicas, raise dlock.failover-grace-ms above {}, or shorten the \
                 leases.",
                lease + overlap,
            ),
            Self::CutOffPrimaryGoesOn => out.write_str(
                "A primary that is cut off would go on granting locks after a failover. Set \
                 dlock.confirm-replicas, or set min-replicas-to-write 1 and min-replicas-max-lag 2.",
            ),
            Self::NoGraceBehindConfirmation => out.write_str(
                "With no failover grace, a replica that is promoted while it is behind could grant \
                 a held lock. Set dlock.failover-grace-ms above your longest lease.",
            ),
            Self::TooManyReplicas { replicas } => write!(
                out,
                "With {replicas} replicas, an old primary and a new one could both confirm holds. \
                 Set dlock.confirm-replicas to {} on every server.",
                replicas.div_ceil(2),
            ),
            Self::TooFewReplicas { replicas, needed } => write!(
                out,
                "No lock is granted or renewed while dlock.confirm-replicas is {needed} and the \
                 number of connected replicas is {replicas}. Connect more replicas.",
            ),
            Self::PrimaryConfirmsDifferently { primary } => write!(
                out,
                "The primary has dlock.confirm-replicas {primary}, and this replica has another \
                 value. Give every server of the group the same settings.",
            ),
        }
    }
}
