//! Servers on stock settings through one fault after another, in virtual time: under Sentinel, in a
//! cluster, and with no manager.
//!
//! `DLOCK_FAULTS` says how many faults to run, and `DLOCK_SEED` which seed to start from.

mod agenda;
mod audit;
mod clients;
mod cluster;
mod controls;
mod disk;
mod faults;
mod harmless;
mod pause;
mod replication;
mod run;
mod sentinel;
mod server;
mod sessions;
mod setup;
mod world;

use run::{FAULTS_A_RUN, Plan, Totals, run, story};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// More would only be the same fault in the rules again.
const MOST_FAILURES: usize = 20;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

#[test]
fn no_fault_breaks_the_contract() {
    let (first, faults) =
        (number("DLOCK_SEED").unwrap_or(0), number("DLOCK_FAULTS").unwrap_or(1_000));
    let (next, end) = (AtomicU64::new(first), first + faults.div_ceil(FAULTS_A_RUN));
    let (totals, failures) = (Mutex::new(Totals::default()), Mutex::new(Vec::new()));
    let work = || {
        while failures.lock().unwrap().len() < MOST_FAILURES {
            let (seed, mut own) = (next.fetch_add(1, Relaxed), Totals::default());
            if seed >= end {
                return;
            }
            let outcome = std::panic::AssertUnwindSafe(|| run(seed, Plan::default(), &mut own));
            if let outcome @ (Err(_) | Ok(Some(_))) = std::panic::catch_unwind(outcome) {
                println!("seed {seed}: {outcome:?}");
                failures.lock().unwrap().push(seed);
            }
            let mut totals = totals.lock().unwrap();
            totals.add(&own);
            if (seed + 1 - first).is_multiple_of(100_000 / FAULTS_A_RUN) {
                println!("{} faults", totals.faults());
            }
        }
    };
    let (start, threads) =
        (Instant::now(), std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let totals = totals.into_inner().unwrap();
    println!("{totals}, simulated in {:.1?} on {threads} threads", start.elapsed());
    if let Some(&seed) = failures.into_inner().unwrap().iter().min() {
        panic!("{}", story(seed, Plan::default()));
    }
    assert!(totals.promises > totals.faults(), "the clients got next to nothing");
    assert!(faults < 1_000 || totals.rows.iter().all(|row| row.faults > 0), "a kind was left out");
}
