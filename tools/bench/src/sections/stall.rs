//! The longest that another client waits while a great many locks go away.

use super::{Plan, Results, holder_name};
use crate::load::bulk;
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::number;
use crate::wire::{Answer, Wire};
use dlock_harness::{PATIENCE, wait_until};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Leaves a core for the server's background thread. A stall may be missed by this much.
const PROBE_GAP: Duration = Duration::from_micros(200);

struct Round {
    idle_ms: f64,
    flush_ms: f64,
    expiry_ms: f64,
    all_gone_s: f64,
}

fn timed(wire: &mut Wire, command: &[&[u8]]) -> (Answer, f64) {
    wire.push(command);
    let start = Instant::now();
    (wire.round_trip(), start.elapsed().as_secs_f64() * 1e3)
}

/// The slowest reply in ms, until `done` is content with the number of keys and the time passed.
fn probe(wire: &mut Wire, done: impl Fn(Answer, Duration) -> bool) -> f64 {
    let (start, mut longest) = (Instant::now(), 0.0_f64);
    loop {
        let (keys, ms) = timed(wire, &[b"DBSIZE"]);
        longest = longest.max(ms);
        if done(keys, start.elapsed()) {
            return longest;
        }
        assert!(start.elapsed() < 5 * PATIENCE, "the locks did not go away");
        sleep(PROBE_GAP);
    }
}

fn measure(plan: &Plan, lock: &Lock) -> Round {
    let (mut wire, mut conn) = (lock.connect(), lock.server.conn());
    let start = Instant::now();
    bulk::acquire(lock, bulk::lasting(0..plan.locks));
    let time_to_fill = start.elapsed().mul_f64(1.25);

    let idle_ms = probe(&mut wire, |_, passed| passed > plan.millis(500));
    let (_, command_ms) = timed(&mut wire, &[b"FLUSHALL", b"ASYNC"]);
    let flush_ms = command_ms.max(probe(&mut wire, |_, passed| passed > plan.millis(1_500)));
    wait_until("the flush to end", || conn.info_int("memory", "lazyfree_pending_objects") == 0);

    let end = bulk::acquire_with_one_end(lock, plan.locks, time_to_fill);
    let expiry_ms = probe(&mut wire, |keys, _| keys == Answer::Int(0));
    Round { idle_ms, flush_ms, expiry_ms, all_gone_s: end.elapsed().as_secs_f64() }
}

pub fn run(plan: &Plan) -> Findings {
    let server = setup::plain().start();
    let locks = [Kind::Dlock, Kind::SetDel].map(|kind| Lock::new(kind, &server));
    let results = Results::measure(plan.slow_rounds, &locks, |lock| measure(plan, lock));

    let mut table = Table::new(
        &format!("The slowest reply in ms, with {} locks", number(plan.locks as f64, 0)),
        ["lock", "at rest", "`FLUSHALL ASYNC`", "all leases end", "seconds until all are gone"],
    );
    let columns: [fn(&Round) -> f64; 4] =
        [|it| it.idle_ms, |it| it.flush_ms, |it| it.expiry_ms, |it| it.all_gone_s];
    for kind in results.kinds() {
        table.row(&holder_name(kind), columns.map(|value| results.series(kind, value).show(1)));
    }
    let [_, flush, expiry, _] = columns.map(|value| results.series(Kind::Dlock, value));
    let targets = vec![
        Target::at_most("longest stall when all leases end together, ms", 20.0, &expiry, 1),
        Target::at_most("longest stall on `FLUSHALL ASYNC`, ms", 20.0, &flush, 1),
    ];
    Findings { tables: vec![table], targets }
}
