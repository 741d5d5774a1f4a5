//! Instructions for a pair.

use super::{Plan, Results};
use crate::callgrind::{self, Counter};
use crate::load::bulk;
use crate::load::pairs::{PIPELINE, Pairs};
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Setup, Stage};
use crate::stats::{Series, number};
use std::fs;

const PAIRS: usize = 10 * PIPELINE;

/// The instructions for a pair in each round, and the last profile of DLOCK.
fn count(plan: &Plan, locks: &[Lock]) -> (Results<f64>, String) {
    let mut counter = Counter::new(locks[0].server);
    let mut dlock_profile = String::new();
    // Lets the server finish the rehashing that the resident locks began.
    Pairs::connect(&locks[0], 1, PIPELINE).run(PAIRS);
    let results = Results::measure(plan.slow_rounds, locks, |lock| {
        let mut pairs = Pairs::connect(lock, 1, PIPELINE);
        pairs.run(PIPELINE);
        let profile = counter.profile(|| pairs.run(PAIRS));
        let each = profile.total() / PAIRS as f64;
        if lock.kind == Kind::Dlock {
            dlock_profile = profile.0;
        }
        each
    });
    (results, dlock_profile)
}

/// Shows whether loading the module makes the baseline dearer, which would flatter the ratios.
fn floor_without_module(plan: &Plan) -> Series {
    let server = callgrind::around(setup::quiet()).without_module().start();
    let lock = Lock::new(Kind::SetDel, &server);
    bulk::acquire(&lock, bulk::lasting(0..Stage::RESIDENTS));
    count(plan, &[lock]).0.series(Kind::SetDel, |each| *each)
}

pub fn run(plan: &Plan) -> Findings {
    let by_setup = Setup::ALL.map(|setup| {
        let stage = Stage::start(callgrind::around(setup::plain()), setup);
        let (results, profile) = count(plan, &stage.locks());
        if setup == Setup::Replica {
            fs::write(&plan.profile, profile).expect("keeping the profile");
        }
        results
    });
    let [plain, replicated, ..] = &by_setup;
    let cell = |count: Series, results: &Results<f64>| {
        let ratio = count.over(&results.series(Kind::SetDel, |each| *each));
        format!("{} · {}", number(count.median(), 0), ratio.show(2))
    };

    let mut table = Table::new(
        "Instructions for a pair · the ratio to SET + DEL",
        ["lock"].into_iter().chain(Setup::ALL.map(Setup::name)),
    );
    for kind in plain.kinds() {
        let cells = by_setup.iter().map(|results| cell(results.series(kind, |n| *n), results));
        table.row(kind.name(), cells);
    }
    table.row("SET + DEL, module not loaded", [cell(floor_without_module(plan), plain)]);

    let ratio = replicated.ratio(Kind::Dlock, Kind::SetDel, |each| *each);
    let target =
        Target::at_most("instructions for a pair with a replica, times SET + DEL", 1.25, &ratio, 3);
    Findings { tables: vec![table], targets: vec![target], plots: vec![] }
}
