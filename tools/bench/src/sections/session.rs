//! What a session gains with confirmed holds: requests on one connection share their wait.

use super::Plan;
use crate::delay::Network;
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave};
use dlock_harness::{Conn, wait_until};
use std::time::Instant;

const IN_FLIGHT: [usize; 2] = [1, 64];

struct Session {
    requests: Conn,
    polls: Conn,
    number: usize,
    cursor: i64,
}

impl Session {
    /// Takes so many locks at once, and releases them when all are confirmed.
    fn pairs(&mut self, count: usize) {
        let numbers = self.number..self.number + count;
        self.number += count;
        let acquire = |n| format!("DLOCK.ACQUIRE k{n} o 30000 IDEMPOTENT SESSION s {n}");
        for reply in self.requests.pipeline(numbers.clone().map(acquire)) {
            assert_eq!(reply.items()[1], "PENDING");
        }
        let mut granted = 0;
        while granted < count {
            let reply = self.polls.call(&format!("DLOCK.POLL k s {} 2000", self.cursor));
            let (cursor, outcomes) = (reply.items()[0].int(), reply.items()[1].items());
            assert!(outcomes.iter().all(|it| it.items()[1] == "OK"), "{outcomes:?}");
            (self.cursor, granted) = (cursor, granted + outcomes.len());
        }
        let released = self.requests.pipeline(numbers.map(|n| format!("DLOCK.RELEASE k{n} o")));
        assert!(released.iter().all(|depth| *depth == 0));
    }
}

pub fn run(plan: &Plan) -> Findings {
    let builder = setup::deployed().config("dlock.confirm-replicas 1");
    let primary = builder.clone().start();
    let route = Network::Delayed.route(primary.port());
    let _replicas = [(); 2].map(|()| builder.clone().start_replica_of(route.port));
    wait_until("the replicas", || primary.conn().info_int("dlock", "dlock_confirmers") == 2);
    let mut session =
        Session { requests: primary.conn(), polls: primary.conn(), number: 0, cursor: 0 };
    let rounds = interleave(plan.rounds, &IN_FLIGHT, |&count| {
        let (laps, start) = (plan.count(200), Instant::now());
        (0..laps).for_each(|_| session.pairs(count));
        (laps * count) as f64 / start.elapsed().as_secs_f64()
    });
    let [single, many] = [0, 1].map(|index| Series::of(&rounds[index], |rate| *rate));
    let ratio = many.over(&single);
    let mut table = Table::new(
        "Confirmed pairs a second on one connection, with 1 ms added between the servers",
        ["requests", "one at a time", "64 in flight", "ratio"],
    );
    table.row("in a session", [single.show(0), many.show(0), ratio.show(1)]);
    let measure = "confirmed pairs a second in a session, 64 in flight, times one at a time";
    let targets = vec![Target::at_least(measure, 20.0, &ratio, 1)];
    Findings { tables: vec![table], targets }
}
