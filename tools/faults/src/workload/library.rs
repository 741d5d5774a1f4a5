//! A client that uses the shipped Rust library, which routes, resends and renews by itself.
//!
//! The history gets what the library told its caller: a grant, and `Guard::time_left` as a check.

use super::diary::Diary;
use super::{Common, Seat};
use crate::deployment::Directory;
use crate::history::{Call, Mode, Outcome, Place, Request, Waiting};
use dlock_client::{Client, Error, ErrorKind, Guard};
use dlock_harness::Sentinels;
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
    client: Client,
    rng: Rng,
    diary: Diary,
}

impl LibraryClient {
    pub fn new(common: Arc<Common>, seat: Arc<Seat>, directory: &Directory, rng: Rng) -> Self {
        let client = Client::open(&url(directory)).expect("a good URL");
        let diary = Diary::new(common.clone(), seat.lock.key);
        Self { common, seat, client, rng, diary }
    }

    pub fn run(mut self) {
        while !self.common.stopping.load(Relaxed) {
            self.diary.begin_turn();
            if let Some((guard, request)) = self.acquire() {
                self.diary.caller.token = guard.token().unwrap_or_default();
                self.seat.was_granted.store(true, Relaxed);
                self.hold(guard, request);
            }
            self.common.rest(&mut self.rng);
        }
    }

    fn acquire(&mut self) -> Option<(Guard, Request)> {
        let (lease, mode) = self.seat.lock.draw_terms(self.common.lease, &mut self.rng);
        let request = Request::plain(mode, lease, Waiting::Wait(WAIT));
        let lock = self.client.lock(self.seat.lock.key).lease(lease);
        let lock = match mode {
            Mode::Exclusive => lock,
            Mode::Shared => lock.shared(),
            Mode::Semaphore(limit) => lock.limit(limit as u32),
        };
        let sent = self.diary.now();
        let result = lock.acquire_within(WAIT);
        let outcome = match &result {
            Ok(Some(guard)) => Outcome::Granted(guard.token().unwrap_or_default()),
            Ok(None) => Outcome::Busy,
            // The turn ends either way, so it does not matter that the server had granted.
            Err(error) if error.kind() == ErrorKind::Lost => Outcome::NoAnswer,
            Err(error) => outcome_of(error),
        };
        self.diary.record(Place::Library, sent, Call::Acquire(request), outcome);
        Some((result.ok()??, request))
    }

    fn hold(&mut self, guard: Guard, Request { mode, lease, .. }: Request) {
        let seen = self.diary.read_counter(&self.seat.counter, mode);
        let mut left = self.seat.lock.habits.draw_work(lease, self.common.pace, &mut self.rng);
        while self.is_held(&guard) && !left.is_zero() {
            let step = left.min(LOOK_PERIOD);
            sleep(step);
            left -= step;
        }
        self.diary.write_counter(&self.seat.counter, seen, mode);
        let sent = self.diary.now();
        let outcome = guard.release().map_or(Outcome::NoAnswer, |()| Outcome::Number(0));
        self.diary.record(Place::Library, sent, Call::Release { depth: 0 }, outcome);
    }

    fn is_held(&mut self, guard: &Guard) -> bool {
        let sent = self.diary.now();
        let left = guard.time_left();
        let outcome =
            left.as_ref().map_or_else(outcome_of, |left| Outcome::Number(left.as_millis() as u64));
        self.diary.record(Place::Library, sent, Call::Check, outcome);
        left.is_ok()
    }
}

fn outcome_of(error: &Error) -> Outcome {
    match error.kind() {
        ErrorKind::Lost => Outcome::NotHeld,
        ErrorKind::Grace => Outcome::Retry("GRACE"),
        ErrorKind::Unavailable | ErrorKind::Unconfirmed => Outcome::NoAnswer,
        _ => Outcome::Unexpected(error.to_string()),
    }
}

fn url(directory: &Directory) -> String {
    let (ports, service) = match directory {
        Directory::Servers(ports) => (ports, String::new()),
        Directory::Sentinels(ports) => (ports, format!("&sentinel={}", Sentinels::SERVICE)),
    };
    let others: String = ports[1..].iter().map(|port| format!("&addr=127.0.0.1:{port}")).collect();
    format!("redis://127.0.0.1:{}?timeout=12s{service}{others}", ports[0])
}
