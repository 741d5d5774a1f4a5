//! How long another client waits for a `PING`, while waiters for overlapping keys come and go.

use super::Plan;
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave, number};
use crate::wire::{Answer, Wire};
use dlock_harness::Server;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

const ACCOUNTS: usize = 300;
const PHASES: [&str; 4] = ["at rest", "they arrive", "they wait", "they are served"];
/// A stall may be missed by this much.
const PING_GAP: Duration = Duration::from_micros(200);

fn call(wire: &mut Wire, line: &str) -> Answer {
    wire.push(&Vec::from_iter(line.split(' ').map(str::as_bytes)));
    wire.round_trip()
}

/// Each waiter shares accounts with the two before it.
fn keys_and_owner(n: usize) -> String {
    let [a, b, c] = [n, n + 1, n + 2].map(|account| account % ACCOUNTS);
    format!("4 acct:{a} acct:{b} acct:{c} order:{n} {n}")
}

/// The time of each `PING` in ms, for as long as `work` takes.
fn pings_during(wire: &mut Wire, work: impl FnOnce() + Send) -> Series {
    thread::scope(|scope| {
        let (worker, mut times) = (scope.spawn(work), Vec::new());
        while times.is_empty() || !worker.is_finished() {
            wire.push(&[b"PING"]);
            let start = Instant::now();
            wire.round_trip();
            times.push(start.elapsed().as_secs_f64() * 1e3);
            sleep(PING_GAP);
        }
        Series::of(&times, |ms| *ms)
    })
}

fn measure(plan: &Plan, server: &Server, waiters: usize) -> [Series; PHASES.len()] {
    let [mut other, mut wire] = [(); 2].map(|()| Wire::open(server.port()));
    let mut outcomes = server.conn();
    outcomes.call("SUBSCRIBE outcomes");
    let accounts: String = (0..ACCOUNTS).map(|account| format!(" acct:{account}")).collect();
    call(&mut wire, &format!("DLOCK.MACQUIRE {ACCOUNTS}{accounts} holder 600000"));

    let rest = pings_during(&mut other, || sleep(plan.millis(1_000)));
    let arrive = pings_during(&mut other, || {
        for n in 0..waiters {
            let ask = format!("DLOCK.MACQUIRE {} 600000 QUEUE 600000 outcomes", keys_and_owner(n));
            assert_eq!(call(&mut wire, &ask), Answer::Null);
        }
    });
    let wait = pings_during(&mut other, || sleep(plan.millis(1_000)));
    let serve = pings_during(&mut other, || {
        call(&mut wire, &format!("DLOCK.MRELEASE {ACCOUNTS}{accounts} holder"));
        for n in 0..waiters {
            let message = outcomes.recv().items()[2].text();
            assert!(message.contains(&format!(" granted {n} ")), "{message}");
            call(&mut wire, &format!("DLOCK.MRELEASE {}", keys_and_owner(n)));
        }
    });
    [rest, arrive, wait, serve]
}

pub fn run(plan: &Plan) -> Findings {
    let (server, waiters) = (setup::plain().start(), plan.count(10_000));
    let rounds = interleave(plan.rounds, &[()], |()| measure(plan, &server, waiters)).remove(0);

    let crowd = format!("{} waiters for overlapping keys", number(waiters as f64, 0));
    let mut table = Table::new(
        &format!("Another client's `PING` in ms, with {crowd}"),
        ["phase", "median", "p99", "worst"],
    );
    for (phase, name) in PHASES.into_iter().enumerate() {
        let cell = |percent| Series::of(&rounds, |it| it[phase].percentile(percent)).show(2);
        table.row(name, [50, 99, 100].map(cell));
    }
    let p99 =
        Series::of(&rounds, |it| it[1..].iter().map(|it| it.percentile(99)).fold(0.0, f64::max));
    let target = Target::at_most(&format!("`PING` among {crowd}, p99 in ms"), 5.0, &p99, 2);
    Findings { tables: vec![table], targets: vec![target] }
}
