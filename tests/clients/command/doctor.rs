//! `dlock doctor`.

use crate::clients::support::*;
use dlock_harness::{Builder, Cluster, Sentinels, Server, wait_until};

/// Settings in which no server finds a hazard by itself.
fn safe() -> Builder {
    Server::builder()
        .config("appendonly yes\nappendfsync always")
        .config("min-replicas-to-write 1\nmin-replicas-max-lag 2")
}

fn name(server: &Server) -> String {
    format!("127.0.0.1:{}", server.port())
}

fn replica_of(builder: Builder, primary: &Server) -> Server {
    let replica = builder.start_replica_of(primary.port());
    let online = format!("port={},state=online", replica.port());
    wait_until("the replica", || primary.conn().call("INFO replication").text().contains(&online));
    replica
}

/// Checks the status, and returns how many servers were asked and the hazards.
#[track_caller]
fn doctor(url: &str, status: i32) -> (usize, Vec<String>) {
    let report = parse(&Process::run(url, "doctor --json").exits(status, ""));
    let list = |name: &str| report[name].as_array().unwrap();
    assert_eq!(list("failures").is_empty(), status != 69, "{report}");
    let describe = |hazard: &serde_json::Value| {
        ["server", "text"].map(|field| hazard[field].as_str().unwrap()).join(": ")
    };
    (list("servers").len(), list("hazards").iter().map(describe).collect())
}

#[track_caller]
fn finds_only(url: &str, server: &Server, words: &str) {
    let (_, hazards) = doctor(url, 1);
    assert_eq!(hazards.len(), 1, "{hazards:?}");
    assert!(hazards[0].starts_with(&name(server)) && hazards[0].contains(words), "{hazards:?}");
}

#[test]
fn a_server_s_own_hazards_are_passed_on() {
    let server = Server::start();
    let hazard = server.conn().call("DLOCK.DOCTOR").items()[0].text();
    let report = Process::run(&server.url(), "doctor").exits(1, "");
    assert!(report.contains(&format!("{}: {hazard}\n", name(&server))), "{report}");
    server.conn().ok("CONFIG SET appendonly yes appendfsync always");
    assert!(Process::run(&server.url(), "doctor").exits(0, "").ends_with("nothing unsafe.\n"));
}

#[test]
fn a_plain_group_is_found_from_any_member_and_compared() {
    let primary = safe().start();
    let replica = replica_of(safe(), &primary);
    let by_name = format!("redis://localhost:{}", replica.port());
    assert_eq!(doctor(&by_name, 0), (2, vec![]));
    let (_, hazards) = doctor(&format!("{} {by_name}", primary.url()), 1);
    assert!(hazards[0].contains("do not vote independently"), "{hazards:?}");
    replica.conn().ok("CONFIG SET dlock.failover-grace-ms 90000");
    finds_only(&primary.url(), &replica, r#"dlock.failover-grace-ms is "90000" here and "45000""#);
}

#[test]
fn replicas_of_replicas_count() {
    let builder = || safe().config("dlock.confirm-replicas 1");
    let primary = builder().start();
    let replicas = [(); 2].map(|()| replica_of(builder(), &primary));
    assert_eq!(doctor(&primary.url(), 0), (3, vec![]));
    let _third = replica_of(builder(), &replicas[0]);
    finds_only(&primary.url(), &primary, "With 3 replicas, counting replicas of replicas");
}

#[test]
fn clocks_that_are_apart() {
    let primary = safe().start();
    let replica = replica_of(safe().clock_shift_ms(0), &primary);
    doctor(&primary.url(), 0);
    replica.shift_clock(3_000);
    finds_only(&primary.url(), &replica, &format!("ms ahead of that of {}", name(&primary)));
}

#[test]
fn a_server_without_the_module() {
    let primary = safe().without_module().start();
    let replica = replica_of(safe(), &primary);
    finds_only(&replica.url(), &primary, "module is not loaded");
}

#[test]
fn every_sentinel_is_asked_and_so_is_a_replica_that_only_they_know() {
    let primary = safe().start();
    let mut replicas = [(); 2].map(|()| replica_of(safe(), &primary));
    let sentinels = Sentinels::watch(&primary, 2, 30_000);
    let url = url(sentinels.nodes[0].port(), "?sentinel=locks");
    assert_eq!(doctor(&url, 0), (6, vec![]));
    sentinels.nodes[2].conn().ok("SENTINEL SET locks down-after-milliseconds 4999");
    finds_only(&url, &sentinels.nodes[2], "down-after-milliseconds is 4999");

    for server in replicas.iter().chain([&primary]) {
        server.conn().ok("CONFIG SET dlock.confirm-replicas 1");
    }
    wait_until("confirmed holds to make it safe", || {
        dlock(&url, "doctor").output().unwrap().status.success()
    });
    replicas[1].kill();
    wait_until("the link to go", || {
        primary.conn().info_int("replication", "connected_slaves") == 1
    });
    Process::run(&url, "doctor").exits(69, &name(&replicas[1]));
}

#[test]
fn a_cluster_is_compared_shard_by_shard() {
    let mut cluster = Cluster::start(safe(), 2, true);
    let url = cluster.nodes[0].url();
    assert_eq!(doctor(&url, 0), (4, vec![]));
    let change = "CONFIG SET dlock.max-waiters 5";
    cluster.nodes[1].conn().ok(change);
    finds_only(&url, &cluster.nodes[3], &format!("\"5\" on {}", name(&cluster.nodes[1])));
    cluster.nodes[2].kill();
    let (asked, hazards) = doctor(&url, 69);
    assert!(asked == 3 && hazards.iter().any(|hazard| hazard.contains("max-waiters")));
}

#[test]
fn a_refused_question_is_no_clean_bill() {
    let rights = "+info +time +config|get +dlock.info +dlock.doctor";
    let server = safe().config(&format!("user nurse on >pw {rights}")).start();
    let url = server.url().replace("//", "//nurse:pw@");
    doctor(&url, 0);
    server.conn().ok("ACL SETUSER nurse -config|get");
    assert!(Process::run(&url, "doctor").exits(69, "NOPERM").contains("not complete"));
}
