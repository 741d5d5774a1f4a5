//! Clients that must not notice what an operator does to their servers.

use crate::clients::support::*;
use dlock_client::{Client, Guard};
use dlock_harness::wait_until;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// In a cluster of two shards, each has one of these.
const TAGS: [&str; 2] = ["a", "b"];
/// A hold that is left behind would outlast the test.
const LONG_LEASE: Duration = Duration::from_secs(600);
/// A starved machine can make one step pause the grants for longer than the default time limit.
const TIMEOUT: &str = "timeout=20s";
const MAX_GRANTS: usize = 100_000;

/// A lock that several workers take in turn.
#[derive(Default)]
struct Contested {
    is_taken: AtomicBool,
    token: AtomicU64,
    grants: Mutex<Vec<Instant>>,
}

pub struct Load {
    leader: Process,
    guards: Vec<Guard>,
    locks: Vec<Arc<Contested>>,
    workers: Vec<JoinHandle<()>>,
    is_done: Arc<AtomicBool>,
}

impl Load {
    /// A `dlock run` on [`KEY`], 20 long holds, and three workers on each of two locks.
    pub fn start(url: &str) -> Self {
        let url = &format!("{url}{}{TIMEOUT}", if url.contains('?') { '&' } else { '?' });
        let leader = script(url, "", "echo leading; cat");
        leader.await_text("out", "leading");
        let client = Client::open(url).unwrap();
        let lock = |key: String| client.lock(key).lease(LONG_LEASE);
        let guards = (0..20).map(|key| lock(format!("held:{key}")).acquire().unwrap()).collect();
        let locks: Vec<Arc<Contested>> = TAGS.map(|_| Arc::default()).into();
        let is_done = Arc::new(AtomicBool::new(false));
        let mut workers = Vec::new();
        for (tag, contested) in TAGS.iter().zip(&locks).flat_map(|pair| [pair; 3]) {
            let (lock, contested, is_done) =
                (lock(tag.to_string()), contested.clone(), is_done.clone());
            workers.push(thread::spawn(move || {
                for _ in (0..MAX_GRANTS).take_while(|_| !is_done.load(SeqCst)) {
                    contested.work(lock.acquire().unwrap());
                }
            }));
        }
        let load = Self { leader, guards, locks, workers, is_done };
        load.await_grants();
        load
    }

    /// Waits until each contested lock has changed hands a few times.
    #[track_caller]
    pub fn await_grants(&self) {
        for lock in &self.locks {
            let grants = || lock.grants.lock().unwrap().len();
            let before = grants();
            wait_until("more grants", || {
                assert!(!self.workers.iter().any(JoinHandle::is_finished), "a worker has failed");
                grants() > before + 10
            });
        }
    }

    /// Checks that every hold has lasted, and returns the longest time with no grant of a lock.
    pub fn finish(mut self) -> Duration {
        self.await_grants();
        self.is_done.store(true, SeqCst);
        wait_until("the workers to finish", || self.workers.iter().all(JoinHandle::is_finished));
        self.workers.drain(..).for_each(|worker| worker.join().unwrap());
        self.guards.drain(..).for_each(|guard| guard.release().unwrap());
        self.leader.close_input();
        self.leader.exits(0, "");
        assert_eq!(self.leader.read("err"), "");
        let longest_pause = |lock: &Arc<Contested>| {
            lock.grants.lock().unwrap().windows(2).map(|pair| pair[1] - pair[0]).max()
        };
        self.locks.iter().filter_map(longest_pause).max().unwrap()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_done.store(true, SeqCst);
        // After a failure the servers may be gone, and each release would wait for its time-out.
        std::mem::forget(std::mem::take(&mut self.guards));
    }
}

impl Contested {
    fn work(&self, guard: Guard) {
        assert!(!self.is_taken.swap(true, SeqCst), "two holders");
        let token = guard.token().unwrap();
        assert!(self.token.swap(token, SeqCst) < token, "the tokens fell");
        self.grants.lock().unwrap().push(Instant::now());
        thread::sleep(Duration::from_millis(2));
        self.is_taken.store(false, SeqCst);
        guard.release().unwrap();
    }
}
