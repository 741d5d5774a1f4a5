//! What a run tests, where, and under which faults.

use crate::deployment::Topology;
use crate::faults::Fault;
use crate::workload::Protocol;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Dlock,
    /// A control: DLOCK with both graces off.
    NoGrace,
    /// A control: the leases of a confirmed topology, with the confirmation off.
    NoConfirmation,
    /// A control: `SET NX PX`, with scripts to renew and release.
    SetNx,
    /// The same lock, run only for its pauses.
    Yardstick,
}

impl Subject {
    pub const CONTROLS: [Self; 3] = [Self::SetNx, Self::NoGrace, Self::NoConfirmation];

    pub(crate) fn protocol(self) -> Protocol {
        match self {
            Self::SetNx | Self::Yardstick => Protocol::SetNx,
            _ => Protocol::Dlock,
        }
    }
}

#[derive(Clone)]
pub struct Plan {
    pub subject: Subject,
    pub topology: Topology,
    /// The binary.
    pub server: PathBuf,
    /// Those that the topology allows come in shuffled rounds. Partitions need the privilege.
    pub faults: Vec<Fault>,
    /// The first round is completed however short this is.
    pub duration: Duration,
    /// The longest rest that is added to a client's turn.
    pub pace: Duration,
    /// Fixes the order of the faults and each client's choices, but not their timing.
    pub seed: u64,
}

impl Plan {
    /// For a lock that is known to be unsafe.
    pub fn control(subject: Subject, server: &Path, pace: Duration, seed: u64) -> Self {
        let topology = match subject {
            Subject::NoConfirmation => Topology::ConfirmedSentinel,
            // Under Sentinel, `min-replicas-to-write` holds the new primary up for about a lease.
            _ => Topology::Cluster,
        };
        let (server, faults) = (server.into(), vec![Fault::ForcedFailover; 2]);
        Self { subject, topology, server, faults, duration: Duration::ZERO, pace, seed }
    }
}
