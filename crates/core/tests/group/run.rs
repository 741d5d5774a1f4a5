//! Seeded runs, and what they add up to.

use crate::agenda::{Micros, SECOND};
use crate::audit::Violation;
use crate::faults::{FAULTS, Fault};
use crate::setup::{Flaw, Setup};
use crate::world::World;
use fastrand::Rng;
use std::fmt;

pub const FAULTS_A_RUN: u64 = 20;

/// Where a control looks for its violation.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    pub flaw: Option<Flaw>,
    /// Any, if it is empty.
    pub faults: &'static [Fault],
    pub change: Option<fn(&mut Setup)>,
}

#[derive(Clone, Copy, Default)]
pub struct Row {
    pub faults: u64,
    pub failovers: u64,
    pub longest_pause: Micros,
}

#[derive(Default)]
pub struct Totals {
    pub rows: [Row; FAULTS.len()],
    pub promises: u64,
    pub seconds: i64,
}

impl Totals {
    pub fn faults(&self) -> u64 {
        self.rows.iter().map(|row| row.faults).sum()
    }

    pub fn add(&mut self, other: &Self) {
        for (row, other) in self.rows.iter_mut().zip(other.rows) {
            row.faults += other.faults;
            row.failovers += other.failovers;
            row.longest_pause = row.longest_pause.max(other.longest_pause);
        }
        self.promises += other.promises;
        self.seconds += other.seconds;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "{:18} {:>9} {:>10} {:>16}",
            "fault", "count", "failovers", "longest pause, s"
        )?;
        for (fault, Row { faults, failovers, longest_pause }) in FAULTS.iter().zip(self.rows) {
            let (fault, pause) = (format!("{fault:?}"), longest_pause as f64 / SECOND as f64);
            writeln!(out, "{fault:18} {faults:9} {failovers:10} {pause:16.2}")?;
        }
        let days = self.seconds as f64 / 86_400.0;
        write!(out, "{} faults and {} promises in {days:.1} days", self.faults(), self.promises)
    }
}

/// Half of the runs have only a few kinds, so that each sequence of them is likely.
fn choose_kinds(world: &mut World, plan: Plan) -> Vec<Fault> {
    let faults = if plan.faults.is_empty() { &FAULTS } else { plan.faults };
    let tickets = faults.iter().flat_map(|&fault| (0..world.weight_of(fault)).map(move |_| fault));
    let mut tickets = Vec::from_iter(tickets);
    if plan.faults.is_empty() && world.rng.bool() {
        world.rng.shuffle(&mut tickets);
        tickets.truncate(4);
    }
    tickets
}

fn play(seed: u64, plan: Plan, totals: &mut Totals, tells_story: bool) -> World {
    let mut rng = Rng::with_seed(seed);
    let mut setup = Setup { flaw: plan.flaw, ..Setup::random(&mut rng) };
    plan.change.inspect(|change| change(&mut setup));
    let mut world = World::new(setup, rng, tells_story);
    world.allow_pause(0);
    world.hurry_clients();
    world.recover();
    // The Sentinels' first hellos count after a few seconds.
    world.pass(5 * SECOND);
    let kinds = choose_kinds(&mut world, plan);
    for _ in 0..FAULTS_A_RUN {
        if world.audit.violation.is_some() {
            break;
        }
        let (fault, shard, leader) =
            (kinds[world.rng.usize(..kinds.len())], world.shard_of(world.leader), world.leader);
        let is_clear = !world.audit.pause.is_running();
        world.audit.pause.longest = 0;
        world.inject(fault);
        let row = &mut totals.rows[fault as usize];
        row.faults += 1;
        row.failovers += u64::from(world.leader != leader && shard.contains(&world.leader));
        row.longest_pause =
            row.longest_pause.max(world.audit.pause.longest * Micros::from(is_clear));
    }
    totals.promises += world.audit.promises;
    totals.seconds += world.now / SECOND;
    world
}

pub fn run(seed: u64, plan: Plan, totals: &mut Totals) -> Option<Violation> {
    play(seed, plan, totals, false).audit.violation.map(|it| it.0)
}

/// Runs it again, and tells how it went.
pub fn story(seed: u64, plan: Plan) -> String {
    let world = play(seed, plan, &mut Totals::default(), true);
    let lines = world.story.unwrap_or_default().join("\n");
    format!("{lines}\n{:?}\nseed {seed}: {:?}", world.setup, world.audit.violation)
}
