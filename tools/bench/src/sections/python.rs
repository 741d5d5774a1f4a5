//! The Python package beside redis-py's `Lock`. rivals/python/load.py makes the load.

use super::Plan;
use crate::delay::Network;
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Setup, Stage};
use crate::stats::{Series, interleave};
use dlock_harness::project_root;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

const DIRECTORY: &str = "tools/bench/rivals/python";
const PROCESSES: usize = 4;
const THREADS: usize = 4;
/// How long a holder of the hot lock keeps it, in ms.
const HOLDS: [u32; 2] = [0, 1];

/// A name for the tables, and one for the load program.
type Contender = (&'static str, &'static str);

const OURS: [Contender; 2] = [("`dlock.lock`", "dlock.lock"), ("`dlock.Lock`", "dlock.Lock")];
/// A free lock is taken without any sleep.
const RIVAL: Contender = ("redis-py's `Lock`", "redis-py:0.001");
/// The short `sleep` gives redis-py its shortest waits, and its default the most grants.
const HOT_RIVALS: [Contender; 2] =
    [("redis-py, `sleep=0.001`", "redis-py:0.001"), ("redis-py, `sleep=0.1`", "redis-py:0.1")];

fn build() -> Result<(), String> {
    let mut make = Command::new("make");
    let output = make.arg("-sC").arg(project_root().join(DIRECTORY)).arg("build").output();
    let output = output.map_err(|error| format!("make: {error}"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

/// One process of the load program.
struct Worker {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Worker {
    fn start(port: u16, witness: &Path) -> Self {
        let mut child = Command::new(project_root().join("target/venv/bin/python"))
            .arg(project_root().join(DIRECTORY).join("load.py"))
            .arg(port.to_string())
            .arg(witness)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("starting Python");
        Self { replies: BufReader::new(child.stdout.take().expect("a pipe")), child }
    }

    fn order(&mut self, line: &str) {
        let pipe = self.child.stdin.as_mut().expect("a pipe");
        pipe.write_all(format!("{line}\n").as_bytes()).expect("giving an order");
    }

    fn reply<const N: usize>(&mut self) -> [f64; N] {
        let mut line = String::new();
        self.replies.read_line(&mut line).expect("reading a reply");
        let numbers: Vec<_> = line.split_whitespace().flat_map(str::parse).collect();
        numbers.try_into().expect("the Python load program failed")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The pairs a second of [`OURS`], and then of [`RIVAL`].
fn uncontended(plan: &Plan, stage: &Stage, worker: &mut Worker, count: usize) -> Vec<Series> {
    let contenders = [OURS[0], OURS[1], RIVAL];
    let mut measure = |(_, name): &Contender| {
        worker.order(&format!("pairs {name} {count}"));
        let [seconds] = worker.reply();
        stage.settle();
        count as f64 / seconds
    };
    // The first round opens connections and loads scripts.
    contenders.iter().for_each(|contender| _ = measure(contender));
    let rounds = interleave(plan.rounds * 5, &contenders, measure);
    rounds.iter().map(|rounds| Series::of(rounds, |&rate| rate)).collect()
}

struct Contest {
    per_second: Series,
    longest_wait_ms: Series,
}

/// The results of [`OURS`], and then of [`HOT_RIVALS`].
fn hot(
    plan: &Plan,
    stage: &Stage,
    workers: &mut [Worker],
    hold_ms: u32,
    rounds: usize,
) -> Vec<Contest> {
    let contenders = [OURS, HOT_RIVALS].concat();
    let mut measure = |(_, name): &Contender, seconds: f64| {
        let order = format!("hot {name} {THREADS} {seconds} {hold_ms}");
        workers.iter_mut().for_each(|worker| worker.order(&order));
        let replies: Vec<[f64; 2]> = workers.iter_mut().map(Worker::reply).collect();
        stage.settle();
        let grants: f64 = replies.iter().map(|[grants, _]| grants).sum();
        (grants / seconds, replies.iter().map(|[_, wait]| wait * 1e3).fold(0.0, f64::max))
    };
    let seconds = plan.millis(200).as_secs_f64();
    // The first round opens connections.
    [OURS[0], RIVAL].iter().for_each(|contender| _ = measure(contender, seconds / 10.0));
    let rounds = interleave(rounds, &contenders, |it| measure(it, seconds));
    let contest = |rounds: &Vec<(f64, f64)>| Contest {
        per_second: Series::of(rounds, |round| round.0),
        longest_wait_ms: Series::of(rounds, |round| round.1),
    };
    rounds.iter().map(contest).collect()
}

fn lowest<'a>(series: impl IntoIterator<Item = &'a Series>) -> &'a Series {
    series.into_iter().min_by(|a, b| a.median().total_cmp(&b.median())).expect("a contender")
}

fn highest<'a>(series: impl IntoIterator<Item = &'a Series>) -> &'a Series {
    series.into_iter().max_by(|a, b| a.median().total_cmp(&b.median())).expect("a contender")
}

/// The worse of our two forms, against redis-py with the better `sleep` for each measure.
fn wait_target(contests: &[Contest], hold_ms: u32) -> Target {
    let (ours, rivals) = contests.split_at(OURS.len());
    let wait = highest(ours.iter().map(|it| &it.longest_wait_ms))
        .over(lowest(rivals.iter().map(|it| &it.longest_wait_ms)));
    let measure =
        format!("Python: longest wait on a hot lock held for {hold_ms} ms, times redis-py");
    Target::at_most(&measure, 1.0, &wait, 2)
}

pub fn run(plan: &Plan) -> Findings {
    if let Err(reason) = build() {
        eprintln!("skipped, as the Python package could not be built: {reason}");
        return Findings::default();
    }
    let stage = Stage::start(setup::deployed(), Setup::Replica);
    let witness = stage.server.dir().join("holder");
    fs::write(&witness, [0; 8]).expect("creating the file that names the holder");
    let mut pair_table = Table::new(
        "Taking and releasing a free lock in Python",
        ["lock", "network", "pairs a second", "times redis-py"],
    );
    let mut hot_table = Table::new(
        &format!("{PROCESSES} Python processes with {THREADS} threads each, that want one lock"),
        ["lock", "network", "held for", "grants a second", "longest wait, ms"],
    );
    let mut targets = Vec::new();
    for network in Network::ALL {
        let is_judged = network == Network::Loopback;
        let route = network.route(stage.server.port());
        let mut workers = [(); PROCESSES].map(|()| Worker::start(route.port, &witness));

        let count = plan.count(if is_judged { 100 } else { 10 });
        let rates = uncontended(plan, &stage, &mut workers[0], count);
        let rival = &rates[OURS.len()];
        for ((name, _), rate) in OURS.iter().zip(&rates) {
            pair_table.row(name, [network.name().into(), rate.show(0), rate.over(rival).show(2)]);
        }
        if is_judged {
            let measure = "Python: uncontended pairs a second with renewal on, times redis-py";
            let ratio = lowest(&rates[..OURS.len()]).over(rival);
            targets.push(Target::at_least(measure, 1.0, &ratio, 2));
        }
        pair_table.row(RIVAL.0, [network.name().into(), rival.show(0)]);

        let rounds = if is_judged { plan.rounds.min(5) } else { plan.slow_rounds };
        for hold_ms in HOLDS {
            let contests = hot(plan, &stage, &mut workers, hold_ms, rounds);
            for ((name, _), it) in OURS.iter().chain(&HOT_RIVALS).zip(&contests) {
                let (rate, wait) = (it.per_second.show(0), it.longest_wait_ms.show(0));
                hot_table.row(name, [network.name().into(), format!("{hold_ms} ms"), rate, wait]);
            }
            if is_judged {
                targets.push(wait_target(&contests, hold_ms));
            }
        }
    }
    Findings { tables: vec![pair_table, hot_table], targets, plots: vec![] }
}
