//! One client: acquire, read, pause, write, release, over and over.

use super::diary::Diary;
use super::router::Router;
use super::{Common, Seat};
use crate::history::{Call, Mode, Outcome, Request, Waiting};
use crate::limits::ORDINARY_LEASE;
use crate::patience::PATIENCE;
use fastrand::Rng;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

const KEEP: Duration = Duration::from_secs(1);
const RESEND_DELAY: Duration = Duration::from_millis(20);
/// A holder that stays looks this often whether it may go.
const LONGEST_STEP: Duration = Duration::from_secs(2);

pub struct Client {
    common: Arc<Common>,
    seat: Arc<Seat>,
    router: Router,
    rng: Rng,
    diary: Diary,
}

impl Client {
    pub fn new(common: Arc<Common>, seat: Arc<Seat>, router: Router, rng: Rng) -> Self {
        let diary = Diary::new(common.clone(), seat.lock.key);
        Self { common, seat, router, rng, diary }
    }

    pub fn run(mut self) {
        while !self.common.stopping.load(Relaxed) {
            self.router.follow_sentinels();
            self.diary.begin_turn();
            let request = self.draw_request();
            if let Outcome::Granted(token) = self.acquire(request) {
                self.diary.caller.token = token;
                self.seat.was_granted.store(true, Relaxed);
                if self.hold(request).is_none() {
                    // As a process that dies would. It also ends AUTORENEW.
                    self.router.hang_up();
                }
            }
            self.common.rest(&mut self.rng);
        }
    }

    fn draw_request(&mut self) -> Request {
        let lock = self.seat.lock;
        let (lease, mode) = lock.draw_terms(self.common.lease, &mut self.rng);
        let limit = match lock.habits.always_wait {
            // So a waiter that the server forgets gets the run stuck.
            true => PATIENCE * 3,
            // It may run out at about the time of the grant, and so race with it.
            false => (self.common.pace * 4).mul_f64(self.rng.f64()) + RESEND_DELAY,
        };
        let waiting = match self.rng.u8(u8::from(lock.habits.always_wait)..3) {
            0 => Waiting::Try,
            1 => Waiting::Wait(limit),
            _ => Waiting::Queue(limit),
        };
        let neighbours = lock.draw_neighbours(&mut self.rng);
        self.diary.caller.more_keys = if self.one_in(2) { neighbours } else { &[] };
        let weight = match mode {
            Mode::Semaphore(limit) if self.one_in(3) => self.rng.usize(1..=limit),
            _ => 1,
        };
        let usual_work = Duration::from_millis(2) + self.common.pace;
        let minimum =
            Duration::from_millis(self.rng.u64(1..=usual_work.min(lease).as_millis() as u64));
        Request {
            autorenew: self.one_in(4).then_some(lease * 2),
            weight,
            minimum: self.one_in(8).then_some(minimum),
            keep: self.one_in(4).then_some(KEEP),
            spans_locks: !self.diary.caller.more_keys.is_empty(),
            ..Request::plain(mode, lease, waiting)
        }
    }

    /// With `KEEP`, it asks until it is granted, or now and then walks away from its place.
    fn acquire(&mut self, request: Request) -> Outcome {
        loop {
            let outcome = self.call(Call::Acquire(request));
            let is_stopping = self.common.stopping.load(Relaxed);
            if outcome != Outcome::Busy || request.keep.is_none() || is_stopping || self.one_in(8) {
                return outcome;
            }
            sleep(self.common.pace.clamp(RESEND_DELAY, KEEP / 2));
        }
    }

    /// Takes and releases another lock inside the present one. Others do so in the opposite order.
    fn visit(&mut self, key: &'static str, lease: Duration) {
        let outer = self.diary.caller.clone();
        self.diary.begin_turn();
        self.diary.caller.key = key.into();
        let wait = Request::plain(Mode::Exclusive, lease, Waiting::Wait(lease / 2));
        if let Outcome::Granted(token) =
            self.call(Call::Acquire(Request { holding: Some(outer.token), ..wait }))
        {
            self.diary.caller.token = token;
            self.call(Call::Release { depth: 0 });
        }
        self.diary.caller = outer;
    }

    /// `None` if the hold was lost or abandoned.
    fn hold(&mut self, request: Request) -> Option<()> {
        let Request { lease, mode, .. } = request;
        let mishap_odds = self.seat.lock.habits.mishap_odds;
        if request.waiting != Waiting::Try {
            self.expect(Call::Renew { lease, autorenew: request.autorenew.is_some() })?;
        }
        // A failover may undo a partial release, and a long hold would then seem lost.
        let nested = !request.spans_locks && lease <= ORDINARY_LEASE && self.one_in(4);
        if nested {
            self.expect(Call::Reenter { lease })?;
        }
        let seen = self.diary.read_counter(&self.seat.counter, mode);
        self.work(request)?;
        if let (false, [key, ..]) =
            (request.spans_locks, self.seat.lock.draw_neighbours(&mut self.rng))
        {
            self.visit(key, lease);
        }
        if self.one_in(mishap_odds) {
            sleep(request.autorenew.unwrap_or(lease) + Duration::from_millis(100));
        }
        // The client does not look at its clock. If it overran, only the token can stop it.
        self.diary.write_counter(&self.seat.counter, seen, mode);
        if self.one_in(mishap_odds) {
            return None;
        }
        if !request.spans_locks
            && mode == Mode::Exclusive
            && self.seat.lock.modes.len() > 1
            && self.one_in(3)
        {
            self.expect(Call::Downgrade)?;
            self.work(request)?;
        }
        if nested {
            self.expect(Call::Release { depth: 1 })?;
        }
        self.expect(Call::Release { depth: 0 })
    }

    fn work(&mut self, Request { lease, autorenew, spans_locks, .. }: Request) -> Option<()> {
        let mut left = self.seat.lock.habits.draw_work(lease, self.common.pace, &mut self.rng);
        let keep_alive = match autorenew {
            Some(_) if !spans_locks => Call::Check,
            _ => Call::Renew { lease, autorenew: false },
        };
        while !left.is_zero() {
            let step = left.min(lease / 3);
            sleep(step);
            left -= step;
            if self.seat.lock.habits.stays && self.common.keeps_holding.load(Relaxed) {
                left = LONGEST_STEP;
            }
            if !left.is_zero() || self.one_in(4) {
                self.expect(keep_alive)?;
            }
        }
        Some(())
    }

    fn expect(&mut self, call: Call) -> Option<()> {
        matches!(self.call(call), Outcome::Number(_)).then_some(())
    }

    /// Resends until there is a verdict or the run ends.
    fn call(&mut self, call: Call) -> Outcome {
        let mut attempts = 0;
        loop {
            let outcome = self.diary.send(&mut self.router, call);
            if outcome.is_verdict() || self.common.stopping.load(Relaxed) {
                return outcome;
            }
            attempts += 1;
            if attempts > 2 {
                sleep(RESEND_DELAY.max(self.common.pace));
            }
        }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }
}
