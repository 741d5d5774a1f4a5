//! One run: servers, clients, faults, verdict.

use crate::check::check;
use crate::deployment::NeedsOperator;
use crate::faults::Injector;
use crate::history::History;
use crate::network::Network;
use crate::plan::Plan;
use crate::report::Report;
use crate::tally::Tally;
use crate::workload::Workload;
use dlock_harness::Server;
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::Instant;

impl Plan {
    /// If `verbose`, it prints each fault when it is over.
    pub fn run(&self, verbose: bool) -> Report {
        // A build may have to fetch packages, which it could not do in a namespace.
        self.libraries.iter().for_each(|library| drop(library.build()));
        // A thread of its own, since it does not come back from a namespace.
        let isolated = || {
            let cuts = self.faults.iter().any(|fault| fault.is_partition());
            let network = cuts.then(|| Network::enter().expect("a network namespace"));
            self.run_in(network.as_ref(), verbose)
        };
        let result = thread::scope(|scope| scope.spawn(isolated).join());
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn run_in(&self, network: Option<&Network>, verbose: bool) -> Report {
        let started = Instant::now();
        let mut rng = Rng::with_seed(self.seed);
        let host = Server::builder().binary(&self.server).bare();
        let host = if network.is_some() { host.own_source() } else { host };
        let mut deployment = self.topology.start(host, &self.settings());
        let server = deployment.servers()[0].flavor();
        let workload = Workload::start(self, deployment.directory(), network.is_some(), &mut rng);

        let (mut mishaps, mut retired) = (Vec::new(), None);
        let mut injector = Injector::new(self, &mut *deployment, &workload, network, rng.fork());
        // A wait that gives up panics, and the history up to then is the evidence.
        match catch_unwind(AssertUnwindSafe(|| self.inject_rounds(&mut injector, rng, verbose))) {
            Ok(result) => retired = result.err().map(|NeedsOperator(reason)| reason),
            Err(panic) => {
                let cause = panic.downcast_ref::<String>().map_or("a panic", String::as_str);
                let fault = injector.outages.last().map(ToString::to_string).unwrap_or_default();
                mishaps.push(format!("stuck at {:.1?}: {cause}\n    {fault}", workload.now()));
            }
        }
        let outages = injector.outages;
        // Also ends the waits of the clients.
        network.inspect(|network| network.heal());
        workload.wind_down();
        deployment.servers_mut().iter_mut().for_each(|server| server.kill());
        let history = History { ops: workload.stop(), outages };

        let crashed = deployment.servers().iter().filter(|server| server.crash_report().is_some());
        mishaps.extend(crashed.map(|server| format!("the server on {} crashed", server.port())));
        let (plan, violations) = (self.clone(), check(&history));
        let tally = Tally::of(&history, violations.len());
        let (took, outages) = (started.elapsed(), history.outages.clone());
        let report = Report { plan, server, took, retired, tally, outages, violations, mishaps };
        if !report.passed() || retired.is_some() {
            report.save_evidence(&history, &*deployment).expect("saving the history and the logs");
        }
        // Dropping a server that crashed panics with its log, and the report has that covered.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(deployment)));
        report
    }

    /// The order has a generator of its own, since what a fault draws depends on timing.
    fn inject_rounds(
        &self,
        injector: &mut Injector,
        mut order: Rng,
        verbose: bool,
    ) -> Result<(), NeedsOperator> {
        let mut round = self.faults.clone();
        round.retain(|fault| fault.applies_to(self.topology));
        let mut shards = injector.await_recovery()?;
        loop {
            order.shuffle(&mut round);
            for &fault in &round {
                if self.duration.is_some_and(|duration| injector.workload.now() >= duration) {
                    return Ok(());
                }
                shards = injector.inject(fault, &shards)?;
                if let Some(outage) = injector.outages.last().filter(|_| verbose) {
                    println!("{:?}, seed {}: {outage}", self.topology, self.seed);
                }
            }
            if self.duration.is_none() || round.is_empty() {
                return Ok(());
            }
        }
    }
}
