//! Asks each server of a shard, many times a second, for locks that nobody else wants.
//!
//! So neither a lease nor a client's search for the primary is in the pauses. And a server's last
//! promises before a fault are never released, so they are there for its successor to break.

use super::Common;
use super::diary::Diary;
use super::router::Router;
use crate::deployment::Directory;
use crate::history::{Call, Mode, Moment, Outcome, Pause, Place, Request, Waiting};
use crate::patience::wait_until;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle, sleep};
use std::time::Duration;

/// For ordinary leases, and for long ones, each of which costs a sync.
const PERIODS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(250)];
const LONG_LEASE: Duration = Duration::from_secs(24 * 3_600);

/// A server that starts to grant is asked for this many of the latest names again.
const CONTESTED: usize = 8;

/// What the servers have said to one kind of lease.
#[derive(Default)]
struct Seen {
    grants: Vec<Grant>,
    /// When a port said that it does not serve the lock, which is Redis's decision.
    declines: Vec<(u16, Moment)>,
}

#[derive(Clone)]
struct Grant {
    name: String,
    owner: u64,
    token: u64,
    port: u16,
    at: Moment,
}

struct Shared {
    common: Arc<Common>,
    /// A hash tag that the shard serves.
    tag: &'static str,
    seen: [Mutex<Seen>; 2],
    stopping: AtomicBool,
}

pub struct Probe {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Probe {
    /// Returns when the first port has granted both kinds of lease.
    pub(super) fn start(common: Arc<Common>, tag: &'static str, ports: &[u16]) -> Self {
        let (seen, stopping) = Default::default();
        let shared = Arc::new(Shared { common, tag, seen, stopping });
        let watchers =
            ports.iter().flat_map(|&port| [0, 1].map(|kind| (shared.clone(), port, kind)));
        let spawn = |(shared, port, kind): (Arc<Shared>, _, _)| {
            thread::spawn(move || shared.watch(port, kind))
        };
        let probe = Self { threads: watchers.map(spawn).collect(), shared };
        probe.await_grants(ports[0]);
        probe
    }

    /// `owner` serves the tag now, and has been running since `back`.
    pub fn finish(mut self, owner: u16, back: Moment, limits: [Duration; 2]) -> [Pause; 2] {
        self.await_grants(owner);
        self.shared.stopping.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| thread.join().expect("a probe"));
        self.release_long_holds(owner);
        [0, 1].map(|kind| self.shared.seen(kind).pause(owner, back, limits[kind]))
    }

    fn await_grants(&self, port: u16) {
        let since = self.shared.common.now();
        wait_until("a grant to the probe", || {
            let is_new = |grant: &Grant| grant.port == port && grant.at > since;
            (0..2).all(|kind| self.shared.seen(kind).grants.iter().any(is_new))
        });
    }

    /// Each release succeeds only if the hold was kept, with its owner and token.
    fn release_long_holds(&self, port: u16) {
        let (mut router, mut diary) = self.shared.caller_of(port);
        for Grant { name, owner, token, .. } in self.shared.seen(1).grants.iter().cloned() {
            (diary.caller.key, diary.caller.owner, diary.caller.token) = (name, owner, token);
            wait_until("a release by the probe", || {
                diary.send(&mut router, Call::Release { depth: 0 }).is_verdict()
            });
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Relaxed);
    }
}

impl Shared {
    fn seen(&self, kind: usize) -> MutexGuard<'_, Seen> {
        self.seen[kind].lock().expect("the probe's notes")
    }

    fn caller_of(&self, port: u16) -> (Router, Diary) {
        let router = Router::new(Ipv4Addr::LOCALHOST, Directory::Servers(vec![port]), 0);
        (router, Diary::new(self.common.clone(), self.tag))
    }

    fn watch(&self, port: u16, kind: usize) {
        let (mut router, mut diary) = self.caller_of(port);
        let mut ask = |name: Option<String>| {
            diary.begin_turn();
            diary.caller.key = name.unwrap_or(format!("{}:{}", self.tag, diary.caller.owner));
            router.look_up();
            self.acquire(&mut router, &mut diary, kind)
        };
        // The server that granted last time, and when.
        let mut last = None;
        while !self.stopping.load(Relaxed) {
            let granted = ask(None).map(|port| (port, self.common.now()));
            let goes_on = last.zip(granted).is_some_and(|((one, before), (other, now))| {
                one == other && now - before < PERIODS[kind] * 2
            });
            if granted.is_some() && !goes_on {
                let latest = self.seen(kind).grants.iter().rev().take(CONTESTED).cloned().collect();
                Vec::into_iter(latest).for_each(|grant: Grant| _ = ask(Some(grant.name)));
            }
            last = granted;
            sleep(PERIODS[kind]);
        }
    }

    /// Returns the port that granted. It follows `ASK`, but not `MOVED`.
    fn acquire(&self, router: &mut Router, diary: &mut Diary, kind: usize) -> Option<u16> {
        let lease = [self.common.lease, LONG_LEASE][kind];
        let call = Call::Acquire(Request::plain(Mode::Exclusive, lease, Waiting::Try));
        loop {
            let (port, sent) = (router.port(), diary.now());
            let outcome = router.send(call, &diary.caller);
            let at = diary.now();
            if outcome.is_verdict() {
                diary.record(Place::Server(port), sent, call, outcome.clone());
            }
            match outcome {
                Outcome::Granted(token) => {
                    let (name, owner) = (diary.caller.key.clone(), diary.caller.owner);
                    self.seen(kind).grants.push(Grant { name, owner, token, port, at });
                    return Some(port);
                }
                Outcome::Retry("ASK") => continue,
                Outcome::Retry("READONLY" | "MOVED" | "CLUSTERDOWN" | "LOADING") => {
                    self.seen(kind).declines.push((port, at));
                }
                _ => {}
            }
            return None;
        }
    }
}

impl Seen {
    fn pause(&self, owner: u16, back: Moment, limit: Duration) -> Pause {
        let grants = self.grants.iter().map(|grant| (grant.port, grant.at));
        let [outage, _] = two_longest_gaps(grants.clone().map(|(_, at)| at));
        let own = grants.chain(self.declines.iter().copied()).filter(|&(port, _)| port == owner);
        let [longest, second] = two_longest_gaps(own.map(|(_, at)| at.max(back)));
        Pause { outage, longest, second, limit }
    }
}

fn two_longest_gaps(times: impl Iterator<Item = Moment>) -> [Duration; 2] {
    let mut times: Vec<_> = times.collect();
    times.sort();
    let mut gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort();
    [(); 2].map(|()| gaps.pop().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_counts_from_the_promotion_or_the_return_and_an_outage_from_any_grant() {
        let at = Duration::from_secs;
        let grant = |(port, s)| Grant { name: String::new(), owner: 0, token: 0, port, at: at(s) };
        let grants = [(1, 0), (1, 1), (2, 20), (2, 23)].map(grant).into();
        let seen = Seen { grants, declines: (0..=8).map(|second| (2, at(second))).collect() };
        let Pause { outage, longest, second, .. } = seen.pause(2, at(0), at(0));
        assert_eq!([outage, longest, second], [19, 12, 3].map(at));
        assert_eq!(seen.pause(2, at(15), at(0)).longest, at(5));
    }
}
