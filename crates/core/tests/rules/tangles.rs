//! However waiters overlap, the work grows only as the requests do.

use crate::host::Host;
use dlock_core::{Outcome, Time};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

/// The most work for each key that a command names. A waiter is woken, granted and released once.
const WORK_PER_KEY: usize = 5;

/// How the waiters choose their keys.
#[derive(Clone, Copy, Debug)]
enum Shape {
    /// Each shares keys with those just before it.
    Chain,
    /// All choose among a few keys.
    Dense,
    /// They choose among as many keys as there are waiters.
    Sparse,
    /// A few want nearly every key, and the others one each.
    Wide,
    /// Each wants one common key, and one of its own.
    Star,
}

const SHAPES: [Shape; 5] = [Shape::Chain, Shape::Dense, Shape::Sparse, Shape::Wide, Shape::Star];

/// A host that fails as soon as its work outgrows what was asked of it, so no test can hang.
struct Meter {
    host: Host,
    keys_named: usize,
}

impl Meter {
    fn new() -> Self {
        Self { host: Host::new(), keys_named: 0 }
    }

    fn work(&self) -> usize {
        self.host.work + self.host.engine.stats().looks as usize
    }

    fn call(&mut self, client: u64, line: &str) -> String {
        self.keys_named += line.split(' ').nth(1).unwrap().split(',').count();
        self.host.call(client, line)
    }

    fn run_timer(&mut self) {
        while {
            let (work, keys) = (self.work(), self.keys_named);
            assert!(work <= WORK_PER_KEY * keys, "{work} steps of work for {keys} keys");
            self.host.step()
        } {}
    }
}

struct Tangle {
    rng: Rng,
    meter: Meter,
    shape: Shape,
    size: usize,
    /// Of the requests, in percent.
    shared: u32,
    kept: u32,
    /// The keys and the mode of each owner that has asked.
    requests: Vec<(String, String)>,
    /// The keys and the owner of each hold that is still to be released.
    held: Vec<(String, String)>,
    tokens: Vec<u64>,
}

impl Tangle {
    fn keys(&mut self, n: usize) -> String {
        let (rng, size) = (&mut self.rng, self.size);
        let keys: BTreeSet<usize> = match self.shape {
            Shape::Chain => (n..n + rng.usize(2..5)).chain([2 * size + n]).collect(),
            Shape::Dense => (0..rng.usize(1..6)).map(|_| rng.usize(..8)).collect(),
            Shape::Sparse => (0..rng.usize(1..6)).map(|_| rng.usize(..size)).collect(),
            Shape::Wide if n.is_multiple_of(size / 4) => {
                (0..size).filter(|_| rng.u32(..8) > 0).collect()
            }
            Shape::Wide => [rng.usize(..size)].into(),
            Shape::Star => [0, n + 1].into(),
        };
        let mut keys: Vec<_> = keys.iter().map(usize::to_string).collect();
        rng.shuffle(&mut keys);
        keys.join(",")
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn arrive(&mut self) {
        let (owner, limit) = (self.requests.len(), self.rng.usize(1..2 * self.size));
        let mode = match (self.chance(self.shared), self.rng.bool()) {
            (false, _) => String::new(),
            (true, false) => " SHARED".into(),
            (true, true) => format!(" SHARED LIMIT {limit} WEIGHT {}", self.rng.usize(1..=limit)),
        };
        let keys = self.keys(owner);
        self.requests.push((keys, mode));
        self.ask(owner);
    }

    fn ask(&mut self, owner: usize) {
        let (keys, mode) = self.requests[owner].clone();
        let mut line = format!("ACQUIRE {keys} {owner} {}{mode}", self.rng.u32(1..100_000));
        line += &match (self.chance(self.kept), self.rng.bool()) {
            (false, _) => " QUEUE 100000000 c".into(),
            (true, false) => format!(" KEEP {}", self.rng.u32(1..300_000)),
            (true, true) => format!(" KEEP 1000 QUEUE {} c", self.rng.u32(1..1_000)),
        };
        if self.chance(5) {
            line.extend(self.rng.choice(&self.tokens).map(|token| format!(" HOLDING 1 {token}")));
        }
        let reply = self.meter.call(self.rng.u64(..self.size as u64 / 4), &line);
        if let Some(token) = reply.strip_prefix("token ") {
            self.granted(owner, token.parse().unwrap());
        }
    }

    fn granted(&mut self, owner: usize, token: u64) {
        self.held.push((self.requests[owner].0.clone(), owner.to_string()));
        self.tokens.push(token);
    }

    /// Releases one key of a hold, or all of them.
    fn release(&mut self) {
        let (keys, owner) = self.held.swap_remove(self.rng.usize(..self.held.len()));
        match keys.split_once(',').filter(|_| self.rng.u32(..4) > 0) {
            Some((key, rest)) => {
                self.meter.call(0, &format!("RELEASE {key} {owner}"));
                self.held.push((rest.into(), owner));
            }
            None => drop(self.meter.call(0, &format!("MRELEASE {keys} {owner}"))),
        }
    }

    fn disturb(&mut self) {
        let owner = self.rng.usize(..self.requests.len());
        let key = self.rng.choice(Vec::from_iter(self.requests[owner].0.split(','))).unwrap();
        match self.rng.u32(..40) {
            0..16 => drop(self.meter.call(0, &format!("ACQUIRE {key} poller{key} 1 KEEP 5"))),
            16..20 => self.ask(owner),
            20..23 => drop(self.meter.call(0, &format!("CANCEL {key} {owner}"))),
            23 => {
                let (client, now) = (self.rng.u64(..self.size as u64), self.meter.host.now().time);
                self.meter.host.engine.client_closed(client, now);
            }
            24 => self.meter.host.delete(key, false),
            _ => self.meter.host.ms += self.rng.u64(..3),
        }
    }

    fn run_timer(&mut self) {
        self.meter.run_timer();
        for (_, owner, outcome) in std::mem::take(&mut self.meter.host.wakes) {
            if let Outcome::Granted(token) = outcome {
                self.granted(owner.parse().unwrap(), token);
            }
        }
    }

    /// Returns the work for each key that a command named, and how many holds waiters were granted.
    fn run(shape: Shape, size: usize, seed: u64) -> (f64, u64) {
        let mut rng = Rng::with_seed(seed);
        let (shared, kept) = ([0, 50, 100][seed as usize % 3], rng.choice([0, 20]).unwrap());
        let (meter, (requests, held, tokens)) = (Meter::new(), Default::default());
        let mut it = Self { rng, meter, shape, size, shared, kept, requests, held, tokens };
        // Some keys stay free, so a waiter may be blocked by nothing but the waiters ahead.
        for key in (0..size).filter(|key| key % 4 < 3) {
            it.meter.call(0, &format!("ACQUIRE {key} first 1000000"));
            it.held.push((key.to_string(), "first".into()));
        }
        for _ in 0..size {
            it.arrive();
            it.disturb();
            it.run_timer();
        }
        for round in 0.. {
            if !it.held.is_empty() {
                it.release();
            } else if it.meter.host.next_due() == Time::NEVER {
                break;
            } else {
                it.meter.host.ms =
                    it.meter.host.next_due().ms_since(Time(0)).max(it.meter.host.ms) + 1;
            }
            if round < 2 * size {
                it.disturb();
            }
            it.run_timer();
        }
        let engine = &it.meter.host.engine;
        assert_eq!([engine.hold_count(), engine.waiter_count()], [0, 0]);
        (it.meter.work() as f64 / it.meter.keys_named as f64, engine.stats().contended_grants)
    }
}

#[test]
fn the_work_for_a_random_tangle_grows_as_its_requests_do() {
    const SEEDS: u64 = 6;
    for shape in SHAPES {
        let [small, large] = [32, 256].map(|size| {
            let runs = (0..SEEDS).map(|seed| {
                println!("{shape:?}, {size} waiters, seed {seed}");
                Tangle::run(shape, size, seed)
            });
            let (work, grants) = runs.fold((0.0, 0), |sum, run| (sum.0 + run.0, sum.1 + run.1));
            assert!(grants > SEEDS * size as u64 / 2, "{shape:?}: only {grants} grants");
            work / SEEDS as f64
        });
        println!("{shape:?}: {small:.2} steps for a key, and then {large:.2}");
        assert!(large < 1.25 * small, "{shape:?}: {small:.2} steps for a key, and then {large:.2}");
    }
}

#[test]
fn the_last_waiter_of_a_long_chain_costs_what_the_first_did() {
    let mut meter = Meter::new();
    (0..300).for_each(|account| drop(meter.call(1, &format!("ACQUIRE {account} holder 1000"))));
    let mut costs = BTreeMap::new();
    for n in 0..2_000 {
        let ([a, b, c], before) = ([n, n + 1, n + 2].map(|account| account % 300), meter.work());
        meter.call(2, &format!("ACQUIRE {a},{b},{c},order{n} {n} 1000 QUEUE 1000 c"));
        meter.run_timer();
        costs.insert(meter.work() - before, n);
    }
    assert!(costs.keys().all(|&cost| cost <= 4 + 2), "the last waiter with each cost: {costs:?}");
}

#[test]
fn a_poll_behind_a_waiter_for_many_keys_looks_at_one_of_them_at_most() {
    let mut meter = Meter::new();
    let keys: Vec<_> = (0..1_000).map(|key| format!("{key:03}")).collect();
    meter.call(1, "ACQUIRE 500 holder 1000");
    meter.call(2, &format!("ACQUIRE {} wide 1000 QUEUE 1000 c", keys.join(",")));
    // The first one finds what the waiter waits for.
    meter.call(3, "ACQUIRE 000 poller 1000 KEEP 1000");
    assert_eq!(meter.host.engine.stats().looks, 501);
    for key in &keys {
        let before = meter.work();
        assert_eq!(meter.call(3, &format!("ACQUIRE {key} poller 1000 KEEP 1000")), "busy");
        meter.run_timer();
        assert!(meter.work() - before <= 2, "{key}: {}", meter.work() - before);
    }
}
