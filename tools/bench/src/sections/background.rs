//! What the timer costs when it has work that it cannot do, or a lock to look for.

use super::Plan;
use crate::load::{Cost, bulk};
use crate::locks::{Claim, Kind, LONG_LEASE_MS, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, number};
use dlock_harness::{Cluster, wait_until};
use std::thread::sleep;

const RENAMES: usize = 5;

/// The keys that the server had, and its cost.
fn cluster_down(plan: &Plan) -> (i64, Cost) {
    let cluster = Cluster::start(setup::plain(), 1, false);
    let (server, lease) = (&cluster.nodes[0], plan.millis(3_000));
    let claims = (0..plan.count(100_000)).map(|id| Claim::new(id, lease.as_millis() as u64));
    bulk::acquire(&Lock::new(Kind::Dlock, server), claims);
    let mut conn = server.conn();
    conn.ok("CLUSTER DELSLOTS 0");
    wait_until("the cluster to be down", || {
        conn.call("CLUSTER INFO").text().contains("cluster_state:fail")
    });
    sleep(lease);
    (conn.call("DBSIZE").int(), Cost::of(server, || sleep(plan.millis(3_000))))
}

fn renames(plan: &Plan) -> (i64, Cost) {
    let server = setup::plain().start();
    let mut conn = server.conn();
    conn.ok(&format!("DEBUG POPULATE {}", 5 * plan.locks));
    conn.call(&format!("DLOCK.ACQUIRE moved:0 owner {LONG_LEASE_MS}")).int();
    let cost = Cost::of(&server, || {
        for step in 0..RENAMES {
            conn.ok(&format!("RENAME moved:{step} moved:{}", step + 1));
            sleep(plan.millis(1_000));
        }
    });
    (conn.call("DBSIZE").int(), cost)
}

pub fn run(plan: &Plan) -> Findings {
    let mut table = Table::new("An otherwise idle server", ["case", "keys", "% of a core"]);
    let mut targets = Vec::new();
    for (case, (keys, cost)) in [
        ("leases run out in a cluster that is down", cluster_down(plan)),
        ("a lock is renamed each second", renames(plan)),
    ] {
        let share = Series::single(cost.busy_percent());
        table.row(case, [number(keys as f64, 0), share.show(1)]);
        targets.push(Target::at_most(&format!("% of a core when {case}"), 5.0, &share, 1));
    }
    Findings { tables: vec![table], targets }
}
