//! What the Rust client adds to the commands that it sends.

use super::Plan;
use crate::delay::Network;
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Group};
use crate::stats::{Series, interleave};
use dlock_client::{Client, Lock};
use dlock_harness::{Conn, PATIENCE};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

const KEY: &str = "bench:rust:000000001";
const YEAR_MS: u64 = 365 * 24 * 3_600_000;
const THREADS: usize = 64;

fn url(port: u16) -> String {
    format!("redis://127.0.0.1:{port}")
}

fn client_lock(port: u16) -> Lock {
    Client::open(&url(port)).expect("a valid URL").lock(KEY)
}

/// The two commands that the client sends at its defaults, written by hand.
struct Raw {
    connection: redis::Connection,
    /// With 16 more digits, it is as long as an owner of the client's.
    owner_prefix: String,
    session: String,
    pairs: u64,
}

impl Raw {
    fn connect(port: u16, owner_length: usize) -> Self {
        let connection = redis::Client::open(url(port)).and_then(|it| it.get_connection());
        Self {
            connection: connection.expect("connecting"),
            owner_prefix: "o".repeat(owner_length - 16),
            session: format!("{:032x}", fastrand::u128(..)),
            pairs: 0,
        }
    }

    fn pair(&mut self) {
        self.pairs += 1;
        let owner = format!("{}{:016x}", self.owner_prefix, self.pairs);
        let (_, _, token, _, _): (u64, String, u64, u64, u64) = redis::cmd("DLOCK.ACQUIRE")
            .arg((KEY, &owner, 30_000, "IDEMPOTENT", "WAIT", YEAR_MS))
            .arg(("SESSION", &self.session, self.pairs))
            .query(&mut self.connection)
            .expect("a token");
        let depth: u64 = redis::cmd("DLOCK.RELEASE")
            .arg((KEY, &owner, "TOKEN", token, "DEPTH", 0))
            .query(&mut self.connection)
            .expect("a depth");
        assert_eq!(depth, 0, "the lock is still held");
    }
}

/// The µs for a pair in each round: the client's, then that of the raw commands.
fn uncontended(plan: &Plan, group: &Group, network: Network) -> [Series; 2] {
    let route = network.route(group.primary.port());
    let lock = client_lock(route.port);
    let owner_length = lock.acquire().expect("a free lock").owner().len();
    let mut raw = Raw::connect(route.port, owner_length);
    raw.pair();
    let count = plan.count(if network == Network::Loopback { 300 } else { 15 });
    let rounds = interleave(plan.rounds * 9, &[true, false], |&is_client| {
        let start = Instant::now();
        for _ in 0..count {
            if is_client {
                lock.acquire().expect("a free lock").release().expect("a release");
            } else {
                raw.pair();
            }
        }
        let micros = start.elapsed().as_secs_f64() * 1e6 / count as f64;
        group.settle();
        micros
    });
    [0, 1].map(|index| Series::of(&rounds[index], |&micros| micros))
}

struct Contest {
    per_second: f64,
    commands_each: f64,
}

/// Every command but the polls, and those of the replica, of the module itself and of this count.
fn commands_of_clients(conn: &mut Conn) -> u64 {
    let calls = |line: &str| {
        let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
        let calls = rest.split(',').next()?.parse::<u64>().ok();
        calls.filter(|_| !["dlock.poll", "replconf", "publish", "info"].contains(&name))
    };
    conn.call("INFO commandstats").text().lines().filter_map(calls).sum()
}

/// Returns how often it got the lock. `holder` has the token of the latest grant.
fn contend(lock: &Lock, holder: &AtomicU64, time: Duration) -> usize {
    let (start, mut grants) = (Instant::now(), 0);
    while start.elapsed() < time {
        let guard = lock.acquire_within(PATIENCE).expect("a reply").expect("a grant");
        let token = guard.token().expect("a token");
        assert!(holder.swap(token, SeqCst) < token, "grants came out of order");
        // Lets a second holder run, if there is one.
        thread::yield_now();
        assert_eq!(holder.load(SeqCst), token, "two threads held the lock");
        guard.release().expect("a release");
        grants += 1;
    }
    grants
}

fn contest(group: &Group, lock: &Lock, time: Duration) -> Contest {
    let mut conn = group.primary.conn();
    let before = commands_of_clients(&mut conn);
    let (holder, ready) = (AtomicU64::new(0), Barrier::new(THREADS + 1));
    let (grants, elapsed) = thread::scope(|scope| {
        let contender = || {
            ready.wait();
            contend(lock, &holder, time)
        };
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(contender)).collect();
        let start = Instant::now();
        ready.wait();
        let grants: usize = threads.into_iter().map(|it| it.join().expect("a contender")).sum();
        (grants as f64, start.elapsed())
    });
    let commands = commands_of_clients(&mut conn) - before;
    group.settle();
    Contest { per_second: grants / elapsed.as_secs_f64(), commands_each: commands as f64 / grants }
}

/// The rounds on each network.
fn hot(plan: &Plan, group: &Group) -> Vec<Vec<Contest>> {
    let routes = Network::ALL.map(|network| network.route(group.primary.port()));
    let locks = routes.each_ref().map(|route| client_lock(route.port));
    let time = plan.millis(400);
    // The first contest opens the connections.
    locks.iter().for_each(|lock| _ = contest(group, lock, time / 4));
    interleave(plan.rounds, &locks, |lock| contest(group, lock, time))
}

pub fn run(plan: &Plan) -> Findings {
    let group = Group::start(&setup::deployed(), 1).with_residents();
    let mut pair_table = Table::new(
        "The Rust client's time to take and release a free lock",
        ["network", "client, µs", "raw commands, µs", "times raw commands"],
    );
    let mut hot_table = Table::new(
        &format!("The Rust client with {THREADS} threads that want one lock"),
        ["network", "grants a second", "commands a grant, besides polls"],
    );
    let mut targets = Vec::new();
    for (network, contests) in Network::ALL.into_iter().zip(hot(plan, &group)) {
        let [client, raw] = uncontended(plan, &group, network);
        let ratio = client.over(&raw);
        pair_table.row(network.name(), [client.show(0), raw.show(0), ratio.show(2)]);
        let commands = Series::of(&contests, |it| it.commands_each);
        let per_second = Series::of(&contests, |it| it.per_second);
        hot_table.row(network.name(), [per_second.show(0), commands.show(2)]);
        if network == Network::Loopback {
            let pair = "Rust client: time for an uncontended pair, times raw commands";
            let hot = format!(
                "Rust client: commands a grant besides polls, with {THREADS} threads on one lock"
            );
            targets.push(Target::at_most(pair, 1.1, &ratio, 2));
            targets.push(Target::at_most(&hot, 2.0, &commands, 2));
        }
    }
    Findings { tables: vec![pair_table, hot_table], targets }
}
