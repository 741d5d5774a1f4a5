//! `dlock status` in clusters that do not say plainly where their nodes are.

use crate::clients::support::*;
use dlock_harness::{Cluster, Flavor, Server, wait_until};

/// One for each of two shards.
const KEYS: [&str; 2] = ["a", "b"];

fn lock_each_shard(cluster: &Cluster) {
    for (key, node) in KEYS.iter().zip(cluster.nodes.iter().rev()) {
        node.conn().call(&format!("DLOCK.ACQUIRE {key} ann 600000")).int();
    }
}

#[track_caller]
fn lists_each_lock_once(url: &str) {
    let table = Process::run(url, "status").exits(0, "");
    assert_eq!(rows(&table).iter().map(|row| row[0]).collect::<Vec<_>>(), KEYS);
}

#[cfg(target_os = "linux")]
#[test]
fn nodes_with_no_name_on_the_same_port_of_two_hosts() {
    let cluster = Cluster::start(Server::builder(), 2, false);
    lock_each_shard(&cluster);
    let prefer = |kind: &str| {
        let order = format!("CONFIG SET cluster-preferred-endpoint-type {kind}");
        cluster.nodes[0].conn().ok(&order);
    };
    let (url, port) = (cluster.nodes[0].url(), cluster.nodes[0].port());
    for kind in ["hostname", "unknown-endpoint"] {
        prefer(kind);
        lists_each_lock_once(&url);
    }

    // The second node moves to another host, and the first one is told of it.
    let mut mover = cluster.nodes[1].conn();
    mover.ok("CONFIG SET bind 127.0.0.2 cluster-announce-ip 127.0.0.2");
    mover.ok(&format!("CONFIG SET port {port} cluster-announce-port {port}"));
    cluster.nodes[0].conn().ok("CONFIG SET cluster-node-timeout 5000");
    wait_until("the new address", || {
        let view = cluster.nodes[0].conn().call("CLUSTER NODES").text();
        view.contains(&format!("127.0.0.2:{port}@"))
    });
    Process::run(&url, "status").exits(69, "two nodes seem to be at");
    prefer("hostname");
    lists_each_lock_once(&url);
}

#[test]
fn tls_for_clients_alone_lists_every_lock_or_fails() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let builder = Server::builder()
        .file("cert", identity.cert.pem())
        .file("key", identity.signing_key.serialize_pem())
        .config("tls-cert-file cert\ntls-key-file key\ntls-auth-clients no");
    let cluster = Cluster::start(builder, 2, false);
    lock_each_shard(&cluster);
    // A server that is gone keeps its port reserved.
    let mut spares = [(); 2].map(|()| Server::builder().without_module().start());
    spares.iter_mut().for_each(Server::kill);
    let ports = spares.each_ref().map(Server::port);
    for (node, port) in cluster.nodes.iter().zip(ports) {
        node.conn().ok(&format!("CONFIG SET tls-port {port}"));
    }
    let dir = cluster.nodes[0].dir().display();
    let url = format!("rediss://127.0.0.1:{}?cacert={dir}/cert", ports[0]);
    if cluster.nodes[0].flavor() == Flavor::Redis(7, 0) {
        // It tells nobody of these ports.
        Process::run(&url, "status").exits(69, "knows no tls-port");
        return;
    }
    wait_until("the ports to be known", || {
        let shards = cluster.nodes[0].conn().call("CLUSTER SHARDS");
        format!("{shards:?}").matches("tls-port").count() == 2
    });
    lists_each_lock_once(&url);
}
