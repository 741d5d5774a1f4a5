//! Each safeguard is taken out in turn, and the auditor must notice.

use crate::audit::Violation::{self, *};
use crate::faults::Fault::{self, *};
use crate::run::{Plan, Totals, run};
use crate::setup::{Flaw, Manager, Persistence, Setup};

const MOST_SEEDS: u64 = 300;

/// Some run must fail with the flaw, and pass without it.
fn control(flaw: Flaw, expected: Violation, faults: &'static [Fault], change: fn(&mut Setup)) {
    let outcome =
        |seed, flaw| run(seed, Plan { flaw, faults, change: Some(change) }, &mut Totals::default());
    let seed = (0..MOST_SEEDS).find(|&seed| outcome(seed, Some(flaw)) == Some(expected));
    println!("{flaw:?}: {seed:?}");
    assert_eq!(outcome(seed.expect("nothing goes wrong without it"), None), None);
}

fn group(setup: &mut Setup, manager: Manager, replicas: usize, leases: &[u64]) {
    (setup.manager, setup.replicas, setup.leases) = (manager, replicas, leases.into());
    (setup.confirms, setup.shares_address, setup.has_wrong_clocks) = (false, false, false);
    setup.persistence = Persistence::Nothing;
}

fn alone(setup: &mut Setup) {
    group(setup, Manager::Nobody, 0, &[700, 30_000]);
}

fn pair(setup: &mut Setup) {
    group(setup, Manager::Nobody, 1, &[700, 30_000]);
}

fn sentinel(setup: &mut Setup) {
    group(setup, Manager::Sentinel, 1, &[700, 30_000]);
}

fn cluster(setup: &mut Setup) {
    group(setup, Manager::Cluster, 1, &[700, 30_000]);
}

macro_rules! controls {
    ($($name:ident: $flaw:ident => $violation:ident in $faults:expr, $base:ident $(, $field:ident = $value:expr)*;)*) => {$(
        #[test]
        fn $name() {
            control(Flaw::$flaw, $violation, &$faults, |setup| {
                $base(setup);
                $(setup.$field = $value;)*
            });
        }
    )*};
}

controls! {
    the_state_file: NoStateFile => TwoHolders in [Crash], alone;
    the_journal: NoJournal => TwoHolders in [Crash], alone, leases = vec![86_400_000];
    waiting_for_the_disk: HastyDisk => TwoHolders in [Crash], alone, leases = vec![86_400_000];
    the_boot_id: NoBootId => TwoHolders in [Crash], alone,
        has_wrong_clocks = true, persistence = Persistence::SyncedAof;
    the_saved_token_clock: NoTokensSaved => FallingToken in [PowerLoss], alone,
        has_wrong_clocks = true;
    a_clean_stop: NoCleanStop => LongPause in [CleanStop], alone, persistence = Persistence::Rdb;
    a_resend_being_an_acquisition: ResendRenews => TwoHolders in [Crash], alone,
        persistence = Persistence::Rdb;
    the_token_in_a_renewal: NoTokenInRenewals => TwoHolders in [ForcedFailover], sentinel,
        persistence = Persistence::Rdb;

    the_grace: NoGrace => TwoHolders in [ForcedFailover], pair;
    the_inherited_grace: NoGraceInHeartbeats => TwoHolders in [ForcedFailover, PlannedFailover], pair;
    the_token_clock_in_heartbeats: NoTokensInHeartbeats => FallingToken
        in [ReplicaJoins, PlannedFailover], pair, has_wrong_clocks = true, leases = vec![100];
    waiting_for_the_members: FalseAcks => TwoHolders in [ForcedFailover], pair,
        leases = vec![86_400_000];
    a_true_proof: FalseProof => TwoHolders in [ForcedFailover], sentinel;
    any_proof: NoProof => LongPause in [PlannedFailover], pair;

    counting_from_the_request: CountsFromPoll => TwoHolders in [Suspension], cluster,
        confirms = true, replicas = 2, leases = vec![30_000];
    confirming_a_revocation: HastyRevocation => RevokedHoldGoesOn in [ForcedFailover], pair,
        leases = vec![30_000];

    the_term: NoTerm => TwoHolders in [Partition], sentinel;
    the_doubt: NoDoubt => TwoHolders in [ForcedFailover], sentinel, leases = vec![3_000];
    a_clock_that_runs_in_a_freeze: StoppedClock => TwoHolders in [Freeze], cluster;
    the_epochs: NoEpochs => TwoHolders in [ForcedFailover], sentinel, leases = vec![86_400_000];
    the_gaps_in_hellos: NoGapsInHellos => TwoHolders in [Partition, Freeze], sentinel;
    the_saved_members: NoMembersSaved => TwoHolders in [Crash], sentinel;
    vouching_by_sentinels: NoVouching => LongPause in [ReplicaStops], sentinel;

    vouching_in_a_cluster: NoVouching => LongPause in [ReplicaStops], cluster;
    closed_slots: NoClosures => TwoHolders in [Crash, SlotMove], cluster;
    the_token_clock_on_the_bus: NoTokensOnBus => FallingToken in [SlotMove], cluster,
        has_wrong_clocks = true, leases = vec![100];
    word_of_moved_holds: NoWordOfMoves => TwoHolders in [SlotMoveAndCrash], cluster,
        confirms = true, replicas = 2;
}
