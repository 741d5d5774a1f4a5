//! `dlock doctor`.

use crate::clients::support::*;
use dlock_harness::{Builder, Cluster, Sentinels, Server, wait_until};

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
fn a_stock_server_is_safe_and_its_own_hazards_are_passed_on() {
    let server = Server::start();
    assert!(Process::run(&server.url(), "doctor").exits(0, "").ends_with("nothing unsafe.\n"));
    server.conn().ok("CONFIG SET dlock.failover-grace-ms 0");
    let hazard = server.conn().call("DLOCK.DOCTOR").items()[0].text();
    let report = Process::run(&server.url(), "doctor").exits(1, "");
    assert!(report.contains(&format!("{}: {hazard}\n", name(&server))), "{report}");
}

#[test]
fn a_plain_group_is_found_from_any_member() {
    let primary = Server::start();
    let replica = replica_of(Server::builder(), &primary);
    let chained = replica_of(Server::builder(), &replica);
    let by_name = format!("redis://localhost:{}", replica.port());
    assert_eq!(doctor(&by_name, 0), (3, vec![]));
    let (_, hazards) = doctor(&format!("{} {by_name}", primary.url()), 1);
    assert!(hazards[0].contains("do not vote independently"), "{hazards:?}");
    chained.conn().ok("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru");
    finds_only(&primary.url(), &chained, "maxmemory-policy");
}

#[test]
fn a_server_without_the_module() {
    let primary = Server::builder().without_module().start();
    let replica = replica_of(Server::builder(), &primary);
    finds_only(&replica.url(), &primary, "module is not loaded");
}

#[test]
fn every_sentinel_is_asked_and_so_is_a_replica_that_only_they_know() {
    let primary = Server::start();
    let mut replicas = [(); 2].map(|()| replica_of(Server::builder(), &primary));
    let sentinels = Sentinels::watch(&primary, 2, 30_000);
    let url = url(sentinels.nodes[0].port(), "?sentinel=locks");
    assert_eq!(doctor(&url, 0), (6, vec![]));
    replicas[1].kill();
    wait_until("the link to go", || {
        primary.conn().info_int("replication", "connected_slaves") == 1
    });
    Process::run(&url, "doctor").exits(69, &name(&replicas[1]));
}

#[test]
fn every_node_of_a_cluster_is_asked_even_if_one_is_down() {
    let mut cluster = Cluster::start(Server::builder(), 2, true);
    let url = cluster.nodes[0].url();
    assert_eq!(doctor(&url, 0), (4, vec![]));
    cluster.nodes[3].conn().ok("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru");
    finds_only(&url, &cluster.nodes[3], "maxmemory-policy");
    cluster.nodes[2].kill();
    let (asked, hazards) = doctor(&url, 69);
    assert_eq!((asked, hazards.len()), (3, 1), "{hazards:?}");
}

#[test]
fn a_refused_question_is_no_clean_bill() {
    let server = Server::builder().config("user nurse on >pw +info +dlock.info +dlock.doctor");
    let server = server.start();
    let url = server.url().replace("//", "//nurse:pw@");
    doctor(&url, 0);
    server.conn().ok("ACL SETUSER nurse -dlock.doctor");
    assert!(Process::run(&url, "doctor").exits(69, "NOPERM").contains("not complete"));
}

#[test]
fn it_looks_ahead_to_the_next_failover() {
    let primary = Server::start();
    let replicas = [(); 2].map(|()| replica_of(Server::builder(), &primary));
    let sentinels = Sentinels::watch(&primary, 2, 30_000);
    let (url, mut conn) = (service_url(&sentinels), replicas[1].conn());
    let report = Process::run(&url, "doctor").exits(0, "");
    assert!(
        report.contains("about 30s until Sentinel acts, and then for a grace of 45s"),
        "{report}"
    );

    for server in [&primary, &replicas[0]] {
        server.conn().ok("ACL SETUSER app on >secret ~* +@all");
    }
    finds_only(
        &url,
        &replicas[1],
        "ACL users are missing here, or differ from the primary's: app.",
    );
    conn.ok("ACL SETUSER app on >secret ~* +@read");
    finds_only(&url, &replicas[1], ": app.");
    conn.ok("ACL SETUSER app reset on >secret ~* +@all");
    for server in [&primary, &replicas[0]] {
        server.conn().ok("ACL SETUSER app reset on >secret ~* +@all");
    }

    conn.ok("CONFIG SET replica-priority 50");
    finds_only(&url, &primary, "unequal values of replica-priority");
    conn.ok("CONFIG SET replica-priority 1000000100");
    finds_only(&url, &replicas[1], "interrupted `dlock failover`");
    conn.ok("CONFIG SET replica-priority 100");

    let trial = replicas[1].dir().join(format!("dlock-{}.trial", replicas[1].port()));
    // Even root cannot write a file that is a folder.
    std::fs::create_dir(&trial).unwrap();
    finds_only(&url, &replicas[1], "cannot write its files");
}

#[test]
fn a_replica_that_is_no_member_is_a_hazard() {
    let primary = Server::start();
    let link = dlock_harness::Proxy::to(primary.port());
    let _replica = Server::builder().start_replica_of(link.port());
    wait_until("the replica to join", || count(&primary, "members") == 1);
    link.stall();
    wait_until("the replica to be dropped", || count(&primary, "members") == 0);
    finds_only(&primary.url(), &primary, "cannot keep up");
}
