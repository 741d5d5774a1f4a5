use clap::{Parser, ValueEnum};
use dlock_faults::{Fault, Network, PauseTable, Plan, Race, Subject, Tally, Topology};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

/// Injects faults into servers that it starts on loopback, and checks what the clients saw.
#[derive(Parser)]
struct Options {
    /// How long each group runs. It gets every fault once, even if that takes longer
    #[arg(long, default_value = "4m", value_parser = humantime::parse_duration)]
    duration: Duration,

    /// Fixes the order of the faults and the clients' choices [default: random]
    #[arg(long)]
    seed: Option<u64>,

    /// The server binaries. Each gets groups of its own
    #[arg(long, env = "REDIS_SERVER", default_value = "redis-server", value_delimiter = ',')]
    server: Vec<PathBuf>,

    /// Run only these topologies
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    topology: Vec<Topology>,

    /// Inject only these faults
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    fault: Vec<Fault>,

    /// The parts to run
    #[arg(long, value_delimiter = ',', default_value = "dlock,set-nx,controls")]
    part: Vec<Part>,

    /// DLOCK groups for each server and topology
    #[arg(long, default_value = "1")]
    groups: NonZeroUsize,

    /// Cuts for each server in the renewal race
    #[arg(long, default_value = "45")]
    cuts: NonZeroUsize,

    /// Groups that run side by side
    #[arg(long, default_value = "10")]
    jobs: NonZeroUsize,

    /// A client rests for up to this long between holds. 0s is full speed, for one or two jobs
    #[arg(long, default_value = "100ms", value_parser = humantime::parse_duration)]
    pace: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The faults, against DLOCK
    Dlock,
    /// One round of them against a SET NX lock, to compare the pauses
    SetNx,
    /// Unsafe locks, which the checker must catch
    Controls,
    /// Cuts off a cluster primary just before 100 leases end
    RenewalRace,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("Seed {seed}");
    // Each group has about a hundred sockets open.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
    let mut faults = or_all(&options.fault);
    let obstacle = Network::obstacle();
    if let Some(obstacle) = &obstacle {
        println!("Skipping the partitions: {obstacle}");
        faults.retain(|fault| !fault.is_partition());
    }
    let mut passed = options.run_groups(&faults, seed);
    if options.part.contains(&Part::Controls) {
        passed &= options.run_controls(seed);
    }
    if options.part.contains(&Part::RenewalRace) && obstacle.is_none() {
        passed &= options.run_races();
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

impl Options {
    fn run_groups(&self, faults: &[Fault], seed: u64) -> bool {
        let kinds = [
            (Part::Dlock, Subject::Dlock, self.groups.get(), self.duration),
            (Part::SetNx, Subject::Yardstick, 1, Duration::ZERO),
        ];
        let mut plans = Vec::new();
        for (part, subject, groups, duration) in kinds {
            for topology in or_all(&self.topology).into_iter().filter(|_| self.part.contains(&part))
            {
                for server in self.server.iter().cycle().take(self.server.len() * groups).cloned() {
                    let (faults, pace) = (faults.to_vec(), self.pace);
                    let seed = seed.wrapping_add(plans.len() as u64);
                    plans.push(Plan { subject, topology, server, faults, duration, pace, seed });
                }
            }
        }
        let reports = self.side_by_side(&plans, |plan| shown(plan.run()));
        let (mut total, mut pauses) = (Tally::default(), PauseTable::default());
        for (report, plan) in reports.iter().zip(&plans) {
            pauses.add(report);
            if plan.subject == Subject::Dlock {
                total.add(&report.tally);
            }
        }
        if self.part.contains(&Part::Dlock) {
            println!("In all: {total}");
            total.details.iter().for_each(|(label, count)| println!("{count:>10} {label}"));
        }
        print!("{pauses}");
        reports.iter().all(|report| report.passed())
    }

    fn run_controls(&self, seed: u64) -> bool {
        let of = |server: &PathBuf| {
            Subject::CONTROLS.map(|subject| Plan::control(subject, server, self.pace, seed))
        };
        let plans: Vec<_> = self.server.iter().flat_map(of).collect();
        let reports = self.side_by_side(&plans, |plan| shown(plan.run_until_caught()));
        reports.iter().all(|report| report.passed())
    }

    fn run_races(&self) -> bool {
        let mut passed = true;
        for server in &self.server {
            let mut total = Race::default();
            let cuts = self.side_by_side(&vec![(); self.cuts.get()], |()| Race::run(server));
            cuts.iter().for_each(|cut| total.add(cut));
            let verdict = if total.cuts_with_overlap == 0 { "ok" } else { "FAILED" };
            println!("{verdict}: renewal race on {}: {total}", server.display());
            passed &= total.cuts_with_overlap == 0;
        }
        passed
    }

    /// The results are in the order of the tasks.
    fn side_by_side<T: Sync, R: Send>(&self, tasks: &[T], run: impl Fn(&T) -> R + Sync) -> Vec<R> {
        let (queue, done) = (Mutex::new(tasks.iter().enumerate()), Mutex::new(Vec::new()));
        let next = || queue.lock().expect("the queue").next();
        thread::scope(|scope| {
            for _ in 0..self.jobs.get().min(tasks.len()) {
                scope.spawn(|| {
                    while let Some((index, task)) = next() {
                        let result = run(task);
                        done.lock().expect("the results").push((index, result));
                    }
                });
            }
        });
        let mut done = done.into_inner().expect("the results");
        done.sort_by_key(|&(index, _)| index);
        done.into_iter().map(|(_, result)| result).collect()
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() { T::value_variants() } else { chosen }.to_vec()
}

fn shown<T: std::fmt::Display>(report: T) -> T {
    print!("{report}");
    report
}
