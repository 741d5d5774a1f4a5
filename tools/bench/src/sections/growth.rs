//! Whether a command gets dearer as the number of locks grows tenfold.

use super::Plan;
use crate::load::{Cost, bulk};
use crate::locks::{Claim, Kind, LONG_LEASE_MS, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave, number};
use crate::wire::{Answer, Wire};
use dlock_harness::Server;

/// In an order that leaves the server as it was.
const DLOCK_COMMANDS: [&str; 5] =
    ["DLOCK.CHECK", "DLOCK.INFO", "DLOCK.RENEW", "DLOCK.RELEASE", "DLOCK.ACQUIRE"];
const SET_COMMANDS: [&str; 2] = ["DEL", "SET NX PX"];

/// Leases differ, so that the order of deadlines is not the order of arrival.
fn scattered(id: usize) -> Claim {
    Claim::new(id, fastrand::u64(LONG_LEASE_MS..2 * LONG_LEASE_MS))
}

/// The server's CPU in µs for one command, over the locks of `ids`.
fn cost(lock: &Lock, command: &str, ids: &[usize]) -> f64 {
    let claims = ids.iter().copied().map(scattered);
    let push = |wire: &mut Wire, Claim { key, owner, lease_ms }: &Claim| {
        let mut buffer = itoa::Buffer::new();
        // Longer than any first lease, so that a renewal has to move the deadline.
        let lease = buffer.format(lease_ms + LONG_LEASE_MS).as_bytes();
        match command {
            "DLOCK.INFO" => wire.push(&[command.as_bytes(), key]),
            "DLOCK.CHECK" => wire.push(&[command.as_bytes(), key, owner]),
            _ => wire.push(&[command.as_bytes(), key, owner, lease]),
        }
    };
    let cost = Cost::of(lock.server, || match command {
        "DLOCK.ACQUIRE" | "SET NX PX" => bulk::acquire(lock, claims),
        "DLOCK.RELEASE" | "DEL" => bulk::release(lock, claims),
        _ => bulk::stream(&mut lock.connect(), claims, push, |answer| answer != Answer::Null),
    });
    cost.cpu_us_each(ids.len() as f64)
}

/// For each of the two sizes, each round and each command, its cost.
fn measure(plan: &Plan, kind: Kind, commands: &[&str], sizes: [usize; 2]) -> Vec<Vec<Vec<f64>>> {
    let filled = |size| -> (Server, usize) {
        let server = setup::plain().start();
        bulk::acquire(&Lock::new(kind, &server), (0..size).map(scattered));
        (server, size)
    };
    interleave(plan.rounds, &sizes.map(filled), |(server, size)| {
        let lock = Lock::new(kind, server);
        let mut ids = fastrand::choose_multiple(0..*size, plan.locks / 50);
        let cost_in_new_order = |command: &&str| {
            fastrand::shuffle(&mut ids);
            cost(&lock, command, &ids)
        };
        commands.iter().map(cost_in_new_order).collect()
    })
}

pub fn run(plan: &Plan) -> Findings {
    let sizes = [plan.locks / 10, plan.locks];
    let [few, many] = sizes.map(|size| format!("{} locks", number(size as f64, 0)));
    let mut table = Table::new(
        "Server CPU in µs for a pipelined command on a random lock",
        ["command", &few, &many, "ratio"],
    );
    let mut ratios = Vec::new();
    for (kind, commands) in [(Kind::Dlock, &DLOCK_COMMANDS[..]), (Kind::SetDel, &SET_COMMANDS)] {
        let costs = measure(plan, kind, commands, sizes);
        for (index, command) in commands.iter().enumerate() {
            let [few, many] = [0, 1].map(|size| Series::of(&costs[size], |round| round[index]));
            let ratio = many.over(&few);
            table.row(&format!("`{command}`"), [few.show(2), many.show(2), ratio.show(2)]);
            ratios.extend(kind.is_dlock().then_some(ratio));
        }
    }
    let worst = ratios.iter().max_by(|a, b| a.median().total_cmp(&b.median())).expect("a command");
    let measure = format!("cost at {many}, times that at {few}, for the worst command");
    let target = Target::at_most(&measure, 2.0, worst, 2);
    Findings { tables: vec![table], targets: vec![target] }
}
