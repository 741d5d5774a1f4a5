//! `dlock failover`, under load. `FAILOVERS` says how many to make in a row.

use crate::clients::rust::load::Load;
use crate::clients::support::*;
use dlock_harness::{Builder, Cluster, Sentinels, Server, wait_for, wait_until};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// A grace that ran in full would fail a test.
fn builder() -> Builder {
    Server::builder().config("dlock.failover-grace-ms 600000")
}

fn group() -> Vec<Server> {
    let primary = builder().start();
    let replicas = [(); 2].map(|()| builder().start_replica_of(primary.port()));
    [primary].into_iter().chain(replicas).collect()
}

fn to(target: &Server) -> String {
    format!("failover --to 127.0.0.1:{}", target.port())
}

fn only_primary<'a>(group: &[&'a Server]) -> Option<&'a Server> {
    let primaries = Vec::from_iter(group.iter().filter(|it| it.is_primary()));
    (primaries.len() == 1).then(|| *primaries[0])
}

#[track_caller]
fn assert_leads(target: &Server, group: &[&Server]) {
    assert_eq!(only_primary(group).map(Server::port), Some(target.port()));
    assert_eq!(count(target, "grace_left_ms"), 0);
    assert_eq!(target.conn().info_int("replication", "connected_slaves"), group.len() as i64 - 1);
    for server in group {
        assert_eq!(
            *server.conn().call("CONFIG GET replica-priority").field("replica-priority"),
            "100"
        );
    }
}

fn in_a_row(name: &str, url: &str, group: &[&Server]) {
    let count = std::env::var("FAILOVERS").map_or(3, |count| count.parse().unwrap());
    let (load, mut longest) = (Load::start(url), 0);
    for target in group.iter().cycle().skip(1).take(count) {
        let report = Process::run(url, &to(target)).exits(0, "");
        let pause = report.split_once("Locks paused for ").unwrap_or_else(|| panic!("{report}")).1;
        longest = longest.max(pause.trim_end_matches(" ms.\n").parse().unwrap());
        assert_leads(target, group);
        load.await_grants();
    }
    let seen = load.finish().as_millis();
    println!(
        "{name}: {count} failovers, longest pause {longest} ms, and {seen} ms for the clients"
    );
}

/// Kills the command as soon as it has shown its first step, then its second, and so on.
fn killed_at_each_step(url: &str, group: &[&Server], load: Option<Load>) {
    for (steps, target) in (1..).zip(group.iter().cycle().skip(1)) {
        let mut child = dlock(url, &to(target)).stdout(Stdio::piped()).spawn().unwrap();
        let shown = BufReader::new(child.stdout.take().unwrap()).lines().take(steps);
        let shown = Vec::from_iter(shown.map(Result::unwrap));
        child.kill().and_then(|()| child.wait()).unwrap();
        println!("killed at {:?}", shown.last());
        wait_for("one primary", || only_primary(group));
        Process::run(url, &to(target)).exits(0, "");
        assert_leads(target, group);
        load.iter().for_each(Load::await_grants);
        if shown.len() < steps {
            assert!(steps > 4 && shown[steps - 2].contains("is the primary"), "{shown:?}");
            break;
        }
    }
    load.map(Load::finish);
}

#[test]
fn under_sentinel_no_hold_is_lost() {
    let group = group();
    let sentinels = Sentinels::watch(&group[0], 2, 30_000);
    in_a_row("Sentinel", &service_url(&sentinels), &Vec::from_iter(&group));
}

#[test]
fn under_sentinel_a_second_run_finishes_the_first() {
    let group = group();
    let sentinels = Sentinels::watch(&group[0], 2, 30_000);
    let url = service_url(&sentinels);
    killed_at_each_step(&url, &Vec::from_iter(&group), Some(Load::start(&url)));
}

fn in_a_cluster(test: impl FnOnce(&str, &[&Server])) {
    // Failovers in a row have to wait for some of these time-outs.
    let config = "cluster-allow-replica-migration no\ncluster-node-timeout 4000";
    let cluster = Cluster::replicated(builder().config(config), 2, 2);
    let of_first = |it: &&Server| {
        it.port() == cluster.nodes[0].port()
            || it.conn().info("replication", "master_port")
                == Some(cluster.nodes[0].port().to_string())
    };
    test(&cluster.nodes[1].url(), &Vec::from_iter(cluster.nodes.iter().filter(of_first)));
}

#[test]
fn in_a_cluster_no_hold_is_lost() {
    in_a_cluster(|url, shard| in_a_row("Cluster", url, shard));
}

#[test]
fn in_a_cluster_a_second_run_finishes_the_first() {
    in_a_cluster(|url, shard| killed_at_each_step(url, shard, Some(Load::start(url))));
}

#[test]
fn with_no_manager_a_second_run_finishes_the_first_and_the_roles_outlast_a_restart() {
    let mut group = group();
    occupy(&group[0]);
    killed_at_each_step(&group[0].url(), &Vec::from_iter(&group), None);
    let old = group.iter().position(Server::is_primary).unwrap();
    Process::run(&group[0].url(), "failover").exits(0, "");
    group[old].restart();
    assert!(!group[old].is_primary());
    assert_eq!(holder(group.iter().find(|it| it.is_primary()).unwrap(), "owner"), "rival");
}

#[test]
fn a_failover_that_would_harm_changes_nothing() {
    let group = group();
    let url = group[0].url();
    group[0].conn().ok("ACL SETUSER app on >secret ~* +@all");
    Process::run(&url, &to(&group[1])).exits(1, "ACL users are missing or different on");
    let stranger = Server::start();
    Process::run(&url, &to(&stranger)).exits(1, "not in this deployment");
    Process::run(&stranger.url(), "failover").exits(1, "has no replica");
    let _sentinels = Sentinels::watch(&group[0], 2, 30_000);
    wait_until("the Sentinels to be seen", || count(&group[0], "sentinels") > 0);
    Process::run(&url, "failover").exits(1, "give their URL");
    assert_leads(&group[0], &Vec::from_iter(&group));
}
