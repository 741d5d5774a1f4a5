//! One `dlock run` inside another, and daemons that it starts.

use crate::clients::support::*;
use dlock_harness::{Server, wait_until};

#[test]
fn a_run_inside_its_own_lock_fails_at_once() {
    let program = program();
    let server = Server::start();
    let by_name = format!("--url redis://localhost:{}", server.port());
    for inner in [
        format!("{program} run -E 9 job true"),
        format!("{program} run {by_name} job true"),
        format!("timeout 600 {program} run middle {program} run job true"),
    ] {
        let mut run = script(&server.url(), "", &inner);
        run.exits(1, "DEADLOCK");
        assert!(run.read("err").contains("job cannot be granted while the dlock run around"));
    }
    assert_eq!(server.conn().call("DBSIZE"), 0);
}

#[test]
fn of_two_runs_in_opposite_order_one_fails_and_one_runs() {
    let program = program();
    let server = Server::start();
    let nest = |outer: &str, inner: &str| {
        let body = format!("echo ready; cat; {program} run {inner} echo ran");
        let run = Process::start(dlock(&server.url(), "run").args([outer, "sh", "-c", &body]));
        run.await_text("out", "ready");
        run
    };
    let (mut first, mut second) = (nest("a", "b"), nest("b", "a"));
    first.close_input();
    await_waiters(&server, 1);
    second.close_input();
    assert_eq!(second.exits(1, "DEADLOCK"), "ready\n");
    assert_eq!(first.exits(0, ""), "ready\nran\n");
}

#[test]
fn a_token_from_another_server_is_not_declared() {
    let program = program();
    let (here, there) = (Server::start(), Server::start());
    occupy(&there);
    // Two servers can give the same token. This makes it so.
    let token = holder(&there, "token").int();
    let same_token = format!("$(echo $DLOCK_HOLDING | sed s/$DLOCK_TOKEN/{token}/)");
    let inner = format!("DLOCK_HOLDING={same_token} {program} run --url {} job true", there.url());
    let mut run = script(&here.url(), "", &inner);
    await_waiters(&there, 1);
    vacate(&there);
    run.exits(0, "");
}

#[test]
fn a_daemon_waits_for_the_run_that_started_it() {
    let program = program();
    let server = Server::start();
    let mut run = script(&server.url(), "", &format!("setsid {program} run job echo ran & cat"));
    await_waiters(&server, 1);
    run.close_input();
    run.exits(0, "");
    run.await_text("out", "ran");
    wait_until("the daemon's release", || is_free(&server));
}

#[test]
fn a_daemon_that_is_slow_to_leave_the_group_lives() {
    let server = Server::start();
    // It leaves only when its parent is gone, and then waits for the end of `dlock` itself.
    let daemon = "setsid sh -c \"while kill -0 $PPID; do sleep 0.01; done; echo alive\"";
    let body = format!("(while kill -0 $$; do :; done; sleep 0.1; exec {daemon}) 2>/dev/null &");
    let mut run = script(&server.url(), "", &body);
    run.exits(0, "");
    assert_eq!(run.read("err"), "");
    run.await_text("out", "alive");
}

#[test]
fn what_stays_in_the_group_is_stopped_and_reported() {
    let server = Server::start();
    let mut run = script(&server.url(), "--quiet", "echo $$; sleep 100 &");
    let group = run.exits(0, "stopped what the command left behind");
    assert!(run.read("err").contains(&format!("group {}) with SIGTERM", group.trim())));
}
