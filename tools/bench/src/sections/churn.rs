//! Whether locks that are left to run out go as fast as they come.

use super::Plan;
use crate::load::flood::Flood;
use crate::locks::{Claim, Kind, Lock};
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, number};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const CLIENTS: usize = 50;
const DEPTH: usize = 64;
const LEASE_MS: u64 = 100;

pub fn run(plan: &Plan) -> Findings {
    let server = setup::plain().start();
    let (lock, mut conn) = (Lock::new(Kind::Dlock, &server), server.conn());
    let mut flood = Flood::connect(&server, CLIENTS, DEPTH);
    let (total, start) = (2 * plan.locks, Instant::now());
    let (mut sent, mut peak_keys, mut peak_live) = (0, 0, 0);
    // When each round of the last lease was sent.
    let mut recent = VecDeque::new();
    while sent < total {
        let each_round = flood.round(|wire| {
            lock.acquire(wire, &Claim::new(sent, LEASE_MS));
            sent += 1;
        });
        recent.retain(|at: &Instant| at.elapsed() < Duration::from_millis(LEASE_MS));
        recent.push_back(Instant::now());
        peak_live = peak_live.max(recent.len() * each_round);
        peak_keys = peak_keys.max(conn.call("DBSIZE").int());
    }
    let rate = sent as f64 / start.elapsed().as_secs_f64();
    let ratio = Series::single(peak_keys as f64 / peak_live as f64);

    let mut table = Table::new(
        &format!("Locks with {LEASE_MS} ms leases, from {CLIENTS} clients that pipeline {DEPTH}"),
        ["locks", "grants a second", "peak keys", "peak live locks", "ratio"],
    );
    let counts = [rate, peak_keys as f64, peak_live as f64].map(|count| number(count, 0));
    table.row(&number(sent as f64, 0), counts.into_iter().chain([ratio.show(2)]));
    let target = Target::at_most("peak keys under churn, times the live locks", 4.0, &ratio, 2);
    Findings { tables: vec![table], targets: vec![target] }
}
