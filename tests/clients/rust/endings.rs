//! Threads, runtimes, clients and programs that end while they hold a lock.

use crate::clients::support::*;
use dlock_client::Guard;
use dlock_harness::{Server, built_program, wait_until};
use std::cell::OnceCell;
use std::process::Command;
use std::thread;
use std::time::Duration;

const LONG_LEASE: Duration = Duration::from_secs(600);

#[test]
fn a_thread_that_ends_releases_what_it_has_kept() {
    thread_local!(static KEPT: OnceCell<Guard> = const { OnceCell::new() });
    let server = Server::start();
    let lock = lock_on(&server).lease(LONG_LEASE);
    let keep = move || KEPT.with(|kept| kept.set(lock.acquire().unwrap()).unwrap());
    thread::spawn(keep).join().unwrap();
    assert_eq!((count(&server, "grants"), count(&server, "holds")), (1, 0));
}

#[test]
fn a_runtime_that_ends_leaves_no_hold_no_place_and_no_connection() {
    let server = Server::start();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for lock in vec![lock_on(&server).lease(LONG_LEASE); 3] {
        runtime.spawn(async move { lock.acquire_async().await.unwrap().lost().await });
    }
    await_waiters(&server, 2);
    drop(runtime);
    let mut conn = server.conn();
    wait_until("no other connection", || conn.info_int("clients", "connected_clients") == 1);
    wait_until("the lock to be free", || is_free(&server));
}

/// Has the driver return from `main` while it holds, and counts the holds that are left.
fn holds_after_exit(variant: &str) -> i64 {
    let server = Server::start();
    let (driver, port) = (built_program("examples/driver"), server.port());
    let line =
        format!("(echo a acquire keys=k lease=600000; cat) | \"$0\" {variant} port={port} db=1");
    let mut program = Process::start(Command::new("sh").args(["-c", &line]).arg(driver));
    program.await_text("out", "a held");
    // A release must now connect and wait for its SELECT, so it cannot just slip out in time.
    server.conn().pipeline(["CLIENT KILL TYPE normal", "CLIENT PAUSE 150"]);
    program.close_input();
    program.exits(0, "");
    count(&server, "holds")
}

#[test]
fn an_exit_waits_for_the_releases_of_dropped_guards() {
    assert_eq!(holds_after_exit("tokio"), 0);
}

#[test]
fn an_exit_does_not_release_for_a_thread_that_still_runs() {
    assert_eq!(holds_after_exit("blocking"), 1);
}
