//! What a run tests, where, and under which faults.

use crate::check::Rule;
use crate::deployment::Topology;
use crate::faults::Fault;
use crate::limits::ORDINARY_LEASE;
use dlock_harness::driver::Client;
use std::path::{Path, PathBuf};
use std::time::Duration;

const NO_GRACE: &str = "dlock.failover-grace-ms 0";
const NEEDLESS_GRACE: &str = "dlock.restart-grace-ms 4000";

#[derive(Clone)]
pub struct Plan {
    pub topology: Topology,
    /// The binary.
    pub server: PathBuf,
    /// Whether one replica confirms each hold.
    pub confirmed: bool,
    /// Whether there is an AOF that is synced on every write.
    pub synced: bool,
    /// For a control: a harmful setting, and the rules that it must be seen to break.
    pub control: Option<(&'static str, &'static [Rule])>,
    /// Those that the topology allows come in shuffled rounds. Partitions need the privilege.
    pub faults: Vec<Fault>,
    /// No fault starts after this. Without it, there is one round.
    pub duration: Option<Duration>,
    /// The longest ordinary lease that the clients use, which decides the grace after a crash.
    pub lease: Duration,
    /// The longest rest between two turns of a client.
    pub pace: Duration,
    /// The shipped clients that take part, in turn.
    pub libraries: Vec<Client>,
    /// Fixes the order of the faults and each client's choices, but not their timing.
    pub seed: u64,
}

impl Plan {
    pub const LIBRARIES: [&str; 2] = ["go_redis", "rust_blocking"];

    /// One round, on stock settings.
    pub fn new(topology: Topology, server: &Path, faults: &[Fault], seed: u64) -> Self {
        Self {
            topology,
            server: server.into(),
            confirmed: false,
            synced: false,
            control: None,
            faults: faults.into(),
            duration: None,
            lease: ORDINARY_LEASE,
            pace: Duration::from_secs(1),
            libraries: Self::LIBRARIES.map(Client).into(),
            seed,
        }
    }

    /// Runs that show that the checker can find something.
    pub fn controls(server: &Path, seed: u64) -> [Self; 4] {
        let controls: [(_, _, _, &[Rule]); 4] = [
            (Topology::Standalone, Fault::Crash, NO_GRACE, &[Rule::Overlap, Rule::EndedEarly]),
            (Topology::Standalone, Fault::CleanRestart, NEEDLESS_GRACE, &[Rule::Pause]),
            (Topology::Sentinel1, Fault::Partition, NO_GRACE, &[Rule::Overlap, Rule::EndedEarly]),
            (Topology::Cluster1, Fault::LostWrites, NO_GRACE, &[Rule::Overlap, Rule::EndedEarly]),
        ];
        controls.map(|(topology, fault, setting, rules)| Self {
            control: Some((setting, rules)),
            ..Self::new(topology, server, &[fault], seed)
        })
    }

    /// The lines of the configuration, besides `loadmodule` and the addresses.
    pub(crate) fn settings(&self) -> Vec<&'static str> {
        let mut lines = Vec::from_iter(self.control.map(|(setting, _)| setting));
        if self.confirmed {
            lines.push("dlock.confirm-replicas 1");
        }
        if self.synced {
            lines.extend(["appendonly yes", "appendfsync always"]);
        }
        lines
    }
}
