//! One client: acquire, read, pause, write, release, over and over.

use super::protocol::{Caller, Protocol};
use super::router::Router;
use super::{Common, Seat};
use crate::history::{Call, Mode, Moment, Op, Outcome, Patience, Request};
use crate::limits::STRANDED_AFTER;
use fastrand::Rng;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

const RESEND_DELAY: Duration = Duration::from_millis(20);

pub struct Client {
    common: Arc<Common>,
    seat: Arc<Seat>,
    protocol: Protocol,
    router: Router,
    rng: Rng,
    caller: Caller<'static>,
    ops: Vec<Op>,
}

impl Client {
    pub fn new(
        common: Arc<Common>,
        seat: Arc<Seat>,
        protocol: Protocol,
        router: Router,
        rng: Rng,
    ) -> Self {
        let caller = Caller { key: seat.lock.key, owner: 0, token: 0 };
        Self { common, seat, protocol, router, rng, caller, ops: Vec::new() }
    }

    pub fn run(mut self) -> Vec<Op> {
        while !self.common.stopping.load(Relaxed) {
            self.router.follow_sentinels();
            self.caller.owner = self.common.owners.fetch_add(1, Relaxed);
            let request = self.draw_request();
            if let Outcome::Granted(token) = self.call(Call::Acquire(request)) {
                // With 0 for all, the counter lets everything through.
                self.caller.token = token.unwrap_or(0);
                self.seat.must_hold.store(false, Relaxed);
                if self.hold(request).is_none() {
                    // As a process that dies would. It also ends AUTORENEW.
                    self.router.hang_up();
                }
            }
            sleep(Duration::from_micros(self.rng.u64(0..4_000)));
        }
        self.ops
    }

    fn draw_request(&mut self) -> Request {
        let lock = self.seat.lock;
        let lease = Duration::from_millis(self.rng.u64(lock.habits.lease_ms.clone()));
        if self.protocol == Protocol::SetNx {
            let (mode, patience) = (Mode::Exclusive, Patience::Try);
            return Request { mode, lease, patience, autorenew: None };
        }
        // A short limit runs out at about the time of the grant, and so races with it.
        let limit = match !lock.habits.always_wait && self.one_in(2) {
            true => Duration::from_millis(self.rng.u64(1..10)),
            false => STRANDED_AFTER * 3,
        };
        let patience = match self.rng.u8(u8::from(lock.habits.always_wait)..3) {
            0 => Patience::Try,
            1 => Patience::Wait(limit),
            _ => Patience::Queue(limit),
        };
        let mode = lock.modes[self.rng.usize(..lock.modes.len())];
        Request { mode, lease, patience, autorenew: self.one_in(4).then_some(lease * 2) }
    }

    /// `None` if the hold was lost or abandoned.
    fn hold(&mut self, request: Request) -> Option<()> {
        let Request { lease, mode, .. } = request;
        let mishap_odds = self.seat.lock.habits.mishap_odds;
        if request.patience != Patience::Try {
            self.expect(Call::Renew { lease, autorenew: request.autorenew.is_some() })?;
        }
        let nested = self.protocol == Protocol::Dlock && self.one_in(4);
        if nested {
            self.expect(Call::Reenter { lease })?;
        }
        let seen = self.touch_counter(Call::Read, mode);
        self.work(request)?;
        let ordered = self.seat.must_freeze.load(Relaxed);
        if ordered || self.one_in(mishap_odds) {
            sleep(request.autorenew.unwrap_or(lease) + Duration::from_millis(100));
            self.seat.must_freeze.fetch_and(!ordered, Relaxed);
        }
        // The client does not look at its clock. If it overran, only the token can stop it.
        match (seen, mode) {
            (Outcome::Number(seen), Mode::Exclusive) => {
                self.touch_counter(Call::Write(seen + 1), mode)
            }
            _ => self.touch_counter(Call::Read, mode),
        };
        if self.one_in(mishap_odds) {
            return None;
        }
        if nested {
            self.expect(Call::Release { depth: 1 })?;
        }
        self.expect(Call::Release { depth: 0 })
    }

    fn work(&mut self, Request { lease, autorenew, .. }: Request) -> Option<()> {
        let habits = &self.seat.lock.habits;
        let mut left = match self.one_in(habits.mishap_odds) {
            true => lease * 3 / 2,
            false => Duration::from_micros(self.rng.u64(habits.work_us.clone())),
        };
        let keep_alive = match autorenew {
            Some(_) => Call::Check,
            None => Call::Renew { lease, autorenew: false },
        };
        while !left.is_zero() {
            let step = left.min(lease / 4);
            sleep(step);
            left -= step;
            if !left.is_zero() || self.one_in(4) {
                self.expect(keep_alive)?;
            }
        }
        Some(())
    }

    fn touch_counter(&mut self, call: Call, mode: Mode) -> Outcome {
        let seat = self.seat.clone();
        // Recorded under the mutex, so that the history has the counter's own order.
        let mut counter = seat.counter.lock().expect("the counter");
        let sent = self.common.epoch.elapsed();
        let outcome = match call {
            Call::Write(value) => counter.write(self.caller.token, value),
            _ => counter.read(self.caller.token, mode == Mode::Exclusive),
        };
        self.record(None, sent, call, outcome.clone());
        outcome
    }

    fn expect(&mut self, call: Call) -> Option<()> {
        matches!(self.call(call), Outcome::Number(_)).then_some(())
    }

    /// Resends until there is a verdict or the run ends.
    fn call(&mut self, call: Call) -> Outcome {
        let mut attempts = 0;
        loop {
            let (port, sent) = (self.router.port(), self.common.epoch.elapsed());
            let mut outcome = self.router.send(call, &self.caller);
            // A few replies go missing at all times, so that resends meet the other faults too.
            let odds = if self.common.dropping_replies.load(Relaxed) { 3 } else { 500 };
            if self.one_in(odds) && !matches!(outcome, Outcome::Unexpected(_)) {
                self.router.hang_up();
                outcome = Outcome::NoAnswer;
            }
            self.record(Some(port), sent, call, outcome.clone());
            let settled = !matches!(outcome, Outcome::NoAnswer | Outcome::Retry(_));
            if settled || self.common.stopping.load(Relaxed) {
                return outcome;
            }
            attempts += 1;
            if attempts > 2 {
                sleep(RESEND_DELAY);
            }
        }
    }

    fn record(&mut self, port: Option<u16>, sent: Moment, call: Call, outcome: Outcome) {
        let (Caller { key: lock, owner, .. }, answered) =
            (self.caller, self.common.epoch.elapsed());
        self.ops.push(Op { lock, owner, port, sent, answered, call, outcome });
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }
}
