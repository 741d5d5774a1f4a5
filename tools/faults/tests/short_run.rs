//! A few faults on each topology, and the controls. `make faults` has them all.

use dlock_faults::{Fault::*, Plan, Subject, Topology};
use std::thread;
use std::time::Duration;

const SEED: u64 = 1;

/// One test, so that the runs share their waiting however few cores there are.
#[test]
fn the_lock_survives_faults_and_the_controls_do_not() {
    let plans = [
        (Topology::Standalone, vec![FrozenClients, Restart, ClockBack]),
        (Topology::Sentinel, vec![ForcedFailover, DroppedReplies, AllkeysEviction]),
        (Topology::Cluster, vec![ForcedFailover, ClassicResharding, AtomicResharding]),
    ];
    let runs = plans.map(|(topology, faults)| {
        let (subject, duration) = (Subject::Dlock, Duration::ZERO);
        thread::spawn(move || Plan { subject, topology, faults, duration, seed: SEED }.run())
    });
    let controls = [Subject::SetNx, Subject::NoGrace]
        .map(|subject| thread::spawn(move || Plan::control(subject, SEED)));
    // All are joined before any is judged, so that a failure leaves no server running.
    let reports: Vec<_> = runs.into_iter().chain(controls).map(|run| run.join()).collect();
    for report in reports {
        let report = report.expect("the run to finish");
        assert!(report.passed(), "{report}");
        print!("{report}");
    }
}
