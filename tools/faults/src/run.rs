//! One run: servers, clients, faults, verdict.

use crate::check::{Rule, check};
use crate::deployment::Topology;
use crate::faults::Injector;
use crate::history::History;
use crate::limits::{CONFIRM_TIMEOUT, GRACE, LONG_LEASE, SHORT_LEASE};
use crate::network::Network;
use crate::plan::{Plan, Subject};
use crate::report::Report;
use crate::tally::Tally;
use crate::workload::{Style, Workload};
use dlock_harness::{Flavor, Server};
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::{Duration, Instant};

/// A control that has shown no overlap after this many runs has failed.
const CONTROL_ATTEMPTS: u64 = 10;

impl Plan {
    pub fn run_until_caught(&self) -> Report {
        let mut report = self.run();
        for attempt in 1..CONTROL_ATTEMPTS {
            if report.count(Rule::Overlap) == 0 && report.mishaps.is_empty() {
                report = Self { seed: self.seed.wrapping_add(attempt), ..self.clone() }.run();
            }
        }
        report
    }

    pub fn run(&self) -> Report {
        // A thread of its own, since it does not come back from a namespace.
        let isolated = || {
            let cuts = self.faults.iter().any(|fault| fault.is_partition());
            self.run_in(cuts.then(|| Network::enter().expect("a network namespace")).as_ref())
        };
        let result = thread::scope(|scope| scope.spawn(isolated).join());
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn run_in(&self, network: Option<&Network>) -> Report {
        let started = Instant::now();
        let mut rng = Rng::with_seed(self.seed);
        let host = Server::builder().binary(&self.server);
        let host = if network.is_some() { host.own_source() } else { host };
        let mut deployment = self.topology.start(host, self.module_settings());
        let server = deployment.servers()[0].flavor();
        let style = Style {
            protocol: self.subject.protocol(),
            pace: self.pace,
            long_leases: self.topology.is_confirmed() && self.subject != Subject::Yardstick,
            // Valkey cannot hold a reply back on such a connection.
            queues_while_subscribed: !(self.topology.is_confirmed()
                && matches!(server, Flavor::Valkey(..))),
            takes_sides: network.is_some(),
        };
        let workload = Workload::start(style, &deployment.directory(), &mut rng);

        let mut mishaps = Vec::new();
        let mut injector = Injector::new(&mut *deployment, &workload, network, rng.fork());
        // The harness panics when it gives up waiting, and the history up to then is the evidence.
        let injection = AssertUnwindSafe(|| self.inject_rounds(&mut injector, rng));
        if let Err(panic) = catch_unwind(injection) {
            let cause = panic.downcast_ref::<String>().map_or("a panic", String::as_str);
            let fault = injector.latest.map_or("the start".into(), |fault| fault.to_string());
            mishaps.push(format!("stuck at {:.1?}, after {fault}: {cause}", workload.now()));
        }
        let Injector { outages, pauses, .. } = injector;
        // Also ends the waits of the clients.
        network.inspect(|network| network.heal());
        workload.wind_down();
        deployment.servers_mut().iter_mut().for_each(|server| server.kill());
        let history = History { ops: workload.stop(), outages };

        let crashed = deployment.servers().iter().filter(|server| server.crash_report().is_some());
        mishaps.extend(crashed.map(|server| format!("the server on {} crashed", server.port())));
        let tally = Tally::of(&history, &pauses);
        if self.subject == Subject::Dlock && mishaps.is_empty() {
            mishaps.extend(tally.gaps().iter().map(|gap| format!("too few {gap}")));
        }
        let (plan, violations, took) = (self.clone(), check(&history), started.elapsed());
        let outages = history.outages.clone();
        let report = Report { plan, server, took, tally, outages, pauses, violations, mishaps };
        if !report.passed() {
            report.save_evidence(&history, &*deployment).expect("saving the history and the logs");
        }
        // Dropping a server that crashed panics with its log, and the report has that covered.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(deployment)));
        report
    }

    /// `None` if the servers run without the module.
    fn module_settings(&self) -> Option<Vec<String>> {
        let confirms = self.topology.is_confirmed() && self.subject == Subject::Dlock;
        // Nothing is saved, so a primary that restarts has to wait out the longest lease.
        let (failover, restart) = match self.subject {
            Subject::SetNx | Subject::Yardstick => return None,
            _ if self.topology == Topology::Standalone => return Some(Vec::new()),
            Subject::NoGrace => (Duration::ZERO, Duration::ZERO),
            _ if self.topology.is_confirmed() => (GRACE, LONG_LEASE + SHORT_LEASE),
            _ => (GRACE, GRACE),
        };
        let mut lines = vec![
            format!("dlock.failover-grace-ms {}", failover.as_millis()),
            format!("dlock.restart-grace-ms {}", restart.as_millis()),
        ];
        if confirms {
            lines.push("dlock.confirm-replicas 1".into());
            lines.push(format!("dlock.confirm-timeout-ms {}", CONFIRM_TIMEOUT.as_millis()));
        }
        Some(lines)
    }

    /// The order has a generator of its own, since what a fault draws depends on timing.
    fn inject_rounds(&self, injector: &mut Injector, mut order: Rng) {
        let workload = injector.workload;
        let mut round = self.faults.clone();
        round.retain(|fault| fault.applies_to(self.topology, injector.deployment));
        round.retain(|fault| self.subject != Subject::Yardstick || fault.strikes_a_shard());
        workload.await_grants();
        while !round.is_empty() {
            order.shuffle(&mut round);
            for &fault in &round {
                if injector.outages.len() >= round.len() && workload.now() >= self.duration {
                    return;
                }
                injector.inject(fault);
            }
        }
    }
}
