//! `dlock break`.

use crate::clients::support::*;
use dlock_harness::{Cluster, Server};

#[test]
fn a_job_is_stopped_and_releases_and_the_next_holder_is_spared() {
    let server = Server::start();
    let mut hung = script(&server.url(), "--lease 1h", "echo started; exec sleep 600");
    hung.await_text("out", "started");
    let owner = holder(&server, "owner").text();
    let mut next = script(&server.url(), "--lease 1h", "echo started; cat");
    await_waiters(&server, 1);
    let report = Process::run(&server.url(), "break job").exits(0, "");
    assert!(report.starts_with(&format!("{owner} has held job for ")), "{report}");
    hung.exits(75, "revoked");
    next.await_text("out", "started");
    assert_eq!((holder(&server, "revoked").int(), count(&server, "expiries")), (0, 0));
    next.close_input();
    next.exits(0, "");
}

#[test]
fn now_ends_one_hold_at_any_depth_and_names_the_risk() {
    let cluster = Cluster::start(Server::builder(), 2, false);
    let owner = cluster.owner_of(cluster.slot_of(KEY));
    let (server, url) = (&cluster.nodes[owner], cluster.nodes[1 - owner].url());
    Process::run(&url, "break job").exits(1, "no such hold");
    let mut conn = server.conn();
    let token = conn.call("DLOCK.ACQUIRE job ann 600000 SHARED").int();
    conn.pipeline(["DLOCK.REENTER job ann", "DLOCK.ACQUIRE job bob 600000 SHARED"]);
    let report = Process::run(&url, &format!("break --now --token {token} job")).exits(0, "");
    assert!(report.contains("may go on working beside the next one for up to 9m"), "{report}");
    assert_eq!(
        (holder(server, "owner").text(), holder(server, "revoked").int()),
        ("bob".into(), 0)
    );
}

#[test]
fn every_database_is_shown_unless_the_url_names_one() {
    let server = Server::start();
    server.conn().call("DLOCK.ACQUIRE first ann 600000").int();
    dlock_harness::wait_until("it to be the oldest by far", || {
        count(&server, "oldest_hold_ms") > 2_000
    });
    server.conn().pipeline(["SELECT 3", "DLOCK.ACQUIRE job bob 600000", "DLOCK.REVOKE job"]);
    let listed = |rest: &str, words: &str| {
        let table = Process::run(&url(server.port(), rest), words).exits(0, "");
        Vec::from_iter(rows(&table).iter().map(|row| row.last().unwrap().to_string())).join(" ")
    };
    assert_eq!(listed("", "status"), "0 3");
    assert_eq!(listed("/", "status --oldest"), "0 3");
    assert_eq!((listed("/3", "status"), listed("/1", "status")), ("3".into(), "".into()));
    assert_eq!((listed("", "log"), listed("/0", "log")), ("3".into(), "".into()));
    Process::run(&url(server.port(), "/3"), "break --now job").exits(0, "");
    assert_eq!(count(&server, "holds"), 1);
}
