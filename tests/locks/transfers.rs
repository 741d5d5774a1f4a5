//! Requests for overlapping sets of keys, under load, exclude each other and all get their turn.

use crate::support::{Checks, start_for_bulk};
use dlock_harness::Conn;
use fastrand::Rng;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread;

const ACCOUNTS: usize = 20;
const TRANSFERS: i64 = 100_000;
const OPENING: i64 = 1_000;

/// Reads and writes in separate round trips, so that only the locks keep an update from being lost.
fn update(conn: &mut Conn, acquire: &str, release: &str, changes: &[(usize, i64)]) {
    let reads = changes.iter().map(|(account, _)| format!("GET balance{account}"));
    let replies = conn.pipeline([acquire.to_owned()].into_iter().chain(reads));
    assert!(replies[0].int() > 0);
    let writes = changes.iter().zip(&replies[1..]).map(|((account, change), balance)| {
        format!("SET balance{account} {}", balance.text().parse::<i64>().unwrap() + change)
    });
    let replies = conn.pipeline(writes.chain([release.to_owned()]));
    assert!(replies.iter().all(|reply| reply.code().is_none()), "{replies:?}");
}

#[test]
fn a_hundred_thousand_transfers_all_succeed_and_the_total_is_exact() {
    let (server, mut conn) = start_for_bulk();
    conn.pipeline((0..ACCOUNTS).map(|account| format!("SET balance{account} {OPENING}")));
    let (started, deposits, done) = (AtomicI64::new(0), AtomicI64::new(0), AtomicBool::new(false));
    let transfer = |owner: u64| {
        let (mut conn, mut rng) = (server.conn(), Rng::with_seed(owner));
        while started.fetch_add(1, Relaxed) < TRANSFERS {
            let mut accounts: Vec<_> = (0..ACCOUNTS).collect();
            rng.shuffle(&mut accounts);
            let count = rng.usize(2..=5);
            let mut changes: Vec<_> = accounts[..count].iter().map(|&it| (it, 1)).collect();
            changes[0].1 -= count as i64;
            let names: Vec<_> = changes.iter().map(|it| format!("lock{}", it.0)).collect();
            let names = format!("{count} {} {owner}", names.join(" "));
            let acquire = format!("DLOCK.MACQUIRE {names} 600000 WAIT 30000");
            update(&mut conn, &acquire, &format!("DLOCK.MRELEASE {names}"), &changes);
        }
        done.store(true, Relaxed);
    };
    let deposit = |owner: u64| {
        let (mut conn, mut rng) = (server.conn(), Rng::with_seed(owner));
        for _ in (0..TRANSFERS).take_while(|_| !done.load(Relaxed)) {
            let account = rng.usize(..ACCOUNTS);
            let acquire = format!("DLOCK.ACQUIRE lock{account} {owner} 600000 WAIT 30000");
            let release = format!("DLOCK.RELEASE lock{account} {owner}");
            update(&mut conn, &acquire, &release, &[(account, 1)]);
            deposits.fetch_add(1, Relaxed);
        }
    };
    thread::scope(|scope| {
        (0..64).for_each(|owner| drop(scope.spawn(move || transfer(owner))));
        (64..68).for_each(|owner| drop(scope.spawn(move || deposit(owner))));
    });
    let balances = conn.pipeline((0..ACCOUNTS).map(|account| format!("INCRBY balance{account} 0")));
    let (total, deposits) =
        (balances.iter().map(|it| it.int()).sum::<i64>(), deposits.into_inner());
    assert!(deposits > 0);
    assert_eq!(total, ACCOUNTS as i64 * OPENING + deposits);
    assert_eq!((conn.stat("holds"), conn.stat("waiters")), (0, 0));
}
