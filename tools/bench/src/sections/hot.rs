//! One hot lock, as the crowd grows.

use super::Plan;
use crate::load::hot::{self, Crowd, KINDS, Outcome};
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave, number};

const FEW: usize = 8;
const MANY: usize = 512;
const SIZES: [usize; 3] = [FEW, 64, MANY];

fn rate(outcome: &Outcome) -> f64 {
    outcome.grants() / outcome.cost.wall
}

fn commands(outcome: &Outcome) -> f64 {
    outcome.commands as f64 / outcome.grants()
}

fn cpu(outcome: &Outcome) -> f64 {
    outcome.cost.cpu_us_each(outcome.grants())
}

fn longest_wait_ms(outcome: &Outcome) -> f64 {
    outcome.longest_wait.as_secs_f64() * 1e3
}

/// The grants of the luckiest contender less those of the unluckiest.
fn gap(outcome: &Outcome) -> f64 {
    let grants = Series::of(&outcome.grants_each, |grants| *grants as f64);
    grants.max() - grants.min()
}

pub fn run(plan: &Plan) -> Findings {
    // A Redisson-style contender has two connections, and the usual limit is 1,024.
    rlimit::increase_nofile_limit(4 * MANY as u64).expect("raising the limit on open files");
    let server = setup::plain().start();
    let cases: Vec<_> = SIZES.into_iter().flat_map(|size| KINDS.map(|kind| (size, kind))).collect();
    let outcomes = interleave(plan.rounds, &cases, |&(size, kind)| {
        let crowd = Crowd { size, min_time: plan.millis(400), ..Crowd::DEFAULT };
        hot::run(&Lock::new(kind, &server), &crowd)
    });
    let series = |size, kind, value: fn(&Outcome) -> f64| {
        let index = cases.iter().position(|&case| case == (size, kind)).expect("a measured case");
        Series::of(&outcomes[index], value)
    };

    let mut table = Table::new(
        "One hot lock",
        [
            "contenders, lock",
            "grants a second",
            "commands a grant",
            "server CPU a grant, µs",
            "gap in grants",
            "longest wait, ms",
            "server busy",
        ],
    );
    for &(size, kind) in &cases {
        let series = |value| series(size, kind, value);
        let cells = [
            series(rate).show(0),
            number(series(commands).median(), 2),
            series(cpu).show(0),
            number(series(gap).median(), 0),
            number(series(longest_wait_ms).median(), 1),
            format!("{:.0}%", series(|outcome| outcome.cost.busy_percent()).median()),
        ];
        table.row(&format!("{size}, {}", kind.name()), cells);
    }

    let dlock = |size, value| series(size, Kind::Dlock, value);
    let worst = |value| Series::single(Series::of(&SIZES, |&size| dlock(size, value).max()).max());
    let growth = dlock(MANY, cpu).over(&dlock(FEW, cpu));
    let lead = dlock(MANY, rate).over(&series(MANY, Kind::RedissonStyle, rate));
    let targets = vec![
        Target::at_most("hot lock: commands a grant, in the worst round", 2.0, &worst(commands), 2),
        Target::at_most("hot lock: CPU a grant at 512, times that at 8", 2.0, &growth, 2),
        Target::at_least("hot lock: grants a second at 512, times Redisson-style", 20.0, &lead, 0),
        Target::at_most("hot lock: gap in grants, in the worst round", 1.0, &worst(gap), 0),
    ];
    Findings { tables: vec![table], targets }
}
