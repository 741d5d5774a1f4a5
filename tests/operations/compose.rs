//! The nodes of deploy/docker/compose.yaml, with their own commands and files, on loopback.

use crate::support::*;
use dlock_harness::{Server, module_path, project_root, wait_until};
use std::fs;
use std::path::Path;
use std::time::Instant;

/// The harness appends the server binary and its own configuration. Only its address is used.
const START: &str = r#"REDIS_SERVER=$2 exec "$0" template.conf "$1" \
    "$(grep -E '^(port|bind) ' "$3")""#;

/// Starts each service in the file's order, and returns the servers and then the Sentinels.
fn up() -> (Vec<Server>, Vec<Server>) {
    let folder = project_root().join("deploy/docker");
    let compose = fs::read_to_string(folder.join("compose.yaml")).unwrap();
    let values = |key| compose.lines().filter_map(move |line| line.trim().strip_prefix(key));
    let module = format!("{:?}", module_path());
    let mut changes = vec![("/usr/local/lib/dlock/libdlock.so".to_owned(), module)];
    let (mut servers, mut sentinels) = (Vec::new(), Vec::new());
    for (command, address) in values("command: ").zip(values("ipv4_address: ")) {
        let localize = |text: String| {
            changes.iter().fold(text, |text, (there, here)| text.replace(there, here))
        };
        let words: Vec<_> = command.split('"').skip(1).step_by(2).collect();
        let name = Path::new(words[0]).strip_prefix("/usr/local/share/dlock").unwrap();
        let template = localize(fs::read_to_string(folder.join(name)).unwrap());
        let lines = localize(words[1..].join("\n"));
        for line in template.lines().chain(lines.lines()) {
            let dials = line.starts_with("replicaof") || line.starts_with("sentinel monitor");
            assert!(!dials || line.contains(" 127.0.0.1 "), "no service has this address: {line}");
        }
        let script = folder.join("dlock-node");
        let node = Server::builder()
            .wrapper(&["sh", "-c", START, script.to_str().unwrap(), &lines])
            .file("template.conf", template)
            .start();
        changes.push((format!("{address} 6379"), format!("127.0.0.1 {}", node.port())));
        if name == Path::new("sentinel.conf") {
            // The default periods make each step of a failover take seconds.
            node.conn().ok("SENTINEL DEBUG info-period 500 publish-period 200");
            sentinels.push(node);
        } else {
            servers.push(node);
        }
    }
    (servers, sentinels)
}

fn online_replicas(primary: &Server) -> usize {
    primary.conn().call("INFO replication").text().matches("state=online").count()
}

fn follows(replica: &Server, primary_port: u16) -> bool {
    let field = |name| replica.conn().info("replication", name);
    field("master_port") == Some(primary_port.to_string())
        && field("master_link_status").as_deref() == Some("up")
}

#[test]
fn a_hold_outlives_the_primary_and_every_node_restarts_in_its_new_role() {
    let (mut servers, mut sentinels) = up();
    assert_eq!((servers.len(), sentinels.len()), (3, 3));
    let primary_port = |sentinel: &Server| -> u16 {
        let address = sentinel.conn().call("SENTINEL GET-MASTER-ADDR-BY-NAME locks");
        address.items()[1].text().parse().unwrap()
    };
    wait_until("both replicas", || servers[0].conn().info_int("dlock", "dlock_confirmers") == 2);
    for sentinel in &sentinels {
        wait_until("the Sentinels to find everyone", || {
            let view = sentinel.conn().call("SENTINEL MASTER locks");
            *view.field("num-other-sentinels") == "2" && *view.field("num-slaves") == "2"
        });
    }

    let mut conn = servers[0].conn();
    let token = conn.token("DLOCK.ACQUIRE k alice 600000");
    servers[1..].iter().for_each(|replica| replica.catch_up_with(&servers[0]));

    let old = servers[0].port();
    servers[0].kill();
    wait_until("the failover", || sentinels.iter().all(|it| primary_port(it) != old));
    let new = primary_port(&sentinels[0]);
    let promoted = servers.iter().position(|server| server.port() == new).unwrap();
    let mut conn = servers[promoted].conn();
    let other = 3 - promoted;
    let promotion = Instant::now();
    wait_until("the other replica to follow", || online_replicas(&servers[promoted]) == 1);
    wait_until("the grace to end", || conn.info_int("dlock", "dlock_grace_left_ms") == 0);
    assert!(promotion.elapsed().as_secs() < 30, "confirmed holds must cut the grace of 45 s short");
    assert_eq!(conn.holds("k")[0].token, token);
    conn.expect("DLOCK.ACQUIRE k bob 30000 => null\nDLOCK.RELEASE k alice => 0");
    assert!(conn.token("DLOCK.ACQUIRE k bob 600000") > token);

    // Sentinel has rewritten these files, which must still load, and must not be made anew.
    for server in [other, promoted] {
        servers[server].restart();
    }
    assert_eq!(servers[promoted].conn().info("replication", "role").unwrap(), "master");
    wait_until("the hold to be put back", || servers[promoted].conn().call("EXISTS k") == 1);
    servers[promoted].conn().expect_lock("k", &["bob"], &[]);
    servers[0].restart();
    for replica in [0, other] {
        wait_until("a restarted server to follow", || follows(&servers[replica], new));
    }
    sentinels[0].restart();
    assert_eq!(primary_port(&sentinels[0]), new);
}
