//! One run: servers, clients, faults, verdict.

use crate::check::{Rule, check};
use crate::deployment::Topology;
use crate::faults::{Fault, Injector};
use crate::history::{History, Outage};
use crate::limits::GRACE;
use crate::report::Report;
use crate::tally::Tally;
use crate::workload::{Protocol, Workload};
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// A control that has shown no overlap after this many runs has failed.
const CONTROL_ATTEMPTS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Dlock,
    /// A control: DLOCK with both graces off.
    NoGrace,
    /// A control: `SET NX PX`, with scripts to renew and release.
    SetNx,
}

#[derive(Clone)]
pub struct Plan {
    pub subject: Subject,
    pub topology: Topology,
    /// Those that the topology allows come in shuffled rounds.
    pub faults: Vec<Fault>,
    /// The first round is completed however short this is.
    pub duration: Duration,
    /// Fixes the order of the faults and each client's choices, but not their timing.
    pub seed: u64,
}

impl Plan {
    /// Runs a lock that is known to be unsafe until the checker catches it.
    pub fn control(subject: Subject, seed: u64) -> Report {
        let faults = vec![Fault::ForcedFailover; 2];
        // Under Sentinel, `min-replicas-to-write` holds the new primary up for about a lease.
        let (topology, duration) = (Topology::Cluster, Duration::ZERO);
        let plan = Self { subject, topology, faults, duration, seed };
        let mut report = plan.run();
        for attempt in 1..CONTROL_ATTEMPTS {
            if report.count(Rule::Overlap) == 0 && report.mishaps.is_empty() {
                report = Self { seed: seed.wrapping_add(attempt), ..plan.clone() }.run();
            }
        }
        report
    }

    pub fn run(&self) -> Report {
        let started = Instant::now();
        let mut rng = Rng::with_seed(self.seed);
        let (protocol, grace) = match self.subject {
            Subject::Dlock => (Protocol::Dlock, Some(GRACE)),
            Subject::NoGrace => (Protocol::Dlock, Some(Duration::ZERO)),
            Subject::SetNx => (Protocol::SetNx, None),
        };
        let mut deployment = self.topology.start(grace);
        let server = deployment.servers()[0].flavor();
        let workload = Workload::start(protocol, &deployment.directory(), &mut rng);

        let (mut outages, mut mishaps) = (Vec::new(), Vec::new());
        let mut injector = Injector::new(&mut *deployment, &workload, rng.fork());
        // The harness panics when it gives up waiting, and the history up to then is the evidence.
        let injection = AssertUnwindSafe(|| self.inject_rounds(&mut injector, rng, &mut outages));
        if let Err(panic) = catch_unwind(injection) {
            let cause = panic.downcast_ref::<String>().map_or("a panic", String::as_str);
            let fault = injector.latest.map_or("the start".into(), |fault| format!("{fault:?}"));
            mishaps.push(format!("stuck at {:.1?}, after {fault}: {cause}", workload.now()));
        }
        // Also ends the waits of the clients.
        deployment.servers_mut().iter_mut().for_each(|server| server.kill());
        let history = History { ops: workload.stop(), outages };

        let crashed = deployment.servers().iter().filter(|server| server.crash_report().is_some());
        mishaps.extend(crashed.map(|server| format!("the server on {} crashed", server.port())));
        let tally = Tally::of(&history);
        if self.subject == Subject::Dlock && mishaps.is_empty() {
            mishaps.extend(tally.gaps().iter().map(|gap| format!("too few {gap}")));
        }
        let (plan, violations, took) = (self.clone(), check(&history), started.elapsed());
        let outages = history.outages.clone();
        let report = Report { plan, server, took, tally, outages, violations, mishaps };
        if !report.passed() {
            report.save_evidence(&history, &*deployment).expect("saving the history and the logs");
        }
        // Dropping a server that crashed panics with its log, and the report has that covered.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(deployment)));
        report
    }

    /// The order has a generator of its own, since what a fault draws depends on timing.
    fn inject_rounds(&self, injector: &mut Injector, mut order: Rng, outages: &mut Vec<Outage>) {
        let workload = injector.workload;
        let mut round = self.faults.clone();
        round.retain(|fault| fault.applies_to(self.topology, injector.deployment));
        workload.await_grants();
        while !round.is_empty() {
            order.shuffle(&mut round);
            for &fault in &round {
                if outages.len() >= round.len() && workload.now() >= self.duration {
                    return;
                }
                outages.push(injector.inject(fault));
                workload.await_grants();
            }
        }
    }
}
