//! A primary and a replica under random commands and faults. An auditor that knows only what
//! clients were told checks the promises, so it shares no logic with the rules.

mod audit;

use crate::host::{Command, Host};
use audit::{Audit, Request};
use dlock_core::Settings;
use fastrand::Rng;
use std::collections::BTreeSet;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const LONGEST_LEASE: u64 = 150;
/// Covers the holds that a promoted replica has missed.
const GRACE: u64 = LONGEST_LEASE + 1;

struct Simulation {
    rng: Rng,
    primary: Host,
    replica: Host,
    audit: Audit,
    owners: u32,
    dumps: Vec<Vec<u8>>,
    log: Vec<String>,
}

fn host(mut host: Host) -> Host {
    host.configure(Settings { failover_grace: GRACE, ..Settings::default() });
    host
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let (primary, replica) = (host(Host::new()), host(Host::replica()));
        let (audit, dumps, log) = Default::default();
        Self { rng: Rng::with_seed(seed), primary, replica, audit, owners: 0, dumps, log }
    }

    fn key(&mut self) -> &'static str {
        KEYS[self.rng.usize(..KEYS.len())]
    }

    fn step(&mut self) {
        match self.rng.u32(..1_000) {
            // The server holds writes back in a pause.
            0..600 if self.primary.is_paused => self.pass_time(),
            0..230 => self.acquire(),
            230..570 => self.use_hold(),
            570..600 => self.override_key(),
            600..830 => self.pass_time(),
            // A timer that is cut short, with commands in between.
            830..900 => drop(self.primary.step()),
            900..950 => self.replicate(usize::MAX),
            950..970 => {
                let client = self.rng.u64(..6);
                self.log.push(format!("close {client}"));
                self.primary.engine.client_closed(client, self.primary.now().time);
                self.audit.closed(client, self.primary.ms);
            }
            970..996 => {
                self.primary.is_paused = self.rng.u32(..4) == 0;
                self.log.push(format!("paused: {}", self.primary.is_paused));
            }
            _ => self.fail_over(),
        }
        self.audit.hear(&mut self.primary);
    }

    fn pass_time(&mut self) {
        self.primary.ms += self.rng.u64(..12);
        self.replica.ms = self.primary.ms;
        let on_time = self.rng.u32(..4) > 0;
        self.log.push(format!("time {}, timer {on_time}", self.primary.ms));
        if on_time {
            // One job at a time, so that the auditor hears of grants in their order.
            while self.primary.step() {
                self.audit.hear(&mut self.primary);
            }
            self.replica.run_timer();
            if !self.primary.is_paused {
                self.audit.check_nobody_is_left_waiting(&self.primary);
            }
        }
    }

    fn call(&mut self, client: u64, line: &str) -> String {
        let reply = self.primary.call(client, line);
        self.log.push(format!("{client}: {line} => {reply}"));
        reply
    }

    fn acquire(&mut self) {
        let again = self.audit.any_waiting(&mut self.rng).filter(|_| self.rng.u32(..4) == 0);
        let mut request = again.unwrap_or_else(|| self.new_request());
        request.client = self.rng.u64(..6);
        request.wait = (self.rng.u32(..4) > 0).then(|| self.rng.u64(1..200));
        request.keep = (self.rng.u32(..4) == 0).then(|| self.rng.u64(1..60));
        request.holding =
            (self.rng.u32(..6) == 0).then(|| self.audit.any_token(&mut self.rng)).flatten();
        let reply = self.call(request.client, &request.line());
        self.audit.asked(request, &reply, &mut self.primary);
    }

    fn new_request(&mut self) -> Request {
        let count = if self.rng.u32(..4) == 0 { 3 } else { 1 };
        let keys: BTreeSet<_> = (0..count).map(|_| self.key()).collect();
        let mut keys = Vec::from_iter(keys);
        self.rng.shuffle(&mut keys);
        self.owners += 1;
        let limit = self.rng.bool().then(|| self.rng.usize(1..5));
        Request {
            keys,
            owner: format!("o{}", self.owners),
            limit,
            weight: limit.filter(|_| self.rng.bool()).map_or(1, |limit| self.rng.usize(1..=limit)),
            minimum: (self.rng.u32(..6) == 0).then(|| self.rng.u64(1..=LONGEST_LEASE)),
            lease: self.rng.u64(1..=LONGEST_LEASE),
            autorenew: self.rng.u32(..6) == 0,
            ..Request::default()
        }
    }

    fn use_hold(&mut self) {
        if self.rng.u32(..12) == 0
            && let Some(Request { keys, owner, .. }) = self.audit.any_waiting(&mut self.rng)
        {
            let key = keys[self.rng.usize(..keys.len())];
            self.call(0, &format!("CANCEL {key} {owner}"));
            return self.audit.cancelled(&owner);
        }
        let Some((key, owner)) = self.audit.any_holder(&mut self.rng) else { return };
        let lease = self.rng.u64(1..=LONGEST_LEASE);
        let all = self.audit.keys_of(&owner);
        let now = self.primary.ms;
        match self.rng.u32(..10) {
            0..3 => {
                let line = [format!("RENEW {key} {owner} {lease}"), format!("CHECK {key} {owner}")];
                let line = &line[self.rng.usize(..2)];
                let reply = self.call(0, line);
                self.audit.told(&[key], &owner, &reply, now);
            }
            3 => {
                let reply = self.call(0, &format!("RENEW {} {owner} {lease}", all.join(",")));
                self.audit.told(&all, &owner, &reply, now);
            }
            4 => {
                let reply = self.call(0, &format!("DOWNGRADE {key} {owner}"));
                self.audit.told(&[key], &owner, &reply, now);
                self.audit.downgraded(key, &owner, reply.parse::<u64>().is_ok());
            }
            5 | 6 => {
                let held = self.call(0, &format!("MRELEASE {} {owner}", all.join(",")));
                all.iter()
                    .for_each(|key| self.audit.released(key, &owner, held.contains(key), now));
            }
            _ => {
                let reply = self.call(0, &format!("RELEASE {key} {owner}"));
                self.audit.released(key, &owner, reply == "0", now);
            }
        }
    }

    fn override_key(&mut self) {
        let (key, other) = (self.key(), self.key());
        let Some(dump) = self.primary.dump(key) else { return };
        let command = match self.rng.u32(..4) {
            0 => {
                self.log.push(format!("evict {key}"));
                self.audit.evicted(key, &self.primary);
                return self.primary.delete(key, true);
            }
            1 if key != other => {
                self.audit.broken(other, &self.primary);
                Command::Rename(key.into(), other.into())
            }
            2 => {
                self.dumps.push(dump);
                Command::Restore(key.into(), self.dumps[self.rng.usize(..self.dumps.len())].clone())
            }
            _ => Command::Del(key.into()),
        };
        self.log.push(format!("{command:?}").chars().take(24).collect());
        self.audit.broken(key, &self.primary);
        self.primary.run(&command);
    }

    fn replicate(&mut self, most: usize) {
        let count = most.min(self.primary.stream.len());
        self.primary.stream.drain(..count).for_each(|command| self.replica.run(&command));
        if self.primary.stream.is_empty() {
            audit::check_replica(&self.primary, &self.replica);
        }
    }

    /// The replica may be behind. The old primary then syncs from it in full.
    fn fail_over(&mut self) {
        let sent = self.rng.usize(..=self.primary.stream.len());
        self.log.push(format!("failover, with {sent} of {} commands", self.primary.stream.len()));
        self.replicate(sent);
        self.primary.stream.clear();
        self.primary.is_paused = false;
        self.primary.demote();
        self.primary.run_timer();
        self.audit.hear(&mut self.primary);
        assert_eq!(self.primary.engine.waiter_count(), 0, "a replica has waiters");

        std::mem::swap(&mut self.primary, &mut self.replica);
        self.primary.promote();
        self.audit.failed_over(self.primary.ms + GRACE);
        for key in KEYS {
            let dump = self.primary.dump(key);
            self.replica
                .run(&dump.map_or(Command::Del(key.into()), |it| Command::Restore(key.into(), it)));
        }
        self.replica.engine.flushed(None, self.replica.now().time);
    }

    /// With nobody asking for anything, everything ends and nothing is kept.
    fn finish(&mut self) {
        self.primary.is_paused = false;
        for _ in 0..400 {
            self.primary.ms += 10;
            self.primary.run_timer();
        }
        self.replica.ms = self.primary.ms;
        self.replicate(usize::MAX);
        let engine = &self.primary.engine;
        assert_eq!([engine.hold_count(), engine.waiter_count(), engine.eviction_count()], [0; 3]);
        assert!(self.primary.comes_to_rest(), "work is left");
    }
}

#[test]
fn the_promises_hold_through_faults() {
    let mut waits_granted = 0;
    for seed in 0..400 {
        let mut simulation = Simulation::new(seed);
        let run = std::panic::AssertUnwindSafe(|| {
            (0..1_000).for_each(|_| simulation.step());
            simulation.finish();
        });
        let passed = std::panic::catch_unwind(run).is_ok();
        assert!(passed, "seed {seed}:\n{}", simulation.log.join("\n"));
        waits_granted += simulation.audit.waits_granted;
    }
    assert!(waits_granted > 5_000, "only {waits_granted} waits ended in a grant");
}
