//! The steps of docs/upgrading.md.

use dlock_harness::{Cluster, Conn, Reply, Sentinels, Server, wait_for, wait_until};

const SERVICE: &str = Sentinels::SERVICE;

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

/// Waits until every Sentinel has `replica` as a healthy one with this priority.
fn await_priority(sentinels: &Sentinels, replica: &Server, priority: &str) {
    let is_ready = |entry: &Reply| {
        entry.field("port").text() == replica.port().to_string()
            && *entry.field("slave-priority") == priority
            && *entry.field("flags") == "slave"
    };
    for node in &sentinels.nodes {
        wait_until("the Sentinels to see the priority", || {
            ask(node, &format!("SENTINEL REPLICAS {SERVICE}")).items().iter().any(is_ready)
        });
    }
}

pub fn fail_over(sentinels: &Sentinels, primary: &Server, target: &Server) {
    assert_eq!(ask(target, "CONFIG SET replica-priority 1"), "OK");
    await_priority(sentinels, target, "1");
    primary.conn().ok(&format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 5000", target.port()));
    wait_until("the promotion", || target.is_primary());
    sentinels.nodes[0].conn().ok(&format!("SENTINEL FAILOVER {SERVICE}"));
    for node in &sentinels.nodes {
        wait_until("the Sentinels to follow", || {
            let view = ask(node, &format!("SENTINEL MASTER {SERVICE}"));
            view.field("port").text() == target.port().to_string()
        });
    }
    assert_eq!(ask(target, "CONFIG SET replica-priority 100"), "OK");
    assert_eq!(ask(target, "CONFIG REWRITE"), "OK");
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
