//! Many contenders for one lock. Each stands for a process that acquires, releases and asks again.

use super::Cost;
use crate::locks::{Claim, Kind, LONG_LEASE_MS, Lock};
use crate::wire::{Answer, Wire};
use dlock_harness::PATIENCE;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

/// One for each way of waiting: in the server, by polling, and by retrying on a message.
pub const KINDS: [Kind; 3] = [Kind::Dlock, Kind::SetScript, Kind::RedissonStyle];

/// A poller that was refused sleeps for a random time in this range.
const POLL_MS: std::ops::RangeInclusive<u64> = 25..=75;

pub struct Crowd {
    pub size: usize,
    pub hold: Duration,
    pub lease_ms: u64,
    /// The run ends once it has reached both of these.
    pub min_time: Duration,
    pub min_grants: u64,
}

impl Crowd {
    pub const DEFAULT: Self = Self {
        size: 1,
        hold: Duration::ZERO,
        lease_ms: LONG_LEASE_MS,
        min_time: Duration::ZERO,
        min_grants: 1,
    };
}

pub struct Outcome {
    pub cost: Cost,
    pub commands: u64,
    pub grants_each: Vec<u64>,
    /// Counts the waits that the end of the run cut short, too.
    pub longest_wait: Duration,
}

impl Outcome {
    pub fn grants(&self) -> f64 {
        self.grants_each.iter().sum::<u64>() as f64
    }
}

#[derive(Clone, Copy)]
enum State {
    /// `woken`: a release was announced meanwhile, so a refusal may already be stale.
    Asking {
        woken: bool,
    },
    Sleeping,
    Holding(Answer),
    Releasing,
}

struct Contender {
    wire: Wire,
    subscription: Option<Wire>,
    claim: Claim,
    state: State,
    waiting_since: Option<Instant>,
    grants: u64,
}

struct Arena<'a> {
    lock: &'a Lock<'a>,
    crowd: &'a Crowd,
    contenders: Vec<Contender>,
    alarms: BinaryHeap<Reverse<(Instant, usize)>>,
    held: bool,
    /// A holder puts off its release until the one before it has asked again. Otherwise their
    /// requests could reach the server in either order, and a fair queue would look unfair.
    releasing: bool,
    put_off: Option<usize>,
    grants: u64,
    longest_wait: Duration,
}

pub fn run(lock: &Lock, crowd: &Crowd) -> Outcome {
    // A key of its own, as an earlier run leaves its lock held.
    let gate = Claim::new(fastrand::u32(..) as usize, LONG_LEASE_MS);
    let mut gatekeeper = lock.connect();
    lock.acquire(&mut gatekeeper, &gate);
    let gate_grant = gatekeeper.round_trip();

    let mut poll = Poll::new().expect("making a poller");
    let join = |id| {
        let claim = Claim { lease_ms: crowd.lease_ms, ..gate.rival(id) };
        Contender::join(lock, claim, &poll, Token(id))
    };
    let mut arena = Arena {
        lock,
        crowd,
        contenders: (0..crowd.size).map(join).collect(),
        alarms: BinaryHeap::new(),
        held: false,
        releasing: false,
        put_off: None,
        grants: 0,
        longest_wait: Duration::ZERO,
    };
    // Everybody has asked once before the gate opens, so that nobody has a head start.
    (0..crowd.size).for_each(|id| arena.ask(id));
    gatekeeper.push(&[b"PING"]);
    gatekeeper.round_trip();

    let commands_before = arena.commands();
    let cost = Cost::of(lock.server, || {
        lock.release(&mut gatekeeper, &gate, gate_grant);
        gatekeeper.flush();
        arena.contend(&mut poll);
    });
    Outcome {
        cost,
        commands: arena.commands() - commands_before,
        grants_each: arena.contenders.iter().map(|contender| contender.grants).collect(),
        longest_wait: arena.longest_wait,
    }
}

impl Contender {
    fn join(lock: &Lock, claim: Claim, poll: &Poll, token: Token) -> Self {
        let wire = lock.connect();
        let subscription = (lock.kind == Kind::RedissonStyle).then(|| {
            let mut wire = lock.connect();
            wire.push(&[b"SUBSCRIBE", &claim.key]);
            wire.round_trip();
            wire
        });
        for Wire { stream, .. } in subscription.iter().chain([&wire]) {
            stream.set_nonblocking(true).expect("making a socket non-blocking");
            let source = &mut SourceFd(&stream.as_raw_fd());
            poll.registry().register(source, token, Interest::READABLE).expect("polling a socket");
        }
        Self { wire, subscription, claim, state: State::Sleeping, waiting_since: None, grants: 0 }
    }

    fn heard_of_release(&mut self) -> bool {
        let Some(subscription) = &mut self.subscription else { return false };
        subscription.drain();
        std::iter::from_fn(|| subscription.buffered()).count() > 0
    }
}

impl Arena<'_> {
    fn commands(&self) -> u64 {
        self.contenders.iter().map(|contender| contender.wire.commands_sent).sum()
    }

    fn contend(&mut self, poll: &mut Poll) {
        let start = Instant::now();
        self.contenders.iter_mut().for_each(|contender| contender.waiting_since = Some(start));
        let mut events = Events::with_capacity(2 * self.crowd.size);
        while start.elapsed() < self.crowd.min_time || self.grants < self.crowd.min_grants {
            assert!(start.elapsed() < PATIENCE, "the lock is stuck");
            let alarm = self.alarms.peek().map(|alarm| alarm.0.0.duration_since(Instant::now()));
            poll.poll(&mut events, alarm.or(Some(PATIENCE))).expect("polling");
            events.iter().for_each(|event| self.on_readable(event.token().0));
            self.ring_alarms();
        }
        (0..self.crowd.size).for_each(|id| self.end_wait(id));
    }

    fn on_readable(&mut self, id: usize) {
        let contender = &mut self.contenders[id];
        if contender.heard_of_release() {
            match &mut contender.state {
                State::Asking { woken } => *woken = true,
                State::Sleeping => return self.ask(id),
                State::Holding(_) | State::Releasing => {}
            }
        }
        contender.wire.drain();
        let Some(answer) = contender.wire.buffered() else { return };
        match contender.state {
            State::Asking { .. } if self.lock.is_grant(answer) => self.on_grant(id, answer),
            State::Asking { woken: true } => self.ask(id),
            State::Asking { woken: false } => {
                contender.state = State::Sleeping;
                if contender.subscription.is_none() {
                    self.set_alarm(id, Duration::from_millis(fastrand::u64(POLL_MS)));
                }
            }
            State::Releasing => {
                assert!(self.lock.is_release(answer), "a release failed with {answer:?}");
                contender.waiting_since = Some(Instant::now());
                self.ask(id);
                self.releasing = false;
                if let Some(holder) = self.put_off.take() {
                    self.set_alarm(holder, Duration::ZERO);
                }
            }
            State::Sleeping | State::Holding(_) => panic!("{answer:?} answers no command"),
        }
    }

    fn on_grant(&mut self, id: usize, grant: Answer) {
        assert!(!self.held, "two holders at once");
        self.held = true;
        self.grants += 1;
        self.end_wait(id);
        self.contenders[id].grants += 1;
        self.contenders[id].state = State::Holding(grant);
        self.set_alarm(id, self.crowd.hold);
    }

    fn end_wait(&mut self, id: usize) {
        if let Some(since) = self.contenders[id].waiting_since.take() {
            self.longest_wait = self.longest_wait.max(since.elapsed());
        }
    }

    fn set_alarm(&mut self, id: usize, after: Duration) {
        self.alarms.push(Reverse((Instant::now() + after, id)));
    }

    fn ring_alarms(&mut self) {
        let now = Instant::now();
        while let Some(&Reverse((_, id))) = self.alarms.peek().filter(|alarm| alarm.0.0 <= now) {
            self.alarms.pop();
            match self.contenders[id].state {
                State::Holding(_) if self.releasing => self.put_off = Some(id),
                State::Holding(grant) => self.release(id, grant),
                _ => self.ask(id),
            }
        }
    }

    fn ask(&mut self, id: usize) {
        let Contender { wire, claim, state, .. } = &mut self.contenders[id];
        self.lock.acquire_or_wait(wire, claim);
        wire.flush();
        *state = State::Asking { woken: false };
    }

    fn release(&mut self, id: usize, grant: Answer) {
        let Contender { wire, claim, state, .. } = &mut self.contenders[id];
        self.held = false;
        self.releasing = true;
        self.lock.release(wire, claim, grant);
        wire.flush();
        *state = State::Releasing;
    }
}
