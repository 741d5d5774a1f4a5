//! Random commands, faults and a timer that may be late: the core must do as the model does.

use crate::host::{Host, at, name, text};
use crate::model::{Model, Request};
use dlock_core::{Hold, Mode, Outcome, Settings, Token};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

const KEYS: [&str; 2] = ["a", "b"];
const GRACE: u64 = 25;

struct Run {
    rng: Rng,
    host: Host,
    models: [Model; 2],
    /// The token of the latest grant to each owner of each key.
    tokens: BTreeMap<(String, String), Token>,
    highest: Token,
    receipts: BTreeSet<(usize, String, Token)>,
    log: Vec<String>,
    /// The command and the first word of each reply, to show that the run reached them all.
    seen: BTreeSet<String>,
}

fn option(name: &str, value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| format!(" {name} {}", value.to_string()))
}

fn flag(name: &str, on: bool) -> String {
    if on { format!(" {name}") } else { String::new() }
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut host = Host::new();
        host.replica = Some(Box::new(Host::replica()));
        host.configure(Settings { failover_grace: GRACE, ..Settings::default() });
        let (models, tokens, receipts, log, seen) = Default::default();
        Self { rng: Rng::with_seed(seed), host, models, tokens, highest: 0, receipts, log, seen }
    }

    fn maybe<T>(&mut self, percent: u32, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
        (self.rng.u32(..100) < percent).then(|| make(&mut self.rng))
    }

    fn step(&mut self) {
        let (key, client) = (self.rng.usize(..KEYS.len()), self.rng.u64(..4));
        let owner = format!("o{}", self.rng.u32(..5));
        match self.rng.u32(..100) {
            0..30 => self.acquire(key, client, owner),
            30..67 => self.use_hold(key, client, owner),
            67..70 => {
                let expected = self.models[key].cancel(&owner).to_string();
                self.call(client, format!("CANCEL {} {owner}", KEYS[key]), &expected);
            }
            70..96 => {
                self.host.ms += self.rng.u64(..8);
                let on_time = self.rng.u32(..4) > 0;
                self.log.push(format!("time {}, timer {on_time}", self.host.ms));
                self.models.iter_mut().for_each(|model| model.now = self.host.ms);
                if on_time {
                    self.host.run_timer();
                    self.models.iter_mut().for_each(Model::run_timer);
                }
            }
            96..98 => {
                self.log.push(format!("close {client}"));
                self.host.engine.client_closed(client, at(self.host.ms).time);
                self.models.iter_mut().for_each(|model| model.close(client));
            }
            98 if self.host.keys.contains_key(KEYS[key]) => {
                let evicted = self.rng.bool();
                self.log.push(format!("delete {}, evicted {evicted}", KEYS[key]));
                self.host.delete(KEYS[key], evicted);
                self.models[key].delete(evicted);
            }
            _ if self.rng.u32(..3) == 0 => {
                self.log.push("promoted".into());
                self.host.promote();
                self.models.iter_mut().for_each(|model| model.promote(GRACE));
            }
            _ => {}
        }
        self.compare();
    }

    fn acquire(&mut self, key: usize, client: u64, owner: String) {
        let (shared, lease) = (self.rng.u32(..3) > 0, self.rng.u64(1..60));
        let cap = self.maybe(50, |rng| lease + rng.u64(..200));
        let request = Request {
            owner,
            client,
            shared,
            limit: self.maybe(50, |rng| rng.usize(..4)).filter(|_| shared),
            lease,
            cap,
            autorenew: cap.is_some() && self.rng.bool(),
            idempotent: self.rng.bool(),
            wait: self.maybe(60, |rng| rng.u64(1..80)),
        };
        let mut options = [
            flag("SHARED", shared),
            option("LIMIT", request.limit),
            option("MAXHOLD", cap),
            flag("AUTORENEW", request.autorenew),
            flag("IDEMPOTENT", request.idempotent),
            option("QUEUE", request.wait.map(|wait| format!("{wait} channel"))),
        ];
        self.rng.shuffle(&mut options);
        let line = format!("ACQUIRE {} {} {lease}{}", KEYS[key], request.owner, options.concat());
        let expected = self.models[key].acquire(request);
        self.call(client, line, expected);
    }

    fn use_hold(&mut self, key: usize, client: u64, owner: String) {
        let latest = self.tokens.get(&(KEYS[key].into(), owner.clone())).copied();
        let token = self.maybe(50, |rng| latest.filter(|_| rng.u32(..8) > 0).unwrap_or(7));
        let (lease, depth) =
            (self.maybe(50, |rng| rng.u64(1..60)), self.maybe(50, |rng| rng.u32(..3)));
        let model = &mut self.models[key];
        let held = model.live(&owner).filter(|_| token.is_none() || token == latest);
        let (command, rest, expected) = match self.rng.u32(..8) {
            0 => (
                "CHECK",
                String::new(),
                held.map(|index| model.doubt(index).unwrap_or_else(|| model.check(index))),
            ),
            1 => {
                let depth = depth.map(|depth| depth + 2);
                let reply = held.map(|index| model.reenter(index, lease, depth));
                ("REENTER", option("LEASE", lease) + &option("DEPTH", depth), reply)
            }
            2 | 3 => {
                let (lease, autorenew) = (lease.unwrap_or(30), self.rng.u32(..3) == 0);
                let reply =
                    held.map(|index| model.renew(index, lease, autorenew.then_some(client)));
                ("RENEW", format!(" {lease}") + &flag("AUTORENEW", autorenew), reply)
            }
            _ => {
                let mut reply = held.map(|index| model.release(index, depth));
                if let (Some(token), Some(0)) = (token, depth) {
                    let receipt = (key, owner.clone(), token);
                    if reply.as_deref() == Some("0") || self.receipts.contains(&receipt) {
                        self.receipts.insert(receipt);
                        reply = Some("0".into());
                    }
                }
                ("RELEASE", option("DEPTH", depth), reply)
            }
        };
        let line = format!("{command} {} {owner}{rest}{}", KEYS[key], option("TOKEN", token));
        self.call(client, line, expected.as_deref().unwrap_or("NOTHELD"));
    }

    fn call(&mut self, client: u64, line: String, expected: &str) {
        let reply = self.host.call(client, &line);
        self.log.push(format!("{client}: {line} => {reply}"));
        let words: Vec<_> = line.split(' ').collect();
        let kind = reply.split(' ').next().unwrap();
        assert_eq!(kind, expected);
        self.seen.insert(format!("{} {kind}", words[0]));
        if let Some(token) = reply.strip_prefix("token ") {
            assert_eq!(token, self.holds(&self.host, words[1])[words[2]].token.to_string());
        }
    }

    fn holds(&self, host: &Host, key: &str) -> BTreeMap<String, Hold> {
        let view = host.engine.view(name(key), host.keys.get(key).copied(), at(self.host.ms).time);
        view.holders().map(|(owner, hold)| (text(owner), hold)).collect()
    }

    fn compare(&mut self) {
        let highest_before = self.highest;
        let wakes = std::mem::take(&mut self.host.wakes);
        for (index, key) in KEYS.into_iter().enumerate() {
            let holds = self.holds(&self.host, key);
            assert_eq!(self.holds(self.host.replica.as_ref().unwrap(), key), holds, "the replica");
            for (owner, hold) in &holds {
                if self.tokens.insert((key.into(), owner.clone()), hold.token) != Some(hold.token) {
                    assert!(hold.token > highest_before, "tokens rise");
                    self.highest = self.highest.max(hold.token);
                }
            }

            let model = &mut self.models[index];
            let view = self.host.view(key);
            let shared = view.mode() == Some(Mode::Shared);
            let live = model.holders.iter().filter(|holder| holder.ends > model.now);
            let expected: BTreeSet<_> =
                live.map(|it| (&it.owner, it.shared, it.depth, at(it.ends).time)).collect();
            let actual =
                holds.iter().map(|(owner, hold)| (owner, shared, hold.depth, hold.ends_at));
            assert_eq!(actual.collect::<BTreeSet<_>>(), expected);
            assert_eq!(
                (view.holder_count(), view.waiter_count()),
                (expected.len(), model.queue.len())
            );
            let waiters: Vec<_> = view.waiters().map(|waiter| text(&waiter.owner)).collect();
            assert_eq!(
                waiters,
                model.queue.iter().map(|(it, _)| it.owner.clone()).collect::<Vec<_>>()
            );

            assert_eq!(
                self.host.events.remove(key).unwrap_or_default(),
                std::mem::take(&mut model.events)
            );
            let mut expected: Vec<_> = model.wakes.drain(..).collect();
            self.seen.extend(expected.iter().map(|(_, outcome)| format!("{outcome:?}")));
            let mut actual = Vec::new();
            for (_, owner, outcome) in wakes.iter().filter(|wake| wake.0 == key) {
                let is_right_token =
                    holds.get(owner).is_some_and(|hold| *outcome == Outcome::Granted(hold.token));
                actual.push((
                    owner.clone(),
                    if is_right_token { Outcome::Granted(0) } else { *outcome },
                ));
            }
            // Time-outs at one moment come in no set order.
            for wakes in [&mut actual, &mut expected] {
                wakes.sort_by_key(|(owner, outcome)| {
                    (*outcome == Outcome::TimedOut).then(|| owner.clone())
                });
            }
            assert_eq!(actual, expected);
        }
        let stored: usize = self.models.iter().map(|model| model.holders.len()).sum();
        assert_eq!(self.host.engine.hold_count(), stored);
    }
}

#[test]
fn the_core_agrees_with_the_model() {
    let mut seen = BTreeSet::new();
    for seed in 0..300 {
        let mut run = Run::new(seed);
        let steps = std::panic::AssertUnwindSafe(|| (0..500).for_each(|_| run.step()));
        assert!(std::panic::catch_unwind(steps).is_ok(), "seed {seed}:\n{}", run.log.join("\n"));
        seen.append(&mut run.seen);
    }
    let replies = ["token", "busy", "waiting", "HELD", "WRONGMODE", "GRACE", "ERR"]
        .map(|reply| format!("ACQUIRE {reply}"));
    let others = [
        "RELEASE 0",
        "RELEASE 1",
        "RELEASE WRONGDEPTH",
        "REENTER 3",
        "RENEW ERR",
        "CANCEL true",
        "Granted(0)",
    ];
    for case in replies.iter().map(String::as_str).chain(others) {
        assert!(seen.contains(case), "no run reached {case}");
    }
}
