//! The steps of docs/upgrading.md.

use crate::clients::support::Process;
use dlock_harness::{Cluster, Conn, Reply, Server, wait_for, wait_until};

/// Sentinel closes connections as it goes, so this resends.
#[track_caller]
pub fn ask(server: &Server, line: &str) -> Reply {
    wait_for(line, || Conn::open(server.port()).ok()?.try_call(line).ok())
}

#[track_caller]
pub fn await_replica(primary: &Server, replica: &Server) {
    let shows = |server, text: &str| ask(server, "INFO replication").text().contains(text);
    wait_until("the replica to be online", || {
        shows(replica, "master_link_status:up")
            && shows(primary, &format!("port={},state=online", replica.port()))
    });
}

#[track_caller]
pub fn fail_over(url: &str, target: &Server) {
    Process::run(url, &format!("failover --to 127.0.0.1:{}", target.port())).exits(0, "");
}

/// Waits until every node has `primary` as the healthy primary of this many healthy replicas.
pub fn await_shard(cluster: &Cluster, primary: usize, replicas: usize) {
    let as_replica = format!("slave {}", cluster.id(primary));
    for node in &cluster.nodes {
        wait_until("the nodes to agree", || {
            let view = ask(node, "CLUSTER NODES").text();
            view.matches(&as_replica).count() == replicas
                && ["fail", "disconnected", "handshake"].iter().all(|word| !view.contains(word))
        });
    }
    cluster.wait_until_up();
}
