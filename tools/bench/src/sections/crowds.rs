//! Whether a request gets dearer as one lock's holders and waiters grow a hundredfold.

use super::Plan;
use crate::load::Cost;
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave, number};
use dlock_harness::{Conn, Reply, Server};
use std::cell::{Cell, RefCell};
use std::time::Instant;

const BATCH: usize = 50;

/// A name, and commands that leave the crowd as large as it was. A `?` marks one that replies null.
/// `$turn` is the oldest holder of `full`, and `$any` is a random waiter for `kept`.
const WORK: [(&str, &[&str]); 7] = [
    (
        "a grant with `WEIGHT`, and its release",
        &["ACQUIRE open me 600000 SHARED LIMIT 1000000 WEIGHT 3", "RELEASE open me"],
    ),
    (
        "`MACQUIRE` + `MRELEASE`",
        &["MACQUIRE 2 open free me 600000 SHARED", "MRELEASE 2 open free me"],
    ),
    ("a hand-over with `WEIGHT`", &["RELEASE full $turn", "?ACQUIRE full $turn $terms"]),
    (
        "a waiting `MACQUIRE`, and `CANCEL`",
        &["?MACQUIRE 2 full free me 600000 QUEUE 600000 ch", "CANCEL free me"],
    ),
    ("a try that takes up a place with `KEEP`", &["?ACQUIRE kept $any 600000 KEEP 300000"]),
    (
        "a wait, `HOLDING` a lock that nobody wants",
        &["?ACQUIRE full me 600000 QUEUE 600000 ch HOLDING 1 $quiet", "CANCEL full me"],
    ),
    (
        "a wait, `HOLDING` a lock that a crowd wants",
        &["?ACQUIRE full me 600000 QUEUE 600000 ch HOLDING 1 $wanted", "CANCEL full me"],
    ),
];

/// A server on which `open` has `size` holders, `kept` as many absent waiters, and the semaphore
/// `full` as many of both.
struct Crowd {
    /// The places in `full` last as long as this is open.
    conn: RefCell<Conn>,
    server: Server,
    size: usize,
    turn: Cell<usize>,
    words: [(&'static str, String); 3],
}

impl Crowd {
    fn gather(size: usize) -> Self {
        let server = setup::plain().start();
        let mut conn = server.conn();
        let terms = format!("600000 SHARED LIMIT {} WEIGHT 2 QUEUE 600000 ch", 2 * size);
        let [quiet, wanted] = ["quiet", "kept"]
            .map(|key| conn.call(&format!("DLOCK.ACQUIRE {key} me 600000")).int().to_string());
        conn.pipeline((0..size).map(|n| format!("DLOCK.ACQUIRE open {n} 600000 SHARED")));
        conn.pipeline((0..size).map(|n| format!("DLOCK.ACQUIRE kept {n} 600000 KEEP 300000")));
        conn.pipeline((0..2 * size).map(|n| format!("DLOCK.ACQUIRE full {n} {terms}")));
        assert_eq!(conn.info_int("dlock", "dlock_waiters"), 2 * size as i64);
        let words = [("$terms", terms), ("$quiet", quiet), ("$wanted", wanted)];
        Self { conn: conn.into(), server, size, turn: 0.into(), words }
    }

    fn spell(&self, template: &str) -> String {
        let line = format!("DLOCK.{}", template.trim_start_matches('?'))
            .replace("$turn", &self.turn.get().to_string())
            .replace("$any", &fastrand::usize(..self.size).to_string());
        self.words.iter().fold(line, |line, (name, value)| line.replace(name, value))
    }

    /// The server's CPU in µs for one run of the commands.
    fn cost(&self, plan: &Plan, templates: &[&str]) -> f64 {
        let mut runs = 0;
        let cost = Cost::of(&self.server, || {
            let start = Instant::now();
            while runs == 0 || start.elapsed() < plan.millis(60) {
                let mut lines = Vec::new();
                for _ in 0..BATCH {
                    lines.extend(templates.iter().map(|template| self.spell(template)));
                    if templates[0].contains("$turn") {
                        self.turn.set((self.turn.get() + 1) % (2 * self.size));
                    }
                }
                let replies = self.conn.borrow_mut().pipeline(lines);
                replies.iter().zip(templates.iter().cycle()).for_each(check);
                runs += BATCH;
            }
        });
        cost.cpu_us_each(runs as f64)
    }
}

fn check((reply, template): (&Reply, &&str)) {
    let is_expected = reply.code().is_none() && reply.is_null() == template.starts_with('?');
    assert!(is_expected, "{template}: {reply:?}");
}

pub fn run(plan: &Plan) -> Findings {
    let sizes = [1_000, 100_000].map(|size| plan.count(size));
    let [few, many] = sizes.map(|size| number(size as f64, 0));
    let mut table = Table::new(
        "Server CPU in µs, by the holders and waiters of the lock",
        ["work", &few, &many, "ratio"],
    );
    let costs = interleave(plan.rounds, &sizes.map(Crowd::gather), |crowd| {
        WORK.map(|(_, templates)| crowd.cost(plan, templates))
    });
    let mut ratios = Vec::new();
    for (index, (name, _)) in WORK.iter().enumerate() {
        let [few, many] = [0, 1].map(|size| Series::of(&costs[size], |round| round[index]));
        let ratio = many.over(&few);
        table.row(name, [few.show(2), many.show(2), ratio.show(2)]);
        ratios.push(ratio);
    }
    let worst = ratios.iter().max_by(|a, b| a.median().total_cmp(&b.median())).expect("a row");
    let measure =
        format!("cost among {many} holders and waiters, times that among {few}, at worst");
    let target = Target::at_most(&measure, 2.0, worst, 2);
    Findings { tables: vec![table], targets: vec![target] }
}
