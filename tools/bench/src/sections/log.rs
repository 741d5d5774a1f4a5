//! What `DLOCK.LOG` costs, in instructions.

use super::Plan;
use crate::callgrind::{self, Counter};
use crate::load::bulk;
use crate::load::pairs::{PIPELINE, Pairs};
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave};
use std::thread::sleep;
use std::time::{Duration, Instant};

const PAIRS: usize = 40 * PIPELINE;
/// Seldom, so that asking adds next to nothing to the count.
const POLL: Duration = Duration::from_millis(200);

pub fn run(plan: &Plan) -> Findings {
    let server = callgrind::around(setup::plain()).start();
    let lock = Lock::new(Kind::Dlock, &server);
    let (mut conn, mut counter) = (server.conn(), Counter::new(&server));
    let (mut pairs, leases) = (Pairs::connect(&lock, 1, PIPELINE), plan.count(10_000));
    pairs.run(PAIRS);
    let pair = interleave(plan.slow_rounds, &[0, 1_024], |max_len| {
        conn.ok(&format!("CONFIG SET dlock.log-max-len {max_len}"));
        counter.profile(|| pairs.run(PAIRS)).total() / PAIRS as f64
    });
    conn.ok("FLUSHALL SYNC");
    let expiry = interleave(plan.slow_rounds, &[0, 1_024], |max_len| {
        conn.ok(&format!("CONFIG SET dlock.log-max-len {max_len}"));
        let end = bulk::acquire_with_one_end(&lock, leases, plan.millis(2_500));
        let profile = counter.profile(|| {
            sleep(end - Instant::now());
            while conn.call("DBSIZE") != 0 {
                sleep(POLL);
            }
        });
        profile.total() / leases as f64
    });

    let mut table = Table::new("Instructions", ["work", "log off", "log on", "ratio"]);
    let work = [("an uncontended pair", pair, 1.01), ("a lease in a mass expiry", expiry, 1.1)];
    let targets = work.map(|(name, rounds, limit)| {
        let [off, on] = [0, 1].map(|index| Series::of(&rounds[index], |count| *count));
        table.row(name, [off.show(0), on.show(0), on.over(&off).show(3)]);
        let measure = format!("instructions for {name}, times those with no log");
        Target::at_most(&measure, limit, &on.over(&off), 3)
    });
    Findings { tables: vec![table], targets: targets.into() }
}
