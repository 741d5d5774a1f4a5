//! What `DLOCK.DOCTOR` can say.

use std::fmt;

/// Programs look for this reply, so its words are for ever.
pub const NO_HAZARD: &str = "DLOCK found nothing unsafe in this server's settings.";

/// Displays as plain sentences: the danger, and then its cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    SettingsHidden,
    ProtectionOff,
    DirUnwritable,
    AofDropsTransactions,
    LocksCanBeEvicted,
    TooManyReplicas { replicas: u64 },
    TooFewReplicas { replicas: u64, needed: u64 },
    PrimaryDiffers { setting: &'static str, primary: u64 },
}

impl fmt::Display for Hazard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SettingsHidden => out.write_str(
                "CONFIG, ROLE or PUBSUB is renamed or removed, so the module cannot see the \
                 server's settings or its group. Restrict those commands with ACLs instead.",
            ),
            Self::ProtectionOff => out.write_str(
                "With dlock.failover-grace-ms 0, a restart or a failover could give a lock a second \
                 holder. Remove that setting.",
            ),
            Self::DirUnwritable => out.write_str(
                "The module cannot write its files, so each start has a grace and long leases are \
                 refused. Make the server's dir writable, with free space.",
            ),
            Self::AofDropsTransactions => out.write_str(
                "The default user may not run dlock.apply on every key, so Redis 7 and Valkey drop \
                 transactions when they load the AOF. Each restart therefore has a grace. \
                 Give that user ~* +@all, and leave it off.",
            ),
            Self::LocksCanBeEvicted => out.write_str(
                "The maxmemory-policy can evict a lock while it is held. Use noeviction or a \
                 volatile policy.",
            ),
            Self::TooManyReplicas { replicas } => write!(
                out,
                "With {replicas} replicas, most of them must follow a new primary before its grace \
                 can end. Set dlock.confirm-replicas to {} on every server.",
                replicas.div_ceil(2),
            ),
            Self::TooFewReplicas { replicas, needed } => write!(
                out,
                "No lock is granted or renewed while dlock.confirm-replicas is {needed} and the \
                 number of connected replicas is {replicas}. Connect more replicas.",
            ),
            Self::PrimaryDiffers { setting, primary } => write!(
                out,
                "The primary has {setting} {primary}, and this replica has another \
                 value. Give every server of the group the same settings.",
            ),
        }
    }
}
