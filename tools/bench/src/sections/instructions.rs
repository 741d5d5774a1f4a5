//! Instructions for a pair: the one measure of speed that a busy machine does not disturb.

use super::{Plan, Results};
use crate::load::bulk;
use crate::load::pairs::{PIPELINE, Pairs};
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Setup, Stage};
use crate::stats::{Series, number};
use dlock_harness::{Builder, Conn};
use std::fs;

const PAIRS: usize = 10 * PIPELINE;

/// `ECHO` makes callgrind write out and reset its counts, so start-up is not among them.
/// Nor is the cron: it goes by the clock, so its share would grow with callgrind's slowness.
fn under_callgrind() -> Builder {
    setup::plain().config("hz 1").wrapper(&[
        "valgrind",
        "--tool=callgrind",
        "--vgdb=no",
        "--dump-before=echoCommand",
        "--toggle-collect=serverCron",
        "--collect-atstart=yes",
        "--callgrind-out-file=callgrind.%p",
    ])
}

/// Ends a stretch of counting, and returns its profile.
fn take_profile(lock: &Lock, conn: &mut Conn, dumps: &mut usize) -> String {
    conn.call("ECHO dump");
    *dumps += 1;
    let path = lock.server.dir().join(format!("callgrind.{}.{dumps}", lock.server.pid()));
    fs::read_to_string(path).expect("callgrind's profile, which needs the symbol echoCommand")
}

fn total(profile: &str) -> f64 {
    let total = profile.lines().find_map(|line| line.strip_prefix("totals:")?.trim().parse().ok());
    total.expect("a total in callgrind's profile")
}

/// The instructions for a pair in each round, and the last profile of DLOCK.
fn count(plan: &Plan, locks: &[Lock]) -> (Results<f64>, String) {
    let (mut conn, mut dumps) = (locks[0].server.conn(), 0);
    let mut dlock_profile = String::new();
    // Lets the server finish the rehashing that the resident locks began.
    Pairs::connect(&locks[0], 1, PIPELINE).run(PAIRS);
    let results = Results::measure(plan.slow_rounds, locks, |lock| {
        let mut pairs = Pairs::connect(lock, 1, PIPELINE);
        pairs.run(PIPELINE);
        take_profile(lock, &mut conn, &mut dumps);
        pairs.run(PAIRS);
        let profile = take_profile(lock, &mut conn, &mut dumps);
        let each = total(&profile) / PAIRS as f64;
        if lock.kind == Kind::Dlock {
            dlock_profile = profile;
        }
        each
    });
    (results, dlock_profile)
}

/// Shows whether loading the module makes the baseline dearer, which would flatter the ratios.
fn floor_without_module(plan: &Plan) -> Series {
    let server = under_callgrind().without_module().start();
    let lock = Lock::new(Kind::SetDel, &server);
    bulk::acquire(&lock, bulk::lasting(0..Stage::RESIDENTS));
    count(plan, &[lock]).0.series(Kind::SetDel, |each| *each)
}

pub fn run(plan: &Plan) -> Findings {
    let by_setup = Setup::ALL.map(|setup| {
        let stage = Stage::start(under_callgrind(), setup);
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
