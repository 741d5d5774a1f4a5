//! The `dlock` command of each release, and so its Rust client, on the new module.

use crate::clients::support::*;
use crate::releases::{self, Release, V0_2};
use dlock_harness::{Server, wait_until};
use std::process::Command;

fn dlock(release: Release, url: &str, words: &str) -> Process {
    let mut command = Command::new(release.path("dlock"));
    Process::start(command.env("DLOCK_URL", url).args(words.split_whitespace()))
}

#[test]
fn run_waits_holds_renews_and_releases() {
    for release in releases::all() {
        let server = Server::start();
        let dlock = |words| dlock(release, &server.url(), words);
        let watch = dlock("watch");
        watch.await_text("err", "watching");
        occupy(&server);
        dlock("run --no-wait job -- true").exits(1, "");
        dlock("run --wait 100ms job -- true").exits(1, "");
        let mut first = dlock("run --lease 3s job -- cat");
        await_waiters(&server, 1);
        let mut second = dlock("run job -- printenv DLOCK_TOKEN");
        await_waiters(&server, 2);

        vacate(&server);
        let (token, owner) = (holder(&server, "token").int(), holder(&server, "owner").text());
        assert!(owner.contains(&format!(":{}:", first.pid())), "{owner}");
        let table = dlock("status").exits(0, "");
        assert_eq!(rows(&table)[0][..4], [KEY, "exclusive", &owner, &token.to_string()]);
        wait_until("the hold to outlive its lease", || holder(&server, "held_ms").int() > 3_000);
        assert_eq!(holder(&server, "token"), token);
        first.close_input();
        first.exits(0, "");
        assert!(second.exits(0, "").trim().parse::<i64>().unwrap() > token);
        assert!(is_free(&server));
        assert_eq!((count(&server, "releases"), count(&server, "expiries")), (3, 0));
        wait_until("the events", || watch.read("out").matches("released").count() == 3);
    }
}

#[test]
fn run_shares_up_to_a_limit_and_stops_at_a_loss() {
    for release in releases::all() {
        let server = Server::start();
        let dlock = |words| dlock(release, &server.url(), words);
        let holders = [(); 2].map(|()| dlock("run --lease 3s --limit 2 job -- cat"));
        wait_until("both holds", || count(&server, "holds") == 2);
        dlock("run --no-wait --limit 2 job -- true").exits(1, "");
        // Each has then started its command.
        wait_until("renewals", || calls(&server, "dlock.renew") >= 4);
        break_lock(&server);
        for mut holder in holders {
            holder.exits(75, "lost");
        }
    }
}

#[test]
fn the_views_of_0_2_read_the_replies() {
    let server = Server::builder().config("maxmemory-policy allkeys-lru\nmaxmemory 1gb").start();
    let dlock = |words| dlock(V0_2, &server.url(), words);
    occupy(&server);
    let mut waiter = dlock("run job -- true");
    await_waiters(&server, 1);
    let table = dlock("status --waiting").exits(0, "");
    assert_eq!(rows(&table).iter().map(|row| row[1]).collect::<Vec<_>>(), ["holds", "waits"]);
    break_lock(&server);
    waiter.exits(0, "");
    let table = dlock("log --kind overridden").exits(0, "");
    assert_eq!(rows(&table)[0][1..4], ["overridden", KEY, "rival"]);
    let report = dlock("doctor").exits(1, "");
    assert!(report.contains("maxmemory-policy"), "{report}");
}

#[test]
fn today_s_command_names_the_release_that_it_needs() {
    for release in releases::all() {
        let server = release.start(|it| it);
        script(&server.url(), "", "true").exits(69, "the DLOCK module, 0.3.0 or later");
        assert!(is_free(&server));
    }
}
