//! One client: acquire, read, pause, write, release, over and over.

use super::diary::Diary;
use super::locks::LONG_MUTEX;
use super::protocol::Protocol;
use super::router::Router;
use super::{Common, Seat};
use crate::history::{Call, Mode, Op, Outcome, Place, Request, Waiting};
use crate::limits::STRANDED_AFTER;
use fastrand::Rng;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

const MILLISECOND: Duration = Duration::from_millis(1);
const KEEP: Duration = Duration::from_millis(100);
const RESEND_DELAY: Duration = Duration::from_millis(20);

pub struct Client {
    common: Arc<Common>,
    seat: Arc<Seat>,
    router: Router,
    rng: Rng,
    diary: Diary,
}

impl Client {
    pub fn new(common: Arc<Common>, seat: Arc<Seat>, router: Router, rng: Rng) -> Self {
        let diary = Diary::new(common.clone(), seat.clone());
        Self { common, seat, router, rng, diary }
    }

    pub fn run(mut self) -> Vec<Op> {
        while !self.common.stopping.load(Relaxed) {
            self.router.follow_sentinels();
            self.diary.begin_turn();
            let request = self.draw_request();
            if let Outcome::Granted(token) = self.acquire(request) {
                self.diary.granted(token);
                if self.hold(request).is_none() {
                    // As a process that dies would. It also ends AUTORENEW.
                    self.router.hang_up();
                }
            }
            sleep(self.common.style.rest(&mut self.rng));
        }
        self.diary.ops
    }

    fn draw_request(&mut self) -> Request {
        let lock = self.seat.lock;
        let (lease, mode) = lock.draw_terms(&mut self.rng);
        if self.common.style.protocol == Protocol::SetNx {
            let (mode, waiting) = (Mode::Exclusive, Waiting::Try);
            return Request::plain(mode, lease, waiting);
        }
        // A short limit runs out at about the time of the grant, and so races with it.
        let limit = match !lock.habits.always_wait && self.one_in(2) {
            true => Duration::from_millis(self.rng.u64(1..10)),
            false => STRANDED_AFTER * 3,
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
        let usual_work = Duration::from_micros(lock.habits.work_us.end) + self.common.style.pace;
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
            if outcome != Outcome::Busy || request.keep.is_none() || is_stopping || self.one_in(50)
            {
                return outcome;
            }
            sleep((self.common.style.pace / 2).clamp(MILLISECOND, KEEP / 4));
        }
    }

    /// Takes and releases another lock inside the present one. Others do so in the opposite order.
    fn visit(&mut self, key: &'static str, lease: Duration) {
        let outer = self.diary.caller;
        self.diary.begin_turn();
        self.diary.caller.key = key;
        let wait = Request::plain(Mode::Exclusive, lease, Waiting::Wait(lease / 2));
        if let Outcome::Granted(Some(token)) =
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
        let is_one_dlock = self.common.style.protocol == Protocol::Dlock && !request.spans_locks;
        let nested = is_one_dlock && self.one_in(4);
        if nested {
            self.expect(Call::Reenter { lease })?;
        }
        let seen = self.diary.read_counter(mode);
        self.work(request)?;
        if let (true, [key, ..]) = (is_one_dlock, self.seat.lock.draw_neighbours(&mut self.rng)) {
            self.visit(key, lease);
        }
        let ordered = self.seat.must_freeze.load(Relaxed);
        if ordered || self.one_in(mishap_odds) {
            sleep(request.autorenew.unwrap_or(lease) + Duration::from_millis(100));
            self.seat.must_freeze.fetch_and(!ordered, Relaxed);
        }
        // The client does not look at its clock. If it overran, only the token can stop it.
        self.diary.write_counter(seen, mode);
        let is_long = self.seat.lock.key == LONG_MUTEX;
        if self.one_in(mishap_odds) || is_long && self.common.must_abandon.swap(false, Relaxed) {
            return None;
        }
        if is_one_dlock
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
        let mut left = self.seat.lock.habits.draw_work(lease, self.common.style, &mut self.rng);
        let keep_alive = match autorenew {
            Some(_) if !spans_locks => Call::Check,
            _ => Call::Renew { lease, autorenew: false },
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

    fn expect(&mut self, call: Call) -> Option<()> {
        matches!(self.call(call), Outcome::Number(_)).then_some(())
    }

    /// Resends until there is a verdict or the run ends.
    fn call(&mut self, call: Call) -> Outcome {
        let mut attempts = 0;
        loop {
            let (port, sent) = (self.router.port(), self.diary.now());
            let mut outcome = self.router.send(call, &self.diary.caller);
            // A few replies go missing at all times, so that resends meet the other faults too.
            let odds = if self.common.dropping_replies.load(Relaxed) { 3 } else { 500 };
            if self.one_in(odds) && !matches!(outcome, Outcome::Unexpected(_)) {
                self.router.hang_up();
                outcome = Outcome::NoAnswer;
            }
            self.diary.record(Place::Server(port), sent, call, outcome.clone());
            let settled = !matches!(outcome, Outcome::NoAnswer | Outcome::Retry(_));
            if settled || self.common.stopping.load(Relaxed) {
                return outcome;
            }
            attempts += 1;
            if attempts > 2 {
                sleep(RESEND_DELAY.max(self.common.style.pace));
            }
        }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }
}
