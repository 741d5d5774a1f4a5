//! The faults that are over in seconds on stock settings, and two controls. `make faults` has all.

use dlock_faults::{Fault::*, Plan, Topology};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

const SEED: u64 = 1;
const PACE: Duration = Duration::from_millis(50);
const LEASE: Duration = Duration::from_secs(2);

/// One test, so that the runs share their waiting however few cores there are.
#[test]
fn the_lock_survives_faults_and_the_controls_do_not() {
    let server = PathBuf::from(env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()));
    let plans = [
        Plan::new(Topology::Standalone, &server, &[CleanRestart, ClockStep], SEED),
        Plan::new(Topology::Sentinel1, &server, &[LaggingReplica], SEED),
        Plan::new(Topology::Cluster1, &server, &[PlannedFailover, SlotMove], SEED),
    ];
    let controls = Plan::controls(&server, SEED).into_iter();
    let controls = controls.filter(|plan| plan.topology == Topology::Standalone);
    let start = |plan| thread::spawn(move || Plan { pace: PACE, lease: LEASE, ..plan }.run(false));
    let runs: Vec<_> = plans.into_iter().chain(controls).map(start).collect();
    // All are joined before any is judged, so that a failure leaves no server running.
    let reports: Vec<_> = runs.into_iter().map(|run| run.join()).collect();
    for report in reports {
        let report = report.expect("the run to finish");
        assert!(report.passed(), "{report}");
        print!("{report}");
    }
}
