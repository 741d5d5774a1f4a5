//! The clients: one thread each, all on one clock.

mod client;
mod counter;
mod diary;
mod library;
mod locks;
mod probe;
mod protocol;
mod router;

use crate::deployment::Directory;
use crate::history::{Moment, Op};
use crate::network::{FAR_CLIENTS, NEAR_CLIENTS};
use crate::patience::wait_until;
use crate::plan::Plan;
use client::Client;
use counter::Counter;
use fastrand::Rng;
use library::LibraryClient;
use locks::{LOCKS, Lock};
use probe::Probe;
use protocol::Caller;
use router::Router;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// What all clients share.
struct Common {
    pace: Duration,
    /// The longest ordinary one.
    lease: Duration,
    epoch: Instant,
    owners: AtomicU64,
    ops: Mutex<Vec<Op>>,
    keeps_holding: AtomicBool,
    stopping: AtomicBool,
}

impl Common {
    fn now(&self) -> Moment {
        self.epoch.elapsed()
    }

    /// The time between two turns of a client.
    fn rest(&self, rng: &mut Rng) {
        thread::sleep((Duration::from_millis(4) + self.pace).mul_f64(rng.f64()));
    }
}

/// What one client shares with the run.
struct Seat {
    lock: &'static Lock,
    counter: Arc<Mutex<Counter>>,
    /// Set by the client when it is granted its lock, and cleared by the run.
    was_granted: AtomicBool,
}

pub struct Workload {
    common: Arc<Common>,
    seats: Vec<Arc<Seat>>,
    threads: Vec<JoinHandle<()>>,
}

impl Workload {
    /// With `sides`, clients in turn go with a primary that is cut off, stay behind, or reach both.
    pub fn start(plan: &Plan, directory: Directory, sides: bool, rng: &mut Rng) -> Self {
        let (ops, keeps_holding, stopping) = Default::default();
        let (&Plan { pace, lease, .. }, epoch, owners) = (plan, Instant::now(), 1.into());
        let common = Arc::new(Common { pace, lease, epoch, owners, ops, keeps_holding, stopping });
        let (mut seats, mut threads) = (Vec::new(), Vec::new());
        let mut libraries = plan.libraries.iter().cycle().skip(rng.usize(..plan.libraries.len()));
        for lock in &LOCKS {
            let counters = std::iter::repeat_n(Arc::default(), lock.clients + lock.library_clients);
            for (number, counter) in counters.enumerate() {
                let seat = Arc::new(Seat { lock, counter, was_granted: false.into() });
                let (common, rng) = (common.clone(), rng.fork());
                threads.push(if number >= lock.clients {
                    let library = libraries.next().expect("a plan has a library");
                    let driver = library.start(&driver_settings(&directory));
                    let client = LibraryClient::new(common, seat.clone(), driver, rng);
                    thread::spawn(|| client.run())
                } else {
                    let source = match number % 3 {
                        0 if sides && !lock.habits.always_wait => NEAR_CLIENTS,
                        1 if sides && !lock.habits.always_wait => FAR_CLIENTS,
                        _ => Ipv4Addr::LOCALHOST,
                    };
                    let router = Router::new(source, directory.clone(), seats.len());
                    let client = Client::new(common, seat.clone(), router, rng);
                    thread::spawn(|| client.run())
                });
                seats.push(seat);
            }
        }
        Self { common, seats, threads }
    }

    pub fn now(&self) -> Moment {
        self.common.now()
    }

    /// The lock whose shard a fault strikes.
    pub fn draw_key(&self, rng: &mut Rng) -> &'static str {
        LOCKS[rng.usize(..LOCKS.len())].key
    }

    pub fn start_probe(&self, key: &'static str, ports: &[u16]) -> Probe {
        Probe::start(self.common.clone(), key, ports)
    }

    /// Has the holders of the slow locks renew instead of release.
    pub fn keep_holding(&self, keeps: bool) {
        self.common.keeps_holding.store(keeps, Relaxed);
    }

    /// Waits until every lock has been granted again, and to each client that never gives up
    /// waiting. So no fault can rescue a waiter that the one before has stranded.
    pub fn await_grants(&self) {
        self.seats.iter().for_each(|seat| seat.was_granted.store(false, Relaxed));
        for seats in self.seats.chunk_by(|one, other| one.lock.key == other.lock.key) {
            let Lock { key, habits, .. } = seats[0].lock;
            let needed = if habits.always_wait { seats.len() } else { 1 };
            wait_until(&format!("grants of {key}"), || {
                seats.iter().filter(|seat| seat.was_granted.load(Relaxed)).count() >= needed
            });
        }
    }

    /// No client starts another turn.
    pub fn wind_down(&self) {
        self.keep_holding(false);
        self.common.stopping.store(true, Relaxed);
    }

    pub fn stop(self) -> Vec<Op> {
        self.wind_down();
        self.threads.into_iter().for_each(|thread| thread.join().expect("a client"));
        let mut ops = std::mem::take(&mut *self.common.ops.lock().expect("the history"));
        ops.sort_by_key(|op| op.sent);
        ops
    }
}

fn driver_settings(directory: &Directory) -> String {
    let (kind, ports) = match directory {
        Directory::Servers(ports) if ports.len() == 1 => ("port", ports),
        Directory::Servers(ports) => ("cluster", ports),
        Directory::Sentinels(ports) => ("sentinels", ports),
    };
    let ports = Vec::from_iter(ports.iter().map(u16::to_string)).join(",");
    format!("{kind}={ports} timeout=12000")
}
