//! What stays the same for a whole run.

use dlock_core::Millis;
use fastrand::Rng;

/// By the contract, on stock settings.
pub const LONGEST_ORDINARY: Millis = 30_000;
const LEASES: [Millis; 10] =
    [100, 700, 3_000, 10_000, 20_000, 30_000, 30_001, 60_000, 120_000, 86_400_000];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Nobody,
    Sentinel,
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Nothing,
    Rdb,
    /// `appendfsync everysec`.
    Aof,
    SyncedAof,
}

/// A safeguard that the simulated host takes out, to show that the auditor would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A restart finds no state file.
    NoStateFile,
    NoJournal,
    /// The disk reports a write before it has it.
    HastyDisk,
    /// The state file names no members.
    NoMembersSaved,
    /// A restart cannot tell a step of the wall clock from time spent down.
    NoBootId,
    /// The state file, heartbeats or notices carry no token clock.
    NoTokensSaved,
    NoTokensInHeartbeats,
    NoTokensOnBus,
    /// A promoted replica grants at once.
    NoGrace,
    /// Heartbeats say nothing of the grace that their sender is in.
    NoGraceInHeartbeats,
    /// A primary does not see the Sentinels, and so never stops promising.
    NoTerm,
    /// Heartbeats do not say that their sender may go on for a term.
    NoDoubt,
    /// Hellos vouch whatever their epoch.
    NoEpochs,
    /// Hellos that were held up seem to have come one by one.
    NoGapsInHellos,
    /// A frozen server's monotonic clock stands still.
    StoppedClock,
    /// A reply does not wait for the members.
    FalseAcks,
    /// A server that leaves a stream says that it was not ahead.
    FalseProof,
    /// A resend is taken for a renewal.
    ResendRenews,
    /// Notices say nothing of a grace.
    NoClosures,
    /// Notices say nothing of moved holds, and nor does the server.
    NoWordOfMoves,
    /// A client uses an owner again, and renews with no `TOKEN`.
    NoTokenInRenewals,
    /// Replicas answer no question about a promotion.
    NoProof,
    /// Hellos and answers on the bus are not heard.
    NoVouching,
    /// The module is not told of a clean stop.
    NoCleanStop,
    /// A client counts the time left from its poll, and not from its request.
    CountsFromPoll,
    /// The reply to a revocation waits for nothing.
    HastyRevocation,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub manager: Manager,
    /// In each shard that may own the locks.
    pub replicas: usize,
    /// `dlock.confirm-replicas 1`. All other settings are stock.
    pub confirms: bool,
    pub persistence: Persistence,
    pub leases: Vec<Millis>,
    /// The longest between two commands, when nothing is happening.
    pub rest: Millis,
    pub has_wrong_clocks: bool,
    /// All replicas have one address, as behind a service mesh.
    pub shares_address: bool,
    /// What is sent and saved goes through its encoding, which is slow.
    pub encodes: bool,
    pub flaw: Option<Flaw>,
}

impl Setup {
    pub fn random(rng: &mut Rng) -> Self {
        use {Manager::*, Persistence::*};
        let manager = [Nobody, Nobody, Sentinel, Sentinel, Sentinel, Cluster][rng.usize(..6)];
        let replicas = rng.usize(usize::from(manager != Nobody)..=2);
        let choices = if rng.u32(..3) == 0 { rng.usize(2..=6) } else { LEASES.len() };
        Self {
            manager,
            replicas,
            confirms: replicas > 0 && rng.u32(..3) == 0,
            persistence: [Nothing, Rdb, Rdb, Aof, SyncedAof][rng.usize(..5)],
            leases: (0..4).map(|_| LEASES[rng.usize(..choices)]).collect(),
            rest: if rng.u32(..8) == 0 { 300 } else { 4_000 },
            has_wrong_clocks: rng.bool(),
            shares_address: manager != Cluster && rng.u32(..8) == 0,
            encodes: rng.u32(..64) == 0,
            flaw: None,
        }
    }

    pub fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    pub fn longest_lease(&self) -> Millis {
        self.leases.iter().copied().max().unwrap_or(0)
    }

    pub fn has_long_leases(&self) -> bool {
        self.longest_lease() > LONGEST_ORDINARY
    }

    pub fn has_aof(&self) -> bool {
        matches!(self.persistence, Persistence::Aof | Persistence::SyncedAof)
    }
}
