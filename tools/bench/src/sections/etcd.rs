//! Confirmed holds on three servers, against etcd's lock on three.

use super::Plan;
use crate::delay::Network;
use crate::etcd::{Cluster, Programs};
use crate::report::{Findings, Plot, Table, Target};
use crate::setup;
use crate::stats::{Series, interleave};
use dlock_client::Client;
use dlock_harness::Server;
use std::thread;
use std::time::{Duration, Instant};

const CLIENTS: [(usize, &str); 2] = [(1, "1 client"), (64, "64 clients")];

#[derive(Clone, Copy)]
enum Contender {
    EverySecond,
    Always,
    Etcd,
}

impl Contender {
    const ALL: [Self; 3] = [Self::EverySecond, Self::Always, Self::Etcd];
}

/// A primary and two replicas.
struct Group {
    replicas: [Server; 2],
    primary: Server,
}

impl Group {
    fn start(appendfsync: &str) -> Self {
        let builder = setup::deployed()
            .config("dlock.confirm-replicas 1")
            .config(&format!("appendfsync {appendfsync}"));
        let primary = builder.clone().start();
        let replicas = [(); 2].map(|()| builder.clone().start_replica_of(primary.port()));
        let group = Self { replicas, primary };
        group.settle();
        group
    }

    /// Keeps the slower replica's work out of the next contender's turn.
    fn settle(&self) {
        self.replicas.iter().for_each(|replica| replica.catch_up_with(&self.primary));
    }
}

struct Stage {
    every_second: Group,
    always: Group,
    etcd: Cluster,
    programs: Programs,
    warm_up: Duration,
    duration: Duration,
}

impl Stage {
    fn pairs_a_second(&mut self, contender: Contender, network: Network, clients: usize) -> f64 {
        let group = match contender {
            Contender::EverySecond => &self.every_second,
            Contender::Always => &self.always,
            Contender::Etcd => {
                let route = network.route(self.etcd.leader_port());
                let Self { programs, warm_up, duration, .. } = self;
                return programs.pairs_a_second(route.port, clients, *warm_up, *duration);
            }
        };
        let route = network.route(group.primary.port());
        let client = Client::open(&format!("redis://127.0.0.1:{}", route.port)).expect("a client");
        take_and_release(&client, clients, self.warm_up);
        let rate = take_and_release(&client, clients, self.duration);
        group.settle();
        rate
    }
}

/// Gives the pairs a second, counted as etcd's load program counts them.
fn take_and_release(client: &Client, threads: usize, duration: Duration) -> f64 {
    let start = Instant::now();
    let work = |index: usize| {
        let lock = client.lock(format!("lock:{index:015}"));
        let (mut pairs, mut last_token) = (0, None);
        while start.elapsed() < duration {
            let guard = lock.acquire().expect("acquiring");
            assert!(guard.token() > last_token, "a token did not rise");
            last_token = guard.token();
            guard.release().expect("releasing");
            pairs += 1;
        }
        pairs
    };
    let pairs: u32 = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        workers.into_iter().map(|worker| worker.join().expect("a client thread")).sum()
    });
    f64::from(pairs) / start.elapsed().as_secs_f64()
}

pub fn run(plan: &Plan) -> Findings {
    match Programs::prepare().and_then(|programs| Ok((programs.version()?, programs))) {
        Ok((version, programs)) => compare(plan, programs, &version),
        Err(reason) => {
            eprintln!("etcd is left out: {reason}");
            Findings::default()
        }
    }
}

fn compare(plan: &Plan, programs: Programs, version: &str) -> Findings {
    let mut stage = Stage {
        etcd: Cluster::start(&programs),
        every_second: Group::start("everysec"),
        always: Group::start("always"),
        programs,
        warm_up: plan.millis(50),
        duration: plan.millis(350),
    };
    let (mut rows, mut syncs) = (Vec::new(), Vec::new());
    let mut plot = Plot::new("etcd", "Pairs a second on three servers (more is better)", 0);
    let mut targets = Vec::new();
    for network in Network::ALL {
        for (clients, name) in CLIENTS {
            let rounds = interleave(plan.rounds, &Contender::ALL, |&contender| {
                // A disk's pace changes, so it is sampled throughout.
                syncs.push(setup::sync_ms());
                stage.pairs_a_second(contender, network, clients)
            });
            let [every_second, always, etcd] =
                Contender::ALL.map(|it| Series::of(&rounds[it as usize], |rate| *rate));
            let cells = [
                etcd.show(0),
                every_second.show(0),
                every_second.over(&etcd).show(1),
                always.show(0),
                always.over(&etcd).show(1),
            ];
            rows.push((format!("{name}, {}", network.name()), cells));
            if network == Network::Loopback {
                plot.group(name.into());
                plot.bar("DLOCK, sync each second", every_second.median());
                plot.bar("DLOCK, sync each write", always.median());
                plot.bar("etcd, sync each write", etcd.median());
                let measure = format!(
                    "pairs a second with confirmed holds and `everysec`, {name}, times etcd"
                );
                targets.push(Target::at_least(&measure, 10.0, &every_second.over(&etcd), 1));
            }
        }
    }
    let caption = format!(
        "Uncontended pairs a second on three servers: DLOCK with confirmed holds at two settings \
         of `appendfsync`, and etcd {version}, which syncs every write to disk. One `fdatasync` \
         takes {} ms on this disk",
        Series::of(&syncs, |ms| *ms).show(2)
    );
    let mut table = Table::new(
        &caption,
        ["load", "etcd", "DLOCK, `everysec`", "times etcd", "DLOCK, `always`", "times etcd"],
    );
    rows.into_iter().for_each(|(name, cells)| table.row(&name, cells));
    Findings { tables: vec![table], targets, plots: vec![plot] }
}
