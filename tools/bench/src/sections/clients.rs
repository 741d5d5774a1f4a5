//! Each shipped client against the usual lock of its language, on a deployed server.

use super::Plan;
use crate::delay::{Network, Route};
use crate::load::fleet::{Fleet, Language, Outcome, Round};
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Group};
use crate::stats::{Series, interleave, number};
use std::collections::BTreeMap;
use std::time::Duration;

const PROCESSES: usize = 4;
const WORKERS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Load {
    /// So many workers in one process, each with a lock of its own.
    Pairs(usize),
    /// The same in every process. It warms them up sooner than a lock that they take in turn.
    Everywhere,
    Hot,
}

const LOADS: [Load; 3] = [Load::Pairs(1), Load::Pairs(WORKERS), Load::Hot];

/// A name for the tables, and the library and the variant for the load program.
type Contender = (&'static str, &'static str, &'static str);

pub struct Contest {
    language: Language,
    /// Ours is the first.
    contenders: &'static [Contender],
    hot_workers_each: usize,
    /// The time that a JIT compiler needs for most of its work.
    warm_up_ms: usize,
    /// The rival by its index, and the least ratio to it.
    targets: &'static [(Load, usize, f64)],
}

pub const JAVA: Contest = Contest {
    language: Language::Java,
    contenders: &[
        ("DLOCK over Lettuce", "lettuce", "fair"),
        ("DLOCK over Jedis", "jedis", "fair"),
        ("Redisson", "redisson", "plain"),
        ("Redisson, fair", "redisson", "fair"),
    ],
    hot_workers_each: WORKERS,
    warm_up_ms: 20_000,
    targets: &[(LOADS[0], 2, 1.5), (LOADS[1], 2, 3.0), (Load::Hot, 3, 15.0)],
};

pub const GO: Contest = Contest {
    language: Language::Go,
    contenders: &[("DLOCK", "dlock", "-"), ("redsync", "redsync", "-")],
    hot_workers_each: WORKERS,
    warm_up_ms: 200,
    targets: &[(LOADS[0], 1, 1.0), (LOADS[1], 1, 1.0)],
};

pub const NODE: Contest = Contest {
    language: Language::Node,
    contenders: &[("DLOCK", "dlock", "-"), ("node-redlock", "redlock", "-")],
    warm_up_ms: 2_000,
    ..GO
};

pub const PYTHON: Contest = Contest {
    language: Language::Python,
    contenders: &[("DLOCK", "dlock", "dlock"), ("redis-py", "redis-py", "0.1")],
    hot_workers_each: 4,
    ..GO
};

type Case = (Network, Load, Contender);

/// The fields are dropped in this order, so that no client sees its server go.
struct Arena {
    fleets: BTreeMap<&'static str, Fleet>,
    routes: [Route; 2],
    group: Group,
    processes: usize,
    hot_workers_each: usize,
}

impl Arena {
    fn start(plan: &Plan, contest: &Contest) -> Self {
        let (processes, hot_workers_each) =
            if plan.quick { (2, 4) } else { (PROCESSES, contest.hot_workers_each) };
        // Redisson has up to a connection a thread, and the relay four descriptors for each.
        rlimit::increase_nofile_limit(4_096).expect("raising the limit on open files");
        let group = Group::start(&setup::deployed(), 1).with_residents();
        let routes = Network::ALL.map(|network| network.route(group.primary.port()));
        let mut fleets = BTreeMap::new();
        for &(_, library, _) in contest.contenders {
            let start = || Fleet::start(contest.language, library, processes);
            fleets.entry(library).or_insert_with(start);
        }
        Self { fleets, routes, group, processes, hot_workers_each }
    }

    fn run(&mut self, (network, load, (_, library, variant)): Case, time: Duration) -> Outcome {
        let (processes, workers_each) = match load {
            Load::Pairs(workers) => (1, workers),
            Load::Everywhere => (self.processes, 8),
            Load::Hot => (self.processes, self.hot_workers_each),
        };
        let (port, is_hot) = (self.routes[network as usize].port, load == Load::Hot);
        // Redisson has one command in flight on a connection, so a delay calls for more of them.
        let pool = if network == Network::Loopback { 8 } else { WORKERS };
        let round = Round { port, pool, variant, is_hot, processes, workers_each, time };
        let outcome = self.fleets.get_mut(library).expect("a fleet").run(round);
        self.group.settle();
        outcome
    }

    /// The rounds of each contender. One that does not count comes first, to open the connections.
    fn measure(&mut self, cases: &[Case], rounds: usize, time: Duration) -> Vec<Vec<Outcome>> {
        cases.iter().for_each(|&case| _ = self.run(case, time / 4));
        interleave(rounds, cases, |&case| self.run(case, time))
    }
}

fn rate(rounds: &[Outcome]) -> Series {
    Series::of(rounds, |it| it.per_second)
}

pub fn run(plan: &Plan, contest: &Contest) -> Findings {
    let Contest { language, contenders, .. } = *contest;
    if let Err(reason) = language.build() {
        eprintln!("is left out, because its program could not be built:\n{reason}");
        return Findings::default();
    }
    let mut arena = Arena::start(plan, contest);
    let cases = |network, load| Vec::from_iter(contenders.iter().map(|&it| (network, load, it)));
    // Each process sees only a quarter of the grants, so the code for waiting is slow to get compiled.
    for (load, share) in [(Load::Everywhere, 3), (Load::Hot, 1), (LOADS[1], 3), (LOADS[0], 10)] {
        for case in cases(Network::Loopback, load) {
            arena.run(case, plan.millis(contest.warm_up_ms / share));
        }
    }

    let hot_workers = arena.processes * arena.hot_workers_each;
    let mut table = Table::new(
        &format!(
            "{language:?}: pairs a second, and one hot lock with {hot_workers} workers in {} processes",
            arena.processes
        ),
        ["lock", "1 worker", "64 workers", "hot: grants a second", "hot: longest wait, ms"],
    );
    let mut targets = Vec::new();
    for (network, rounds) in Network::ALL.into_iter().zip([plan.rounds, plan.slow_rounds]) {
        let outcomes = LOADS.map(|load| {
            let time = plan.millis(if load == Load::Hot { 1_000 } else { 300 });
            arena.measure(&cases(network, load), rounds, time)
        });
        for (index, (name, ..)) in contenders.iter().enumerate() {
            let wait = Series::of(&outcomes[2][index], |it| it.longest_wait.as_secs_f64() * 1e3);
            let rates = outcomes.iter().map(|it| rate(&it[index]));
            table.row(&network.qualify(name), rates.chain([wait]).map(|it| number(it.median(), 0)));
        }
        for &(load, rival, least) in contest.targets.iter().filter(|_| network == Network::Loopback)
        {
            let outcomes = &outcomes[LOADS.iter().position(|&it| it == load).expect("a load")];
            let work = match load {
                Load::Pairs(1) => "pairs a second, 1 worker".into(),
                Load::Pairs(workers) => format!("pairs a second, {workers} workers"),
                _ => "grants a second on a hot lock".into(),
            };
            let measure = format!("{language:?}: {work}, times {}", contenders[rival].0);
            let lead = rate(&outcomes[0]).over(&rate(&outcomes[rival]));
            targets.push(Target::at_least(&measure, least, &lead, 2));
        }
    }
    Findings { tables: vec![table], targets }
}
