//! Time for an uncontended pair.

use super::{Plan, Results};
use crate::load::Cost;
use crate::load::pairs::{PIPELINE, Pairs};
use crate::locks::Kind;
use crate::report::{Findings, Plot, Table, Target};
use crate::setup::{self, Setup, Stage};
use crate::stats::number;

struct Run {
    cpu_us: f64,
    per_second: f64,
    busy_percent: f64,
}

fn measure(
    plan: &Plan,
    setup: Setup,
    connections: usize,
    depth: usize,
    count: usize,
) -> Results<Run> {
    let stage = Stage::start(setup::plain(), setup);
    Results::measure(plan.rounds, &stage.locks(), |lock| {
        let mut pairs = Pairs::connect(lock, connections, depth);
        pairs.run(connections * depth);
        let cost = Cost::of(&stage.server, || pairs.run(count));
        stage.settle();
        Run {
            cpu_us: cost.cpu_us_each(count as f64),
            per_second: count as f64 / cost.wall,
            busy_percent: cost.busy_percent(),
        }
    })
}

fn cpu(run: &Run) -> f64 {
    run.cpu_us
}

fn table(caption: &str, results: &Results<Run>) -> Table {
    let mut table = Table::new(
        caption,
        ["lock", "server CPU, µs", "times SET + DEL", "pairs a second", "server busy"],
    );
    for kind in results.kinds() {
        let cells = [
            results.series(kind, cpu).show(2),
            results.ratio(kind, Kind::SetDel, cpu).show(2),
            results.series(kind, |run| run.per_second).show(0),
            format!("{:.0}%", results.series(kind, |run| run.busy_percent).median()),
        ];
        table.row(kind.name(), cells);
    }
    table
}

pub fn pipelined(plan: &Plan) -> Findings {
    let [plain, others @ ..] =
        Setup::ALL.map(|setup| measure(plan, setup, 4, PIPELINE, plan.count(25_600)));

    let mut by_setup = Table::new(
        "Server CPU for a pipelined pair, in µs · the ratio to SET + DEL",
        ["lock"].into_iter().chain(Setup::ALL[1..].iter().map(|setup| setup.name())),
    );
    let mut plot = Plot::new("pair", "Server CPU for a pipelined pair, in µs (less is better)", 2);
    for kind in plain.kinds() {
        let cells = others.iter().map(|results| {
            let ratio = results.ratio(kind, Kind::SetDel, cpu);
            format!("{} · {}", number(results.series(kind, cpu).median(), 2), ratio.show(2))
        });
        by_setup.row(kind.name(), cells);
        plot.bar(kind.name(), plain.series(kind, cpu).median());
    }

    let target = |base: Kind, limit| {
        let measure = format!("server CPU for a pipelined pair, times {}", base.name());
        Target::at_most(&measure, limit, &plain.ratio(Kind::Dlock, base, cpu), 2)
    };
    Findings {
        tables: vec![table("A pipelined pair", &plain), by_setup],
        targets: vec![target(Kind::SetScript, 0.75), target(Kind::RedissonStyle, 1.0 / 3.0)],
        plots: vec![plot],
    }
}

pub fn unpipelined(plan: &Plan) -> Findings {
    let tables = [(1, "one connection", 1_600), (32, "32 connections", 3_200)].map(
        |(connections, name, count)| {
            let results = measure(plan, Setup::Plain, connections, 1, plan.count(count));
            table(&format!("An unpipelined pair, on {name}"), &results)
        },
    );
    Findings { tables: tables.into(), targets: vec![], plots: vec![] }
}
