//! The kinds of fault.

use crate::deployment::Topology;
use clap::ValueEnum;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// SIGTERM for a primary, which starts again within 3 s
    CleanRestart,
    /// kill -9 for a primary, which starts again within 3 s
    Crash,
    /// The same, and its wall clock steps while it is down
    CrashAndClockStep,
    /// The wall clock of a primary or a replica steps ahead or back, and stays wrong
    ClockStep,
    /// SIGSTOP for a primary, for up to 12 s
    BriefFreeze,
    /// A primary is cut off for up to 12 s
    BriefPartition,
    /// kill -9 for a replica, which is down for up to 15 s
    DeadReplica,
    /// SIGSTOP for a replica, for up to 15 s
    FrozenReplica,
    /// A replica runs only in short bursts
    LaggingReplica,
    /// A replica is cut off for up to 12 s
    CutReplica,
    /// A replica is replaced by one with no data and no files of the module
    JoiningReplica,
    /// A backup tool syncs from a primary, and acknowledges nothing
    Backup,
    /// A slot moves, with MIGRATE or atomically
    SlotMove,
    /// FAILOVER or CLUSTER FAILOVER, by the steps of the manual
    PlannedFailover,
    /// SENTINEL FAILOVER, or CLUSTER FAILOVER with FORCE or TAKEOVER
    ForcedFailover,
    /// A slot moves away in the grace after a forced failover
    SlotMoveInGrace,
    /// kill -9 or SIGTERM for a primary, which is down until it has been replaced
    DeadPrimary,
    /// kill -9 for a primary whose last second or two has not reached its replicas
    LostWrites,
    /// SIGSTOP for a primary until it has been replaced
    FrozenPrimary,
    /// A primary is cut off with some clients, and perhaps a replica, until it has been replaced
    Partition,
    /// The same, but packets are lost in only one direction
    OneWayCut,
    /// A primary keeps its replicas, but is cut off from the Sentinels or the other shards
    CutFromManagers,
}

impl Fault {
    pub fn applies_to(self, topology: Topology) -> bool {
        match self {
            Self::CleanRestart | Self::Crash | Self::CrashAndClockStep => true,
            Self::ClockStep | Self::BriefFreeze | Self::Backup => true,
            Self::SlotMove | Self::SlotMoveInGrace => topology.is_cluster(),
            _ => topology.replicas() > 0,
        }
    }

    /// Whether it needs a network namespace.
    pub fn is_partition(self) -> bool {
        use Fault::*;
        matches!(
            self,
            BriefPartition | CutReplica | LostWrites | Partition | OneWayCut | CutFromManagers
        )
    }
}

/// As on the command line.
impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.to_possible_value().expect("no fault is hidden").get_name())
    }
}
