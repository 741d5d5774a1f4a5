//! The runnable examples and recipes.

use super::program::Program;
use super::{calls, end_grace, server_in_grace};
use crate::support::Checks;
use dlock_harness::{Server, wait_until};

fn run_on_one_server(path: &str) -> Vec<String> {
    let server = Server::start();
    let output = Program::start(path, &[&server.url()]).finish();
    assert_eq!(server.conn().call("DBSIZE"), 0, "{path} left keys behind");
    output
}

fn number_after(prefix: &str, line: &str) -> u64 {
    let number = line.strip_prefix(prefix).and_then(|rest| rest.split(' ').next()?.parse().ok());
    number.unwrap_or_else(|| panic!("expected {prefix:?} and a number, got {line:?}"))
}

#[test]
fn tickets_are_oversold_without_the_lock_and_exact_with_it() {
    let output = run_on_one_server("python/ticket_sale.py");
    assert!(number_after("without the lock: sold ", &output[0]) >= 103, "{output:?}");
    assert_eq!(output[1], "with the lock: sold 100 of 100");
}

#[test]
fn a_transaction_needs_the_lock_outside_and_the_token_inside() {
    let expected = [
        "release before commit: 10 + 5 = 5",
        "commit before release: 10 + 5 = 15",
        "the paused holder's write was refused, so it starts again",
        "paused holder: 10 + 5 = 15",
    ];
    assert_eq!(run_on_one_server("python/sqlite_transaction.py"), expected);
}

#[test]
fn node_tasks_count_exactly() {
    let expected = ["node-redis: 200 tasks counted to 200", "ioredis: 200 tasks counted to 200"];
    assert_eq!(run_on_one_server("node/counter.js"), expected);
}

#[test]
fn a_flash_sale_sells_its_stock_once_to_different_buyers() {
    let servers = [(); 3].map(|()| Server::start());
    let urls = servers.each_ref().map(Server::url);
    let sale = Program::start("python/flash_sale.py", &urls.each_ref().map(String::as_str));
    let expected = [
        "300 requests for 60 items: 60 buyers got one",
        "a worker was killed: 10 orders from 10 buyers",
        "a worker finished: 60 orders from 60 buyers",
    ];
    assert_eq!(sale.finish(), expected);
    for server in &servers {
        assert_eq!(calls(server, "xadd"), 20);
        assert_eq!(calls(server, "xack"), 2, "both batches of ten are acknowledged");
        assert!(server.conn().stat("expiries") > 0, "no reservation lapsed");
    }
}

#[test]
fn a_cron_job_runs_once_even_if_it_is_due_in_a_grace_period() {
    let server = server_in_grace();
    let host = |run| Program::start("python/cron_once.py", &[&server.url(), run]);
    let hosts = [host("report:1"), host("report:1"), host("report:1")];
    wait_until("the hosts to be refused", || calls(&server, "dlock.acquire") >= 3);
    end_grace(&server);
    let mut outcomes = hosts.map(Program::finish).concat();
    outcomes.sort();
    assert_eq!(outcomes, ["running the job", "skipped", "skipped"]);
    assert_eq!(host("report:1").finish(), ["skipped"]);
    assert_eq!(host("report:2").finish(), ["running the job"]);
}

#[test]
fn a_dead_leader_is_replaced_and_a_deposed_one_stops() {
    let server = Server::start();
    let candidate = || Program::start("python/leader_election.py", &[&server.url()]);
    let mut first = candidate();
    let first_token = number_after("leading with token ", &first.hear());
    let mut second = candidate();
    wait_until("the second candidate to queue behind a leader that renews", || {
        server.conn().stat("waiters") == 1 && calls(&server, "dlock.renew") > 1
    });
    drop(first);
    assert!(number_after("leading with token ", &second.hear()) > first_token);
    server.conn().call("DEL leader");
    let report = second.hear();
    assert!(report.starts_with("not leading: NOTHELD"), "{report}");
}

#[test]
fn a_leader_that_is_asked_to_stop_releases() {
    let server = Server::start();
    let leader = Program::start("python/leader_election.py", &[&server.url()]);
    wait_until("the leader to work", || calls(&server, "dlock.renew") > 0);
    leader.terminate();
    leader.finish();
    assert!(calls(&server, "dlock.release") > 0);
    assert_eq!(server.conn().call("EXISTS leader"), 0);
}
