//! `dlock run`: the command's group never runs without the lock.

use crate::clients::support::*;
use dlock_harness::{Server, wait_until};
use nix::sys::signal::Signal;
use std::process::Command;
use std::time::Instant;

/// A shell and its child, which note SIGTERM and carry on. They give up by themselves in the end.
const STUBBORN: &str = "(trap '' TERM; echo $$ >group; exec sleep 100) &
trap 'echo TERM' TERM; until wait; do :; done";

struct Stubborn {
    run: Process,
    group: String,
}

impl Stubborn {
    fn start(server: &Server, options: &str) -> Self {
        let run = script(&server.url(), options, STUBBORN);
        let stubborn = Self { group: run.await_text("group", "\n").trim().into(), run };
        assert_eq!(members(&stubborn.group), 2);
        stubborn
    }

    fn await_death(&self) -> Instant {
        wait_until("the group to die", || members(&self.group) == 0);
        Instant::now()
    }
}

/// How many processes of the group are alive. Zombies are not: they wait for init.
fn members(group: &str) -> usize {
    let listing = Command::new("ps").args(["-A", "-o", "pgid=,stat="]).output().unwrap().stdout;
    let listing = String::from_utf8(listing).unwrap();
    let processes = listing.lines().filter_map(|line| line.trim().split_once(' '));
    processes.filter(|(id, state)| *id == group && !state.trim().starts_with('Z')).count()
}

#[test]
fn with_the_server_frozen_the_group_is_gone_before_the_lease_ends() {
    let server = Server::start();
    let mut job = Stubborn::start(&server, "--lease 8s --kill-after 1h");
    let lease_end = await_renewal(&server);
    server.freeze();
    assert!(job.await_death() < lease_end);
    assert_eq!(job.run.exits(75, "cannot be confirmed"), "TERM\n");
}

#[test]
fn with_dlock_stopped_the_group_is_gone_before_the_lease_ends() {
    let server = Server::start();
    let mut job = Stubborn::start(&server, "--lease 8s");
    job.run.signal(Signal::SIGSTOP);
    job.await_death();
    assert!(!is_free(&server));
    job.run.signal(Signal::SIGCONT);
    job.run.exits(75, "cannot be confirmed");
}

#[test]
fn the_group_does_not_outlive_a_killed_dlock() {
    let server = Server::start();
    let job = Stubborn::start(&server, "--lease 1h");
    job.run.signal(Signal::SIGKILL);
    job.await_death();
    assert!(!is_free(&server));
}

#[test]
fn a_broken_lock_stops_the_group() {
    let server = Server::start();
    let mut job = Stubborn::start(&server, "--lease 1h --kill-after 1s");
    break_lock(&server);
    assert_eq!(job.run.exits(75, "the lock is lost"), "TERM\n");
    assert_eq!(members(&job.group), 0);
}

#[test]
fn a_revoked_lock_is_free_as_soon_as_the_group_is_gone() {
    let server = Server::start();
    let mut job = Stubborn::start(&server, "--lease 1h --kill-after 1s");
    let next = enqueue(&server, lock_on(&server));
    server.conn().call(&format!("DLOCK.REVOKE {KEY}")).int();
    wait_until("the next grant", || next.is_finished());
    assert_eq!(members(&job.group), 0);
    assert_eq!(job.run.exits(75, "revoked"), "TERM\n");
    next.join().unwrap().unwrap().release().unwrap();
}

#[test]
fn the_lease_is_renewed_up_to_the_maximum_hold() {
    let server = Server::start();
    let start = Instant::now();
    let mut job = Stubborn::start(&server, "--lease 3s --max-hold 4s");
    job.run.exits(75, "maximum hold");
    assert!(start.elapsed().as_secs() >= 3);
    assert_eq!(members(&job.group), 0);
}

#[test]
fn what_the_command_leaves_behind_is_gone_before_the_release() {
    let server = Server::start();
    let leave = "trap '' TERM; sleep 100 & echo $$; cat";
    let mut run = script(&server.url(), "--kill-after 300ms", leave);
    let group = run.await_text("out", "\n");
    let next = enqueue(&server, lock_on(&server));
    run.close_input();
    let _guard = next.join().unwrap().unwrap();
    assert_eq!(members(group.trim()), 0);
    run.exits(0, "");
}
