use clap::{Parser, ValueEnum};
use dlock_faults::{Fault, Network, PauseTable, Plan, Report, Tally, Topology};
use dlock_harness::driver::Client;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

/// Between the starts of two groups, as a start is the busiest time of a group.
const STAGGER: Duration = Duration::from_secs(1);

/// Every other group uses no longer ordinary lease, so its grace after a crash must be short.
const SHORT_LEASE: Duration = Duration::from_secs(4);

/// Injects faults into servers that it starts on loopback, and checks what the clients saw.
#[derive(Parser)]
struct Options {
    /// For how long each group gets new faults
    #[arg(long, default_value = "23m", value_parser = humantime::parse_duration)]
    duration: Duration,

    /// Fixes the order of the faults and the clients' choices [default: random]
    #[arg(long)]
    seed: Option<u64>,

    /// The server binary
    #[arg(long, env = "REDIS_SERVER", default_value = "redis-server")]
    server: PathBuf,

    /// Run only these topologies
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    topology: Vec<Topology>,

    /// Inject only these faults
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    fault: Vec<Fault>,

    /// Groups for each topology, all side by side. There are at most two standalone servers
    #[arg(long, default_value = "7")]
    groups: usize,

    /// Set dlock.confirm-replicas 1 where there are two replicas
    #[arg(long)]
    confirmed: bool,

    /// Give every server an AOF that is synced on every write
    #[arg(long)]
    synced: bool,

    /// The shipped clients that take part beside raw commands, two in each group
    #[arg(long, value_delimiter = ',', value_parser = Client::NAMES, default_values = Plan::LIBRARIES)]
    client: Vec<String>,

    /// Leave out the controls
    #[arg(long)]
    no_controls: bool,

    /// A client rests for up to this long between holds. 0s is full speed, for a single group
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    pace: Duration,

    /// Print each fault with its pauses
    #[arg(long)]
    verbose: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("Seed {seed}");
    // Each group has about a hundred sockets open.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
    let mut plans = options.plans(seed);
    if let Some(obstacle) = Network::obstacle() {
        println!("Skipping the partitions: {obstacle}");
        plans.iter_mut().for_each(|plan| plan.faults.retain(|fault| !fault.is_partition()));
    }
    plans.retain(|plan| plan.faults.iter().any(|fault| fault.applies_to(plan.topology)));
    let start = |plan: Plan| {
        thread::sleep(STAGGER);
        thread::spawn(move || run_lane(plan, options.verbose))
    };
    let lanes: Vec<_> = plans.into_iter().map(start).collect();
    // All are joined before any is judged, so that a panic leaves no server running.
    let lanes: Vec<_> = lanes.into_iter().map(|lane| lane.join()).collect();
    let reports: Vec<_> = lanes.into_iter().flat_map(|lane| lane.expect("a group")).collect();

    let (mut total, mut pauses) = (Tally::default(), PauseTable::default());
    for report in reports.iter().filter(|report| report.plan.control.is_none()) {
        total.add(&report.tally);
        pauses.add(report);
    }
    println!("In all: {total}");
    total.details.iter().for_each(|(label, count)| println!("{count:>10} {label}"));
    print!("{pauses}");
    let gaps = total.gaps();
    gaps.iter().for_each(|gap| println!("FAILED: too few {gap}"));
    ExitCode::from(u8::from(!gaps.is_empty() || !reports.iter().all(Report::passed)))
}

impl Options {
    fn plans(&self, seed: u64) -> Vec<Plan> {
        let (mut plans, faults) = (Vec::new(), or_all(&self.fault));
        let libraries =
            Client::NAMES.into_iter().filter(|it| self.client.contains(&it.to_string()));
        for topology in or_all(&self.topology) {
            let most = if topology == Topology::Standalone { 2 } else { usize::MAX };
            for number in 0..self.groups.min(most) {
                let seed = seed.wrapping_add(plans.len() as u64);
                let stock = Plan::new(topology, &self.server, &faults, seed);
                plans.push(Plan {
                    confirmed: self.confirmed && topology.replicas() == 2,
                    synced: self.synced,
                    duration: Some(self.duration),
                    lease: if number % 2 == 0 { stock.lease } else { SHORT_LEASE },
                    pace: self.pace,
                    libraries: Vec::from_iter(libraries.clone().map(Client)),
                    ..stock
                });
            }
        }
        if !self.no_controls {
            plans.extend(Plan::controls(&self.server, seed));
        }
        plans
    }
}

/// A group that Redis cannot heal without an operator gives way to a new one.
fn run_lane(mut plan: Plan, verbose: bool) -> Vec<Report> {
    let mut reports = Vec::new();
    loop {
        let report = plan.run(verbose);
        print!("{report}");
        plan.duration = plan.duration.and_then(|duration| duration.checked_sub(report.took));
        plan.seed = plan.seed.wrapping_add(1_000_000);
        let goes_on = report.retired.is_some() && plan.duration.is_some();
        reports.push(report);
        if !goes_on {
            return reports;
        }
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() { T::value_variants() } else { chosen }.to_vec()
}
