//! The Java client against the real Redisson, on a deployed server.

use super::Plan;
use crate::delay::{Network, Route};
use crate::load::jvm::{self, Fleet, Library, Outcome, Round};
use crate::report::{Findings, Plot, Table, Target};
use crate::setup::{self, Setup, Stage};
use crate::stats::{Series, interleave, number};
use std::time::Duration;

const JVMS: usize = 4;
const THREADS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Contender {
    name: &'static str,
    library: Library,
    is_fair: bool,
}

const DLOCK: Contender =
    Contender { name: "DLOCK over Lettuce", library: Library::Lettuce, is_fair: true };
const JEDIS: Contender = Contender { name: "DLOCK over Jedis", library: Library::Jedis, ..DLOCK };
const PLAIN: Contender =
    Contender { name: "Redisson, plain lock", library: Library::Redisson, is_fair: false };
const FAIR: Contender = Contender { name: "Redisson, fair lock", is_fair: true, ..PLAIN };

const UNCONTENDED: [Contender; 3] = [DLOCK, JEDIS, PLAIN];
const CONTENDED: [Contender; 3] = [DLOCK, FAIR, PLAIN];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Load {
    /// So many threads in one JVM, each with a lock of its own.
    Pairs(usize),
    /// The same in every JVM. It warms them up sooner than a lock that they take in turn.
    Everywhere,
    Hot,
}

const PAIRS: [(Load, &str); 2] =
    [(Load::Pairs(1), "1 thread"), (Load::Pairs(THREADS), "64 threads")];

type Case = (Network, Load, Contender);

fn cases(loads: &[Load], contenders: [Contender; 3]) -> Vec<Case> {
    let on = |network| loads.iter().flat_map(move |&load| contenders.map(|it| (network, load, it)));
    Network::ALL.into_iter().flat_map(on).collect()
}

/// The fields are dropped in this order, so that no client sees its server go.
struct Arena {
    fleets: [(Library, Fleet); 3],
    routes: [(Network, Route); 2],
    stage: Stage,
    hot_threads_each: usize,
}

impl Arena {
    fn start(plan: &Plan) -> Self {
        let (jvms, hot_threads_each) = if plan.quick { (2, 8) } else { (JVMS, THREADS) };
        // Redisson has up to a connection a thread, and the relay four descriptors for each.
        rlimit::increase_nofile_limit(4_096).expect("raising the limit on open files");
        let stage = Stage::start(setup::deployed(), Setup::Replica);
        let routes = Network::ALL.map(|network| (network, network.route(stage.server.port())));
        let sizes = [(Library::Lettuce, jvms), (Library::Jedis, 1), (Library::Redisson, jvms)];
        let fleets = sizes.map(|(library, size)| (library, Fleet::start(library, size)));
        Self { fleets, routes, stage, hot_threads_each }
    }

    fn run(&mut self, (network, load, contender): Case, time: Duration) -> Outcome {
        let route = self.routes.iter().find(|entry| entry.0 == network);
        let fleet = self.fleets.iter_mut().find(|entry| entry.0 == contender.library);
        let (port, fleet) = (route.expect("a route").1.port, &mut fleet.expect("a fleet").1);
        let (jvms, threads_each) = match load {
            Load::Pairs(threads) => (1, threads),
            Load::Everywhere => (fleet.size(), 8),
            Load::Hot => (fleet.size(), self.hot_threads_each),
        };
        let (is_fair, is_hot) = (contender.is_fair, load == Load::Hot);
        // Redisson has one command in flight on a connection, so a delay calls for more of them.
        let pool = if network == Network::Loopback { 8 } else { THREADS };
        let outcome = fleet.run(Round { port, pool, is_fair, is_hot, jvms, threads_each, time });
        self.stage.settle();
        outcome
    }

    /// One round that does not count comes first, as it opens the connections.
    fn measure(&mut self, cases: Vec<Case>, rounds: usize, time: Duration) -> Measured {
        cases.iter().for_each(|&case| _ = self.run(case, time / 4));
        let outcomes = interleave(rounds, &cases, |&case| self.run(case, time));
        Measured(cases.into_iter().zip(outcomes).collect())
    }

    /// Gives the JIT compiler time for most of its work. Redisson has the most code to compile.
    fn warm_up(&mut self, plan: &Plan, steps: &[(Load, Contender, usize)]) {
        for &(load, contender, millis) in steps {
            self.run((Network::Loopback, load, contender), plan.millis(millis));
        }
    }
}

struct Measured(Vec<(Case, Vec<Outcome>)>);

impl Measured {
    fn series(&self, case: Case, value: fn(&Outcome) -> f64) -> Series {
        Series::of(&self.0.iter().find(|entry| entry.0 == case).expect("a measured case").1, value)
    }

    /// DLOCK's figure over the rival's, on loopback.
    fn ratio(&self, load: Load, rival: Contender, value: fn(&Outcome) -> f64) -> Series {
        let series = |contender| self.series((Network::Loopback, load, contender), value);
        series(DLOCK).over(&series(rival))
    }
}

fn rate(outcome: &Outcome) -> f64 {
    outcome.per_second
}

fn longest_wait_ms(outcome: &Outcome) -> f64 {
    outcome.longest_wait.as_secs_f64() * 1e3
}

fn report_pairs(measured: &Measured, findings: &mut Findings) {
    let mut table = Table::new(
        "Java: pairs of lock and unlock a second, when each thread has its own lock",
        ["network, lock"].into_iter().chain(PAIRS.map(|(_, name)| name)),
    );
    for network in Network::ALL {
        for contender in UNCONTENDED {
            let cell = |(load, _)| measured.series((network, load, contender), rate).show(0);
            table.row(&format!("{}, {}", network.name(), contender.name), PAIRS.map(cell));
        }
    }
    let mut plot = Plot::new("java-pairs", "Java: uncontended pairs a second (more is better)", 0);
    for (load, name) in PAIRS {
        plot.group(name.into());
        for contender in UNCONTENDED {
            let pairs = measured.series((Network::Loopback, load, contender), rate);
            plot.bar(contender.name, pairs.median());
        }
        let measure = format!("Java, {name}: uncontended pairs a second, times Redisson's lock");
        let lead = measured.ratio(load, PLAIN, rate);
        findings.targets.push(Target::at_least(&measure, 1.5, &lead, 2));
    }
    findings.tables.push(table);
    findings.plots.push(plot);
}

fn report_hot(measured: &Measured, arena: &Arena, findings: &mut Findings) {
    let jvms = arena.fleets[0].1.size();
    let mut table = Table::new(
        &format!(
            "Java: one hot lock, with {} threads in {jvms} JVMs",
            jvms * arena.hot_threads_each
        ),
        ["network, lock", "grants a second", "longest wait, ms"],
    );
    let mut plot =
        Plot::new("java-hot", "Java: grants a second on one hot lock (more is better)", 0);
    for network in Network::ALL {
        plot.group(network.name().into());
        for contender in CONTENDED {
            let series = |value| measured.series((network, Load::Hot, contender), value);
            let cells = [series(rate).show(0), number(series(longest_wait_ms).median(), 0)];
            table.row(&format!("{}, {}", network.name(), contender.name), cells);
            plot.bar(contender.name, series(rate).median());
        }
    }
    let measure = |what| format!("Java, one hot lock: {what}, times Redisson's fair lock");
    let ratio = |value| measured.ratio(Load::Hot, FAIR, value);
    findings.targets.extend([
        Target::at_least(&measure("grants a second"), 5.0, &ratio(rate), 1),
        Target::at_most(&measure("the longest wait"), 1.0, &ratio(longest_wait_ms), 2),
    ]);
    findings.tables.push(table);
    findings.plots.push(plot);
}

pub fn run(plan: &Plan) -> Findings {
    let mut findings = Findings::default();
    if let Err(reason) = jvm::build() {
        eprintln!("is left out, because its Java program could not be built:\n{reason}");
        return findings;
    }
    let mut arena = Arena::start(plan);

    let (all, hot) = (Load::Everywhere, Load::Hot);
    arena.warm_up(plan, &[(all, DLOCK, 10_000), (all, PLAIN, 12_000), (all, FAIR, 10_000)]);
    // Each JVM sees only a quarter of the grants, so the code for waiting is slow to get compiled.
    arena.warm_up(plan, &[(hot, DLOCK, 15_000), (hot, PLAIN, 15_000), (hot, FAIR, 15_000)]);
    let hot = arena.measure(cases(&[hot], CONTENDED), plan.rounds, plan.millis(1_500));

    for (load, _) in PAIRS {
        arena.warm_up(plan, &[(load, DLOCK, 2_000), (load, JEDIS, 3_000), (load, PLAIN, 4_000)]);
    }
    let loads = PAIRS.map(|(load, _)| load);
    let pairs = arena.measure(cases(&loads, UNCONTENDED), plan.rounds, plan.millis(250));

    report_pairs(&pairs, &mut findings);
    report_hot(&hot, &arena, &mut findings);
    findings
}
