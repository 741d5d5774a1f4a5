//! Whether the server keeps renewing `AUTORENEW` holds while other clients keep it busy.

use super::Plan;
use crate::load::flood::Flood;
use crate::load::{Cost, bulk};
use crate::locks::Claim;
use crate::report::{Findings, Table, Target};
use crate::setup;
use crate::stats::{Series, number};
use crate::wire::{Answer, Wire};
use std::time::Instant;

const CLIENTS: usize = 200;
const DEPTH: usize = 200;

pub fn run(plan: &Plan) -> Findings {
    let server = setup::plain().start();
    let holds = plan.count(100_000);
    let mut flood = Flood::connect(&server, CLIENTS, DEPTH);
    // The holds are renewed for as long as this connection is open.
    let mut holder = Wire::open(server.port());
    let acquire = |wire: &mut Wire, Claim { key, owner, .. }: &Claim| {
        wire.push(&[b"DLOCK.ACQUIRE", key, owner, b"3000", b"MAXHOLD", b"3600000", b"AUTORENEW"]);
    };
    let is_token = |answer| matches!(answer, Answer::Int(_));
    bulk::stream(&mut holder, bulk::lasting(0..holds), acquire, is_token);

    let (start, mut sets) = (Instant::now(), 0);
    let cost = Cost::of(&server, || {
        while start.elapsed() < plan.millis(9_000) {
            sets += flood.round(|wire| wire.push(&[b"SET", b"text", b"value"]));
        }
    });
    let checks = server.conn().pipeline(bulk::lasting(0..holds).map(|claim| {
        format!("DLOCK.CHECK {} {}", claim.key.escape_ascii(), claim.owner.escape_ascii())
    }));
    let lost = checks.iter().filter(|reply| reply.code().is_some()).count() as f64;

    let mut table = Table::new(
        &format!("Holds with 3 s leases, beside {CLIENTS} clients that pipeline {DEPTH} `SET`s"),
        ["holds", "lost", "`SET`s a second", "server busy"],
    );
    let busy = format!("{:.0}%", cost.busy_percent());
    table
        .row(&number(holds as f64, 0), [number(lost, 0), number(sets as f64 / cost.wall, 0), busy]);
    let target =
        Target::at_most("`AUTORENEW` holds lost under load", 0.0, &Series::single(lost), 0);
    Findings { tables: vec![table], targets: vec![target] }
}
