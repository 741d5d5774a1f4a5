//! DLOCK with replicas, against etcd's lock on three servers.

use super::Plan;
use crate::delay::Network;
use crate::etcd::{self, Cluster};
use crate::load::fleet::{Fleet, Language, Round};
use crate::report::{Findings, Table, Target};
use crate::setup::{self, Group};
use crate::stats::{Series, interleave, number};
use dlock_client::Client;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

struct Setup {
    name: &'static str,
    config: &'static str,
    replicas: usize,
    lease_seconds: u64,
    /// The least ratio to etcd, with 64 clients.
    target: Option<f64>,
}

const CONFIRMED: Setup = Setup {
    name: "confirmed holds",
    config: "dlock.confirm-replicas 1",
    replicas: 2,
    lease_seconds: 30,
    target: Some(10.0),
};

const SETUPS: [Setup; 3] = [
    CONFIRMED,
    Setup {
        name: "confirmed holds, `appendfsync always`",
        config: "dlock.confirm-replicas 1\nappendfsync always",
        target: None,
        ..CONFIRMED
    },
    Setup { name: "60 s leases", config: "", replicas: 1, lease_seconds: 60, target: Some(3.0) },
];

struct Contender {
    group: Group,
    lease: Duration,
}

impl Contender {
    fn start(setup: &Setup) -> Self {
        let group = Group::start(&setup::deployed().config(setup.config), setup.replicas);
        Self { group, lease: Duration::from_secs(setup.lease_seconds) }
    }

    fn pairs_a_second(&self, network: Network, threads: usize, time: Duration) -> f64 {
        self.group.await_members();
        let route = network.route(self.group.primary.port());
        let client = Client::open(&format!("redis://127.0.0.1:{}", route.port)).expect("a client");
        self.take_and_release(&client, threads, time / 7);
        let rate = self.take_and_release(&client, threads, time);
        self.group.settle();
        rate
    }

    fn take_and_release(&self, client: &Client, threads: usize, time: Duration) -> f64 {
        let start = Instant::now();
        let work = |index: usize| {
            let lock = client.lock(format!("lock:{index:015}")).lease(self.lease);
            let (mut pairs, mut last_token) = (0, None);
            while start.elapsed() < time {
                let guard = lock.acquire().expect("acquiring");
                assert!(guard.token() > last_token, "a token did not rise");
                last_token = guard.token();
                guard.release().expect("releasing");
                pairs += 1;
            }
            pairs
        };
        let pairs: u32 = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|it| scope.spawn(move || work(it))).collect();
            workers.into_iter().map(|worker| worker.join().expect("a client thread")).sum()
        });
        f64::from(pairs) / start.elapsed().as_secs_f64()
    }
}

pub fn run(plan: &Plan) -> Findings {
    match Language::Go.build().and_then(|()| etcd::prepare()) {
        Ok((program, version)) => compare(plan, &program, &version),
        Err(reason) => {
            eprintln!("etcd is left out: {reason}");
            Findings::default()
        }
    }
}

fn compare(plan: &Plan, program: &Path, version: &str) -> Findings {
    let (mut cluster, ours) = (Cluster::start(program), SETUPS.each_ref().map(Contender::start));
    let contenders = [None, Some(&ours[0]), Some(&ours[1]), Some(&ours[2])];
    let (mut columns, mut syncs, time) = (Vec::new(), Vec::new(), plan.millis(350));
    for network in Network::ALL {
        let route = network.route(cluster.leader_port());
        let mut fleet = Fleet::start(Language::Go, "etcd", 1);
        for clients in [1, 64] {
            let (port, workers_each) = (route.port, clients);
            let round = Round {
                port,
                pool: 0,
                variant: "-",
                is_hot: false,
                processes: 1,
                workers_each,
                time,
            };
            // This one makes the leases.
            fleet.run(round);
            let rounds = interleave(plan.rounds, &contenders, |contender| {
                // A disk's pace changes, so it is sampled throughout.
                syncs.push(setup::sync_ms());
                match contender {
                    Some(ours) => ours.pairs_a_second(network, clients, time),
                    None => fleet.run(round).per_second,
                }
            });
            columns.push(Vec::from_iter(rounds.iter().map(|it| Series::of(it, |rate| *rate))));
        }
    }

    let sync = Series::of(&syncs, |ms| *ms).show(2);
    let mut table = Table::new(
        &format!("Pairs a second, and the ratio to etcd. One `fdatasync` takes {sync} ms"),
        ["lock", "1 client", "64 clients", "1 client, +1 ms", "64 clients, +1 ms"],
    );
    table.row(&format!("etcd {version}"), columns.iter().map(|it| number(it[0].median(), 0)));
    let mut targets = Vec::new();
    for (setup, index) in SETUPS.iter().zip(1..) {
        let ratio = |column: &[Series]| column[index].over(&column[0]);
        let cell = |it: &Vec<Series>| {
            format!("{} ({})", number(it[index].median(), 0), number(ratio(it).median(), 1))
        };
        table.row(setup.name, columns.iter().map(cell));
        let measure = format!("{}: pairs a second, 64 clients, times etcd", setup.name);
        targets
            .extend(setup.target.map(|it| Target::at_least(&measure, it, &ratio(&columns[1]), 1)));
    }
    Findings { tables: vec![table], targets }
}
