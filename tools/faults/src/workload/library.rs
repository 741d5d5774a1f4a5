//! A client that uses a shipped library, which routes, resends and renews by itself.
//!
//! The history gets what the library told its caller: a grant, and its time left as a check.

use super::diary::Diary;
use super::{Common, Seat};
use crate::history::{Call, Mode, Outcome, Place, Request, Waiting};
use dlock_harness::driver::{Answer, Driver};
use fastrand::Rng;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

/// Short, since the end of the run cannot interrupt it.
const WAIT: Duration = Duration::from_secs(2);
const LOOK_PERIOD: Duration = Duration::from_millis(500);

pub struct LibraryClient {
    common: Arc<Common>,
    seat: Arc<Seat>,
    driver: Driver,
    rng: Rng,
    diary: Diary,
}

impl LibraryClient {
    pub fn new(common: Arc<Common>, seat: Arc<Seat>, driver: Driver, rng: Rng) -> Self {
        let diary = Diary::new(common.clone(), seat.lock.key);
        Self { common, seat, driver, rng, diary }
    }

    pub fn run(mut self) {
        while !self.common.stopping.load(Relaxed) {
            self.diary.begin_turn();
            self.driver.forget_unread();
            if let Some(request) = self.acquire() {
                self.seat.was_granted.store(true, Relaxed);
                self.hold(request);
            }
            self.common.rest(&mut self.rng);
        }
    }

    fn ask(&mut self, request: &str) -> Answer {
        self.driver.ask(&format!("{} {request}", self.diary.caller.owner))
    }

    fn acquire(&mut self) -> Option<Request> {
        let (lease, mode) = self.seat.lock.draw_terms(self.common.lease, &mut self.rng);
        let request = Request::plain(mode, lease, Waiting::Wait(WAIT));
        let mode = match mode {
            Mode::Exclusive => String::new(),
            Mode::Shared => " shared=1".into(),
            Mode::Semaphore(limit) => format!(" limit={limit}"),
        };
        let (key, wait, lease) = (self.seat.lock.key, WAIT.as_millis(), lease.as_millis());
        let sent = self.diary.now();
        let answer = self.ask(&format!("acquire keys={key} wait={wait} lease={lease}{mode}"));
        let outcome = match answer.error() {
            None => {
                self.diary.caller.token = answer.held().token.cast_unsigned();
                Outcome::Granted(self.diary.caller.token)
            }
            Some("busy") => Outcome::Busy,
            // The turn ends either way, so it does not matter that the server had granted.
            Some("lost") => Outcome::NoAnswer,
            Some(_) => outcome_of(&answer),
        };
        self.diary.record(Place::Library, sent, Call::Acquire(request), outcome);
        answer.error().is_none().then_some(request)
    }

    fn hold(&mut self, Request { mode, lease, .. }: Request) {
        let seen = self.diary.read_counter(&self.seat.counter, mode);
        let mut left = self.seat.lock.habits.draw_work(lease, self.common.pace, &mut self.rng);
        while self.is_held() && !left.is_zero() {
            let step = left.min(LOOK_PERIOD);
            sleep(step);
            left -= step;
        }
        self.diary.write_counter(&self.seat.counter, seen, mode);
        let sent = self.diary.now();
        let outcome = self.ask("release").error().map_or(Outcome::Number(0), |_| Outcome::NoAnswer);
        self.diary.record(Place::Library, sent, Call::Release { depth: 0 }, outcome);
    }

    fn is_held(&mut self) -> bool {
        let sent = self.diary.now();
        let answer = self.ask("left");
        let outcome = match answer.error() {
            None => Outcome::Number(answer.left_ms().cast_unsigned()),
            Some(_) => outcome_of(&answer),
        };
        self.diary.record(Place::Library, sent, Call::Check, outcome);
        answer.error().is_none()
    }
}

fn outcome_of(answer: &Answer) -> Outcome {
    match answer.error() {
        Some("lost") => Outcome::NotHeld,
        Some("grace") => Outcome::Retry("GRACE"),
        Some("unavailable") => Outcome::NoAnswer,
        _ => Outcome::Unexpected(answer.0.clone()),
    }
}
