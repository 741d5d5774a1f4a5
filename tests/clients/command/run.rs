//! `dlock run`: flags, statuses and signals.

use crate::clients::support::*;
use dlock_harness::{Proxy, Server};
use nix::sys::signal::Signal;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

/// Runs until its input is closed.
const IDLE: &str = "echo ready; cat";

#[test]
fn the_command_runs_under_the_lock_and_knows_it() {
    let server = Server::start();
    let mut run =
        script(&server.url(), "", "echo $DLOCK_KEY $DLOCK_OWNER $DLOCK_TOKEN; cat; exit 42");
    let output = run.await_text("out", "\n");
    let (owner, token) = (holder(&server, "owner").text(), holder(&server, "token").int());
    assert_eq!(output, format!("{KEY} {owner} {token}\n"));
    assert!(owner.contains(&format!(":{}:", run.pid())));
    run.close_input();
    run.exits(42, "");
    assert_eq!(run.read("err"), "");
    assert!(is_free(&server));
}

#[test]
fn arguments_and_keys_pass_through_untouched() {
    let server = Server::start();
    let words = "run job -- echo $HOME;id * --lease --";
    assert_eq!(Process::run(&server.url(), words).exits(0, ""), "$HOME;id * --lease --\n");
    let mut command = dlock(&server.url(), "run");
    command.arg(OsStr::from_bytes(b"\xff \n")).args(["--", "sh", "-c"]);
    command.arg("printf %s \"$DLOCK_KEY\" | od -An -tx1");
    assert_eq!(Process::start(&mut command).exits(0, "").trim(), "ff 20 0a");
}

#[test]
fn a_command_that_cannot_run_or_is_killed_frees_the_lock() {
    let server = Server::start();
    Process::run(&server.url(), "run job -- no-such-program").exits(127, "no-such-program");
    Process::run(&server.url(), "run --no-wait job -- ./out").exits(126, "Permission denied");
    script(&server.url(), "--no-wait", "kill -KILL $$").exits(137, "");
    #[cfg(target_os = "linux")]
    script(&server.url(), "--no-wait", "kill -40 $$").exits(168, "");
    assert!(is_free(&server));
}

#[test]
fn usage_errors_name_their_cause_and_take_no_lock() {
    let server = Server::start();
    for (words, cause) in [
        ("", "Usage"),
        ("run job", "COMMAND"),
        ("run job --bogus true", "--bogus"),
        ("run job -c true more", "--command"),
        ("run -E 256 job true", "256"),
        ("run -w=-1 job true", "negative"),
        ("run -w soon job true", "--wait"),
        ("run -x --limit 2 job true", "--limit"),
        ("run --weight 2 job true", "--limit"),
        ("run --weight 3 --limit 2 job true", "never be granted"),
        ("run --limit 0 job true", "never be granted"),
        ("run --min-hold 30 job true", "unit"),
        ("run --lease 30 job -- true", "unit"),
        ("run --lease 0s job -- true", "the lease must be"),
        ("run --max-hold 2years job -- true", "the maximum hold must be"),
        ("run --wait 1s --no-wait job -- true", "--no-wait"),
        ("run --limit many job -- true", "--limit"),
        ("run --quorum most job -- true", "majority, all"),
        ("run --url= job -- true", "no URL"),
        ("status --\x1b[2J", "\\u{1b}[2J"),
    ] {
        assert_eq!(Process::run(&server.url(), words).exits(64, cause), "");
    }
    assert_eq!(count(&server, "grants"), 0);
    let version = Process::run(&server.url(), "--version").exits(0, "");
    assert_eq!(version, format!("dlock {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn it_waits_unless_told_otherwise() {
    let server = Server::start();
    occupy(&server);
    for options in ["--no-wait", "--wait 0s", "--wait 100ms", "--no-wait --shared"] {
        assert_eq!(script(&server.url(), options, "echo ran").exits(1, "job is busy"), "");
    }
    let waiters = ["", "--wait 1h"].map(|options| script(&server.url(), options, "echo ran"));
    await_waiters(&server, 2);
    vacate(&server);
    for mut waiter in waiters {
        assert_eq!(waiter.exits(0, ""), "ran\n");
    }
    server.conn().ok("SET job text");
    script(&server.url(), "", "true").exits(1, "WRONGTYPE");
}

#[test]
fn shared_holders_and_limits() {
    let server = Server::start();
    let readers = ["--shared", "--limit 2"].map(|options| script(&server.url(), options, IDLE));
    readers.iter().for_each(|reader| drop(reader.await_text("out", "ready")));
    script(&server.url(), "--no-wait", "true").exits(1, "busy");
    script(&server.url(), "--no-wait --limit 2", "true").exits(1, "busy");
    script(&server.url(), "--no-wait --shared --limit 3", "true").exits(0, "");
}

#[test]
fn a_signal_ends_a_wait_and_leaves_the_queue() {
    let server = Server::start();
    occupy(&server);
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut waiter = Process::start(&mut with_signals("--default-signal", &server, "echo ran"));
        await_waiters(&server, 1);
        waiter.signal(signal);
        assert_eq!(waiter.exits(128 + signal as i32, ""), "");
        assert_eq!(count(&server, "waiters"), 0);
    }
}

#[test]
fn a_signal_that_races_with_the_grant_leaves_nothing() {
    let server = Server::start();
    for _ in 0..10 {
        occupy(&server);
        let mut waiter = script(&server.url(), "", "exec cat");
        await_waiters(&server, 1);
        waiter.signal(Signal::SIGTERM);
        vacate(&server);
        waiter.exits(143, "");
        assert!(is_free(&server));
    }
}

#[test]
fn signals_are_forwarded_and_the_lock_is_kept_until_the_command_has_ended() {
    let server = Server::start();
    let names = "HUP INT QUIT TERM USR1 USR2 ALRM";
    let traps = format!("for s in {names}; do trap \"echo SIG$s\" $s; done; ulimit -c 0");
    let body = format!("{traps}; echo ready; until cat; do :; done; exit 3");
    let mut run = Process::start(&mut with_signals("--default-signal", &server, &body));
    run.await_text("out", "ready");
    for name in names.split(' ').map(|name| format!("SIG{name}")) {
        // A shell runs its trap only once `cat` has died, and may not have started it yet.
        dlock_harness::wait_until(&name, || {
            run.signal(name.parse().unwrap());
            run.read("out").contains(&name)
        });
    }
    assert!(!is_free(&server));
    run.close_input();
    run.exits(3, "");
    assert!(is_free(&server));
}

#[test]
fn signals_that_were_ignored_at_the_start_do_no_harm() {
    let server = Server::start();
    occupy(&server);
    let mut run = Process::start(&mut with_signals("--ignore-signal=HUP,CHLD", &server, "exit 5"));
    await_waiters(&server, 1);
    run.signal(Signal::SIGHUP);
    vacate(&server);
    run.exits(5, "");
}

/// `dlock run` with these signal dispositions, whatever those of the tests are.
fn with_signals(disposition: &str, server: &Server, script: &str) -> Command {
    let mut command = Command::new("env");
    command.args([
        disposition,
        program(),
        "run",
        "--url",
        &server.url(),
        KEY,
        "--",
        "sh",
        "-c",
        script,
    ]);
    command
}

#[test]
fn a_loss_that_only_the_release_finds_is_still_reported() {
    let server = Server::start();
    let mut run = script(&server.url(), "--lease 1h", IDLE);
    run.await_text("out", "ready");
    assert!(holder(&server, "ttl_ms").int() > 3_000_000);
    server.conn().ok("ACL SETUSER default -dlock.poll");
    server.conn().call("CLIENT KILL TYPE normal").int();
    break_lock(&server);
    run.close_input();
    run.exits(75, "the lock is lost");
}

#[test]
fn a_failed_release_does_not_hide_the_command_s_status() {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut run = script(&url(proxy.port(), "?timeout=2s"), "", IDLE);
    run.await_text("out", "ready");
    proxy.cut();
    run.close_input();
    run.exits(0, "may stay until its lease ends");
}
