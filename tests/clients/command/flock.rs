//! `dlock run` as flock(1) is used, and from cron.

use crate::clients::support::*;
use dlock_harness::{Server, wait_until};
use std::time::{Duration, Instant};

fn in_grace() -> Server {
    Server::builder().config("dlock.restart-grace-ms 600000").start()
}

#[test]
fn the_command_needs_no_dashes_and_keeps_its_own_flags() {
    let server = Server::start();
    for (words, output) in [
        ("job echo -n a", "a"),
        ("job echo a --lease -s -c -- --help", "a --lease -s -c -- --help\n"),
        ("-- job echo a -- b", "a -- b\n"),
        ("job --lease 5s --no-wait -- echo -n a", "a"),
        ("-nn -E3 -E4 job echo a", "a\n"),
    ] {
        assert_eq!(Process::run(&server.url(), &format!("run {words}")).exits(0, ""), output);
    }
}

#[test]
fn a_line_is_run_by_the_user_s_shell() {
    let server = Server::start();
    let line = "echo $0 $DLOCK_KEY; exit 3";
    for (words, shell, output) in [
        ([KEY, "-c", line], "bash", "bash job\n"),
        ([KEY, "--command", line], "", "/bin/sh job\n"),
        (["-c", line, KEY], "sh", "sh job\n"),
    ] {
        let mut run = Process::start(dlock(&server.url(), "run").args(words).env("SHELL", shell));
        assert_eq!(run.exits(3, ""), output);
    }
}

#[test]
fn every_way_to_give_up() {
    let server = Server::start();
    occupy(&server);
    for options in ["-n", "--nb", "--nonblock", "--nonblocking", "-w0", "-n -w 600", "-w 600 -n"] {
        script(&server.url(), options, "true").exits(1, "job is busy");
    }
    for options in ["-w .3", "--wait 0.3", "--timeout=3e-1", "-w 300ms"] {
        let start = Instant::now();
        script(&server.url(), options, "true").exits(1, "job is busy");
        assert!(start.elapsed() >= Duration::from_millis(300), "{options}");
    }
}

#[test]
fn the_last_of_shared_and_exclusive_counts() {
    let server = Server::start();
    let _reader = lock_on(&server).shared().acquire().unwrap();
    for (options, status) in
        [("-sn", 0), ("-xsn", 0), ("-sxn", 1), ("-sen", 1), ("-n --shared --exclusive", 1)]
    {
        script(&server.url(), options, "true").exits(status, "");
    }
}

#[test]
fn the_conflict_status_means_busy_and_nothing_else() {
    let server = in_grace();
    let run = |options: &str, body: &str| script(&server.url(), options, body);
    run("-n -E 9", "true").exits(1, "GRACE");
    run("-w .1 -E 0", "true").exits(1, "GRACE");
    run("-n -E 1", "true").exits(2, "GRACE");
    server.conn().call("DLOCK.GRACE END").int();
    run("-E 9", "exit 1").exits(1, "");
    run("-E 9", "exit 9").exits(1, "in place of 9");
    run("-E 1", "exit 1").exits(2, "in place of 1");
    run("-E 0", "true").exits(0, "");
    occupy(&server);
    run("-n -E 9", "true").exits(9, "busy");
    run("-w .1 --conflict-exit-code 0", "false").exits(0, "busy");
}

#[test]
fn quiet_hides_a_busy_lock_and_no_failure() {
    let mut server = in_grace();
    script(&server.url(), "-qn", "true").exits(1, "GRACE");
    server.conn().call("DLOCK.GRACE END").int();
    Process::run(&server.url(), "run --quiet job no-such-program").exits(127, "cannot run");
    occupy(&server);
    let mut busy = script(&server.url(), "-qn", "true");
    assert_eq!(busy.exits(1, "") + &busy.read("err"), "");
    server.kill();
    script(&server.url(), "-qn -E 0", "true").exits(69, "refused");
}

#[test]
fn verbose_keeps_out_of_the_command_s_output() {
    let server = Server::start();
    let mut run = script(&server.url(), "--verbose", "echo ran");
    assert_eq!(run.exits(0, "getting lock took"), "ran\n");
    assert!(run.read("err").contains("executing sh"));
}

#[test]
fn hosts_that_start_one_after_another_run_a_short_job_once() {
    let server = Server::start();
    let host = || script(&server.url(), "--no-wait --min-hold 10m", "echo ran");
    assert_eq!(host().exits(0, ""), "ran\n");
    for _ in 0..4 {
        assert_eq!(host().exits(1, "busy"), "");
    }
}

#[test]
fn a_tick_in_a_grace_runs_late_and_once() {
    let server = in_grace();
    let mut hosts =
        [(); 5].map(|()| script(&server.url(), "-q -E 0 -w 5 --min-hold 10m", "echo ran"));
    await_waiters(&server, 5);
    server.conn().call("DLOCK.GRACE END").int();
    let mail = hosts.each_mut().map(|host| host.exits(0, "") + &host.read("err"));
    assert_eq!(mail.concat(), "ran\n");
}

#[test]
fn a_weight_takes_several_permits() {
    let server = Server::start();
    let heavy = script(&server.url(), "--limit 4 --weight 3", "echo ready; cat");
    heavy.await_text("out", "ready");
    script(&server.url(), "-n --limit 4 --weight 2", "true").exits(1, "busy");
    script(&server.url(), "-n --limit 4", "true").exits(0, "");
}

#[test]
fn several_keys_are_taken_together() {
    let server = Server::start();
    let held = |key: &str| server.conn().call(&format!("EXISTS {key}")) == 1;
    occupy(&server);
    let words = "--also job --also c a cat";
    Process::run(&server.url(), &format!("run -n {words}")).exits(1, "a or job or c is busy");
    let mut run = Process::run(&server.url(), &format!("run {words}"));
    wait_until("the request to wait", || info(&server).field("waiter_count").int() == 1);
    assert!(!held("a") && !held("c"));
    vacate(&server);
    wait_until("the grant", || ["a", KEY, "c"].into_iter().all(held));
    run.close_input();
    run.exits(0, "");
    assert_eq!(server.conn().call("DBSIZE"), 0);
}
