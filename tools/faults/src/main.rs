use clap::{Parser, ValueEnum};
use dlock_faults::{Fault, Plan, Subject, Tally, Topology};
use std::process::ExitCode;
use std::time::Duration;

/// Injects faults into servers that it starts on loopback, and checks what the clients saw.
/// REDIS_SERVER=path picks the server binary.
#[derive(Parser)]
struct Options {
    /// The time to spread over the topologies. Each gets every fault once, even if that takes longer
    #[arg(long, default_value = "4m", value_parser = humantime::parse_duration)]
    duration: Duration,

    /// Fixes the order of the faults and the clients' choices [default: random]
    #[arg(long)]
    seed: Option<u64>,

    /// Run only these topologies, and no controls
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    topology: Vec<Topology>,

    /// Inject only these faults
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    fault: Vec<Fault>,
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() { T::value_variants() } else { chosen }.to_vec()
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let topologies = or_all(&options.topology);
    let duration = options.duration / topologies.len() as u32;
    println!("Seed {seed}");

    let (mut total, mut passed) = (Tally::default(), true);
    for topology in topologies {
        let faults = or_all(&options.fault);
        let report = Plan { subject: Subject::Dlock, topology, faults, duration, seed }.run();
        print!("{report}");
        total.add(&report.tally);
        passed &= report.passed();
    }
    println!("In all: {} faults, {} operations", total.faults, total.operations);
    for (label, count) in &total.details {
        println!("{count:>10} {label}");
    }
    if options.topology.is_empty() {
        for subject in [Subject::SetNx, Subject::NoGrace] {
            let report = Plan::control(subject, seed);
            print!("{report}");
            passed &= report.passed();
        }
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
