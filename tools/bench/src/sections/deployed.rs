//! The primary's cost for a pair as people deploy it: a replica, an AOF, and an event.

use super::Plan;
use crate::callgrind::{self, Counter};
use crate::load::Cost;
use crate::load::pairs::{PIPELINE, Pairs};
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Plot, Table, Target};
use crate::setup::{self, Setup, Stage};
use crate::stats::{Series, interleave, number};
use dlock_harness::Builder;
use std::fs;

const COUNTED_PAIRS: usize = 20 * PIPELINE;

struct Contender {
    name: &'static str,
    kind: Kind,
    events: &'static str,
    /// `KEd` sends each event on two channels, and `Ed` on one, as the Lua lock does.
    channels: &'static str,
}

const fn dlock(name: &'static str, events: &'static str, channels: &'static str) -> Contender {
    Contender { name, kind: Kind::DlockResendSafe, events, channels }
}

const ALL_EVENTS: &str = "acquired,released,expired,free";
const RIVAL: usize = 4;
const CONTENDERS: [Contender; 5] = [
    dlock("DLOCK, free, KEd", "free", "KEd"),
    dlock("DLOCK, all events, KEd", ALL_EVENTS, "KEd"),
    dlock("DLOCK, free, Ed", "free", "Ed"),
    dlock("DLOCK, all events, Ed", ALL_EVENTS, "Ed"),
    Contender { kind: Kind::SetPublish, ..dlock(Kind::SetPublish.name(), "free", "Ed") },
];

fn start(builder: Builder) -> Stage {
    let stage = Stage::start(builder, Setup::Replica);
    setup::subscribe_and_discard(&stage.server);
    stage
}

/// One series for each contender. `measure` gets connections that have been used already.
fn measure(
    stage: &Stage,
    rounds: usize,
    (connections, depth): (usize, usize),
    mut measure: impl FnMut(&Contender, &mut Pairs<'_>) -> f64,
) -> Vec<Series> {
    let results = interleave(rounds, &CONTENDERS, |contender| {
        let Contender { events, channels, .. } = contender;
        let settings = format!("dlock.events {events} notify-keyspace-events {channels}");
        stage.server.conn().ok(&format!("CONFIG SET {settings}"));
        let lock = Lock::new(contender.kind, &stage.server);
        let mut pairs = Pairs::connect(&lock, connections, depth);
        pairs.run(connections * depth);
        let result = measure(contender, &mut pairs);
        stage.settle();
        result
    });
    results.iter().map(|rounds| Series::of(rounds, |it| *it)).collect()
}

pub fn run(plan: &Plan) -> Findings {
    let stage = start(setup::deployed());
    let cpu = |load, count: usize| {
        measure(&stage, 3 * plan.rounds, load, |_, pairs| {
            Cost::of(&stage.server, || pairs.run(count)).cpu_us_each(count as f64)
        })
    };
    let pipelined = cpu((4, PIPELINE), plan.count(12_800));
    let unpipelined = cpu((32, 1), plan.count(1_600));

    let stage = start(callgrind::around(setup::deployed()));
    let mut counter = Counter::new(&stage.server);
    let instructions = measure(&stage, plan.slow_rounds, (1, PIPELINE), |contender, pairs| {
        let profile = counter.profile(|| pairs.run(COUNTED_PAIRS));
        if contender.name == CONTENDERS[0].name {
            let path = plan.profile.with_extension("deployed.out");
            fs::write(path, &profile.0).expect("keeping the profile");
        }
        profile.total() / COUNTED_PAIRS as f64
    });

    let mut table = Table::new(
        "The primary's work for a deployed pair · the ratio to the Lua lock",
        ["lock", "CPU in µs, pipelined", "CPU in µs, not pipelined", "instructions"],
    );
    let mut plot = Plot::new("deployed", "CPU for a deployed pair, in µs (less is better)", 2);
    for (index, contender) in CONTENDERS.iter().enumerate() {
        let cells =
            [(&pipelined, 2), (&unpipelined, 1), (&instructions, 0)].map(|(all, digits)| {
                let ratio = all[index].over(&all[RIVAL]).median();
                format!("{} · {}", number(all[index].median(), digits), number(ratio, 2))
            });
        table.row(contender.name, cells);
        plot.bar(contender.name, pipelined[index].median());
    }
    let targets =
        [(0, "`dlock.events free`", 0.7), (1, "all events", 0.9)].map(|(index, events, limit)| {
            let measure = format!("CPU for a deployed pair with {events}, times a Lua lock");
            Target::at_most(&measure, limit, &pipelined[index].over(&pipelined[RIVAL]), 2)
        });
    Findings { tables: vec![table], targets: targets.into(), plots: vec![plot] }
}
