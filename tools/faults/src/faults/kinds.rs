//! The kinds of fault, and where each stays inside the conditions of the guarantee.

use crate::deployment::{Deployment, Topology};
use clap::ValueEnum;
use dlock_harness::Cluster;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// Holders stop for longer than their lease, then write
    FrozenClients,
    /// One reply in three is lost with its connection, and the command resent
    DroppedReplies,
    /// SIGSTOP for a primary, too short for a failover
    FrozenServer,
    /// CLIENT PAUSE WRITE or ALL
    ClientPause,
    /// kill -9 for a primary, which starts again at once
    Restart,
    /// The same, during or just after an AOF rewrite
    RestartAfterRewrite,
    /// A primary's wall clock steps back an hour, and later forward again
    ClockBack,
    /// One wall clock steps ahead an hour, its server takes locks over, and the others follow
    ClockAhead,
    /// Eviction under a volatile-* policy
    VolatileEviction,
    /// Eviction under an allkeys-* policy
    AllkeysEviction,
    /// A primary loses its replicas for a while
    CutReplication,
    /// kill -9 for a primary, and automatic failover
    CrashedPrimary,
    /// A replica's link is cut, then kill -9 for its primary, and automatic failover
    KilledPrimary,
    /// SIGSTOP for a primary until it has been replaced
    FrozenPrimary,
    /// The same, until well after the grace
    LateWaker,
    /// A replica's link is cut, then it is promoted while its primary runs
    ForcedFailover,
    /// FAILOVER or CLUSTER FAILOVER
    PlannedFailover,
    /// A forced failover, and another as soon as the replicas are back
    RepeatedFailover,
    /// A failover while replies are lost and servers stall
    OverlappingFaults,
    /// A primary is cut off, too briefly for a failover
    BriefPartition,
    /// A replica is cut off for a while
    ReplicaPartition,
    /// A primary is cut off until after it has been replaced
    Partition,
    /// The same, together with one of its replicas
    PartitionWithReplica,
    /// Only the packets to a primary, or only those from it, are lost until it has been replaced
    OneWayCut,
    /// Slots move with MIGRATE
    ClassicResharding,
    /// Slots move atomically, on servers that can
    AtomicResharding,
}

impl Fault {
    pub(crate) fn applies_to(self, topology: Topology, deployment: &dyn Deployment) -> bool {
        match self {
            Self::RestartAfterRewrite => topology == Topology::Standalone,
            Self::CutReplication
            | Self::CrashedPrimary
            | Self::KilledPrimary
            | Self::RepeatedFailover
            | Self::BriefPartition
            | Self::ReplicaPartition
            | Self::Partition
            | Self::OneWayCut
            | Self::FrozenPrimary
            | Self::ForcedFailover
            | Self::PlannedFailover => deployment.failover().is_some(),
            // In these an old primary can take writes for longer than the grace allows for.
            Self::LateWaker | Self::OverlappingFaults | Self::PartitionWithReplica => {
                topology.is_confirmed()
            }
            Self::ClassicResharding => deployment.cluster().is_some(),
            Self::AtomicResharding => {
                deployment.cluster().is_some_and(Cluster::migrates_atomically)
            }
            _ => true,
        }
    }

    /// Whether it needs a network namespace.
    pub fn is_partition(self) -> bool {
        matches!(
            self,
            Self::BriefPartition
                | Self::ReplicaPartition
                | Self::Partition
                | Self::PartitionWithReplica
                | Self::OneWayCut
        )
    }

    /// Whether there is one shard whose pause can be measured.
    pub(crate) fn strikes_a_shard(self) -> bool {
        !matches!(
            self,
            Self::FrozenClients
                | Self::DroppedReplies
                | Self::ClassicResharding
                | Self::AtomicResharding
        )
    }
}

/// As on the command line.
impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.to_possible_value().expect("no fault is hidden").get_name())
    }
}
