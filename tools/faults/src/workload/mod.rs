//! The clients: one thread each, all on one clock.

mod client;
mod counter;
mod diary;
mod library;
mod locks;
mod protocol;
mod router;
mod style;

pub use locks::SLOW_MUTEX;
pub use protocol::{Caller, Protocol, outcome_of_message, outcome_of_reply};
pub use style::Style;

use crate::deployment::Directory;
use crate::history::{Moment, Op};
use client::Client;
use counter::Counter;
use dlock_harness::wait_until;
use fastrand::Rng;
use library::LibraryClient;
use locks::{LONG_MUTEX, Lock};
use router::Router;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

const TURNS_BETWEEN_FAULTS: u64 = 1_000;
const PACED_TURNS_BETWEEN_FAULTS: u64 = 100;

/// What all clients share.
struct Common {
    style: Style,
    epoch: Instant,
    owners: AtomicU64,
    dropping_replies: AtomicBool,
    /// Set by the run, and cleared by the client that leaves a long hold to run out.
    must_abandon: AtomicBool,
    stopping: AtomicBool,
}

/// What one client shares with the run.
struct Seat {
    lock: &'static Lock,
    uses_library: bool,
    counter: Arc<Mutex<Counter>>,
    /// Set by the run, and cleared by the client once it has frozen in the middle of a hold.
    must_freeze: AtomicBool,
    /// Set by the run, and cleared by the client when it has been granted its lock.
    must_hold: AtomicBool,
}

pub struct Workload {
    common: Arc<Common>,
    seats: Vec<Arc<Seat>>,
    threads: Vec<JoinHandle<Vec<Op>>>,
}

impl Workload {
    pub fn start(style: Style, directory: &Directory, rng: &mut Rng) -> Self {
        let common = Arc::new(Common {
            style,
            epoch: Instant::now(),
            owners: 1.into(),
            dropping_replies: false.into(),
            must_abandon: false.into(),
            stopping: false.into(),
        });
        let (mut seats, mut threads) = (Vec::new(), Vec::new());
        for lock in style.locks() {
            let extra = if style.protocol == Protocol::Dlock { lock.library_clients } else { 0 };
            let counters = std::iter::repeat_n(Arc::default(), lock.clients + extra);
            for (number, counter) in counters.enumerate() {
                let (must_freeze, must_hold) = Default::default();
                let uses_library = number >= lock.clients;
                let seat = Arc::new(Seat { lock, uses_library, counter, must_freeze, must_hold });
                let (common, rng) = (common.clone(), rng.fork());
                threads.push(if uses_library {
                    let client = LibraryClient::new(common, seat.clone(), directory, rng);
                    thread::spawn(|| client.run())
                } else {
                    let router = Router::new(style, directory.clone(), seats.len());
                    let client = Client::new(common, seat.clone(), router, rng);
                    thread::spawn(|| client.run())
                });
                seats.push(seat);
            }
        }
        Self { common, seats, threads }
    }

    pub fn now(&self) -> Moment {
        self.common.epoch.elapsed()
    }

    pub fn style(&self) -> Style {
        self.common.style
    }

    /// The lock whose shard a fault strikes. The long one, if there is one, gets half of them.
    pub fn draw_key(&self, rng: &mut Rng) -> &'static str {
        match self.style().long_leases && rng.bool() {
            true => LONG_MUTEX,
            false => rng.choose_multiple(self.style().locks(), 1)[0].key,
        }
    }

    /// Has the long lock's holder rely on its whole lease. A release would end its claim early.
    pub fn abandon_long_hold(&self) {
        self.common.must_abandon.store(true, Relaxed);
    }

    pub fn drop_replies(&self, dropping: bool) {
        self.common.dropping_replies.store(dropping, Relaxed);
    }

    /// Has one client of each lock stop for longer than its lease, between its read and its write.
    pub fn freeze_clients(&self, rng: &mut Rng) {
        let freezable = |seat: &&Arc<Seat>| !seat.uses_library && seat.lock.key != LONG_MUTEX;
        let seats: Vec<_> = self.seats.iter().filter(freezable).collect();
        let locks = seats.chunk_by(|one, other| one.lock.key == other.lock.key);
        let victims: Vec<_> = locks.filter_map(|seats| rng.choice(seats)).collect();
        let flags: Vec<_> = victims.iter().map(|seat| &seat.must_freeze).collect();
        raise_and_await("the clients to freeze and thaw", &flags);
    }

    /// Waits until every client has been granted its lock again. So no fault can rescue a waiter
    /// that the one before has stranded, and a slow machine does not get away with less work.
    pub fn await_grants(&self) {
        self.common.must_abandon.store(false, Relaxed);
        let paced = !self.style().pace.is_zero();
        let turns = if paced { PACED_TURNS_BETWEEN_FAULTS } else { TURNS_BETWEEN_FAULTS };
        let goal = self.common.owners.load(Relaxed) + turns;
        let flags: Vec<_> = self.seats.iter().map(|seat| &seat.must_hold).collect();
        raise_and_await("every client to get its lock again", &flags);
        wait_until("the clients to get work done", || self.common.owners.load(Relaxed) >= goal);
    }

    /// No client starts another turn.
    pub fn wind_down(&self) {
        self.common.stopping.store(true, Relaxed);
    }

    pub fn stop(self) -> Vec<Op> {
        self.wind_down();
        let threads = self.threads.into_iter();
        let mut ops: Vec<_> = threads.flat_map(|thread| thread.join().expect("a client")).collect();
        ops.sort_by_key(|op| op.sent);
        ops
    }
}

fn raise_and_await(what: &str, flags: &[&AtomicBool]) {
    flags.iter().for_each(|flag| flag.store(true, Relaxed));
    wait_until(what, || flags.iter().all(|flag| !flag.load(Relaxed)));
}
