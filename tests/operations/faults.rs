//! A few faults on most topologies, and two controls. `make faults` has them all.

use dlock_faults::{Fault::*, Plan, Subject, Topology};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

const SEED: u64 = 1;
const PACE: Duration = Duration::from_millis(10);

/// One test, so that the runs share their waiting however few cores there are.
#[test]
fn the_lock_survives_faults_and_the_controls_do_not() {
    let server = PathBuf::from(env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()));
    let plans = [
        (Topology::Standalone, vec![FrozenClients, Restart, ClockBack]),
        (Topology::Sentinel, vec![ForcedFailover, DroppedReplies, AllkeysEviction]),
        (Topology::Cluster, vec![ForcedFailover, ClassicResharding, AtomicResharding]),
        (Topology::ConfirmedCluster, vec![DroppedReplies, PlannedFailover]),
    ];
    let runs = plans.map(|(topology, faults)| {
        let (subject, server, duration) = (Subject::Dlock, server.clone(), Duration::ZERO);
        let plan = Plan { subject, topology, server, faults, duration, pace: PACE, seed: SEED };
        thread::spawn(move || plan.run())
    });
    let controls = [Subject::SetNx, Subject::NoGrace]
        .map(|subject| Plan::control(subject, &server, PACE, SEED))
        .map(|plan| thread::spawn(move || plan.run_until_caught()));
    // All are joined before any is judged, so that a failure leaves no server running.
    let reports: Vec<_> = runs.into_iter().chain(controls).map(|run| run.join()).collect();
    for report in reports {
        let report = report.expect("the run to finish");
        assert!(report.passed(), "{report}");
        print!("{report}");
    }
}
