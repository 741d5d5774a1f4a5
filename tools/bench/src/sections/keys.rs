//! Whether a request's cost grows in step with its keys.

use super::Plan;
use crate::load::Cost;
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave};
use dlock_harness::{Reply, Server, wait_until};

const SIZES: [usize; 3] = [10, 100, 1_000];
/// Every size goes through the same keys, so that only the size of a request differs.
const KEYS: usize = 1_000;
const OWNERS: [&str; 2] = ["first", "second"];

/// The requests that cover all keys, `size` at a time.
fn requests(size: usize, command: &str, owner: &str, rest: &str) -> Vec<String> {
    let request = |first| {
        let keys: Vec<_> = (first..first + size).map(|key| format!("{key:020}")).collect();
        format!("DLOCK.{command} {size} {} {owner:-<40} {rest}", keys.join(" "))
    };
    (0..KEYS).step_by(size).map(request).collect()
}

fn is_release(reply: &Reply) -> bool {
    reply.items().iter().all(|depth| *depth == 0)
}

/// The server's CPU in µs for each key.
fn uncontended(server: &Server, size: usize, passes: usize) -> f64 {
    let mut conn = server.conn();
    let lines = [("MACQUIRE", "600000"), ("MRENEW", "900000"), ("MRELEASE", "")]
        .map(|(command, rest)| requests(size, command, OWNERS[0], rest))
        .concat();
    let cost = Cost::of(server, || {
        for _ in 0..passes {
            let replies = conn.pipeline(&lines);
            let (timed, released) = replies.split_at(2 * KEYS / size);
            assert!(timed.iter().all(|reply| reply.int() > 0) && released.iter().all(is_release));
        }
    });
    cost.cpu_us_each((passes * KEYS) as f64)
}

/// The same for one owner that queues and another that releases.
fn handed_over(server: &Server, size: usize, passes: usize) -> f64 {
    let mut conn = server.conn();
    let queue = OWNERS.map(|owner| requests(size, "MACQUIRE", owner, "600000 QUEUE 600000 ch"));
    let release = OWNERS.map(|owner| requests(size, "MRELEASE", owner, ""));
    conn.pipeline(&queue[0]);
    let cost = Cost::of(server, || {
        for pass in 0..passes {
            let replies = conn.pipeline(queue[(pass + 1) % 2].iter().chain(&release[pass % 2]));
            let (queued, released) = replies.split_at(KEYS / size);
            assert!(queued.iter().all(Reply::is_null) && released.iter().all(is_release));
            wait_until("the grants", || conn.info_int("dlock", "dlock_waiters") == 0);
        }
    });
    assert!(conn.pipeline(&release[passes % 2]).iter().all(is_release));
    cost.cpu_us_each((passes * KEYS) as f64)
}

pub fn run(plan: &Plan) -> Findings {
    let mut table = Table::new(
        "Server CPU in µs for each key, by the keys in a request",
        ["work", "10 keys", "100 keys", "1,000 keys", "1,000 against 10"],
    );
    let (server, mut targets) = (setup::plain().start(), Vec::new());
    for (name, work) in [
        ("`MACQUIRE` + `MRENEW` + `MRELEASE`", uncontended as fn(&Server, usize, usize) -> f64),
        ("a hand-over", handed_over),
    ] {
        let costs = interleave(plan.rounds, &SIZES, |size| work(&server, *size, plan.count(10)));
        let [few, some, many] = [0, 1, 2].map(|size| Series::of(&costs[size], |cost| *cost));
        let ratio = many.over(&few);
        table.row(name, [&few, &some, &many, &ratio].map(|series| series.show(2)));
        let measure = format!("cost of a key among 1,000, times that among 10, for {name}");
        targets.push(Target::at_most(&measure, 2.0, &ratio, 2));
    }
    Findings { tables: vec![table], targets }
}
