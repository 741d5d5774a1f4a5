//! What it costs to wait for a replica before each grant.

use super::Plan;
use crate::delay::Network;
use crate::load::pairs::Pairs;
use crate::locks::{Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave};
use std::time::Instant;

pub fn run(plan: &Plan) -> Findings {
    let primary = setup::deployed().start();
    let replicas = [(); 2].map(|()| setup::deployed().start_replica_of(primary.port()));
    let lock = Lock::new(Kind::DlockResendSafe, &primary);
    let mut table = Table::new(
        "Pairs a second on a primary with two replicas",
        ["connections", "not confirmed", "confirmed", "ratio"],
    );
    let mut targets = Vec::new();
    for (network, connections) in Network::ALL.into_iter().flat_map(|it| [(it, 1), (it, 64)]) {
        let route = network.route(primary.port());
        let laps = if (network, connections) == (Network::Loopback, 1) { 600 } else { 50 };
        let count = connections * plan.count(laps);
        let mut pairs = Pairs::through(route.port, &lock, connections, 1);
        let rounds = interleave(plan.rounds, &[0, 1], |needed| {
            primary.conn().ok(&format!("CONFIG SET dlock.confirm-replicas {needed}"));
            replicas.iter().for_each(|replica| replica.catch_up_with(&primary));
            // A new replica gets no stream until its first acknowledgement.
            pairs.run(connections);
            let start = Instant::now();
            pairs.run(count);
            count as f64 / start.elapsed().as_secs_f64()
        });
        let [plain, confirmed] = [0, 1].map(|index| Series::of(&rounds[index], |rate| *rate));
        let ratio = confirmed.over(&plain);
        let name = format!("{connections}, {}", network.name());
        table.row(&name, [plain.show(0), confirmed.show(0), ratio.show(2)]);
        if (network, connections) == (Network::Loopback, 64) {
            let measure = "confirmed pairs a second on 64 connections, times unconfirmed";
            targets.push(Target::at_least(measure, 0.6, &ratio, 2));
        }
    }
    Findings { tables: vec![table], targets, plots: vec![] }
}
