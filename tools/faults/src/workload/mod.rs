//! The clients: one thread each, all on one clock.

mod client;
mod counter;
mod locks;
mod protocol;
mod router;

pub use locks::{LOCKS, SLOW_MUTEX};
pub use protocol::Protocol;

use crate::deployment::Directory;
use crate::history::{Moment, Op};
use client::Client;
use counter::Counter;
use dlock_harness::wait_until;
use fastrand::Rng;
use locks::Lock;
use router::Router;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

const TURNS_BETWEEN_FAULTS: u64 = 1_000;

/// What all clients share.
struct Common {
    epoch: Instant,
    owners: AtomicU64,
    dropping_replies: AtomicBool,
    stopping: AtomicBool,
}

/// What one client shares with the run.
struct Seat {
    lock: &'static Lock,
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
    pub fn start(protocol: Protocol, directory: &Directory, rng: &mut Rng) -> Self {
        let common = Arc::new(Common {
            epoch: Instant::now(),
            owners: 1.into(),
            dropping_replies: false.into(),
            stopping: false.into(),
        });
        let (mut seats, mut threads) = (Vec::new(), Vec::new());
        for lock in &LOCKS {
            for counter in std::iter::repeat_n(Arc::default(), lock.clients) {
                let (must_freeze, must_hold) = Default::default();
                let seat = Arc::new(Seat { lock, counter, must_freeze, must_hold });
                let router = Router::new(protocol, directory.clone(), seats.len());
                let client =
                    Client::new(common.clone(), seat.clone(), protocol, router, rng.fork());
                threads.push(thread::spawn(|| client.run()));
                seats.push(seat);
            }
        }
        Self { common, seats, threads }
    }

    pub fn now(&self) -> Moment {
        self.common.epoch.elapsed()
    }

    pub fn drop_replies(&self, dropping: bool) {
        self.common.dropping_replies.store(dropping, Relaxed);
    }

    /// Has one client of each lock stop for longer than its lease, between its read and its write.
    pub fn freeze_clients(&self, rng: &mut Rng) {
        let locks = self.seats.chunk_by(|one, other| one.lock.key == other.lock.key);
        let victims: Vec<_> = locks.filter_map(|seats| rng.choice(seats)).collect();
        let flags: Vec<_> = victims.iter().map(|seat| &seat.must_freeze).collect();
        raise_and_await("the clients to freeze and thaw", &flags);
    }

    /// Waits until every client has been granted its lock again. So no fault can rescue a waiter
    /// that the one before has stranded, and a slow machine does not get away with less work.
    pub fn await_grants(&self) {
        let goal = self.common.owners.load(Relaxed) + TURNS_BETWEEN_FAULTS;
        let flags: Vec<_> = self.seats.iter().map(|seat| &seat.must_hold).collect();
        raise_and_await("every client to get its lock again", &flags);
        wait_until("the clients to get work done", || self.common.owners.load(Relaxed) >= goal);
    }

    pub fn stop(self) -> Vec<Op> {
        self.common.stopping.store(true, Relaxed);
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
