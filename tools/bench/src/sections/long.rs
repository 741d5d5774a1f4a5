//! What it costs to wait for the disk and every replica before each grant.

use super::Plan;
use crate::load::pairs::{LEASE_MS, Pairs};
use crate::locks::{Kind, LONG_LEASE_MS, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Group};
use crate::stats::{Series, interleave};
use std::time::Instant;

pub fn run(plan: &Plan) -> Findings {
    let (mut rows, mut syncs, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for (replicas, name) in [(0, "no replica"), (2, "two replicas")] {
        let group = Group::start(&setup::deployed(), replicas);
        let lock = Lock::new(Kind::DlockResendSafe, &group.primary);
        for (connections, laps) in [(1, 300), (64, 50)] {
            let count = connections * plan.count(laps);
            let mut pairs = Pairs::connect(&lock, connections, 1);
            let rounds = interleave(plan.rounds, &[LEASE_MS, LONG_LEASE_MS], |&lease_ms| {
                group.settle();
                group.await_members();
                syncs.push(setup::sync_ms());
                pairs.lease_ms = lease_ms;
                pairs.run(connections);
                let start = Instant::now();
                pairs.run(count);
                count as f64 / start.elapsed().as_secs_f64()
            });
            let [ordinary, long] = [0, 1].map(|index| Series::of(&rounds[index], |rate| *rate));
            let ratio = long.over(&ordinary);
            let cells = [ordinary.show(0), long.show(0), ratio.show(2)];
            rows.push((format!("{connections}, {name}"), cells));
            if connections == 64 {
                let measure =
                    format!("pairs a second with long leases, 64 clients, {name}, times ordinary");
                targets.push(Target::at_least(&measure, 1.0 / 3.0, &ratio, 2));
            }
        }
    }
    let caption = format!(
        "Pairs a second with a lease of 30 s and of an hour. One `fdatasync` takes {} ms on this disk",
        Series::of(&syncs, |ms| *ms).show(2)
    );
    let mut table = Table::new(&caption, ["clients", "ordinary", "long", "ratio"]);
    rows.into_iter().for_each(|(name, cells)| table.row(&name, cells));
    Findings { tables: vec![table], targets }
}
