//! A primary and its replicas, and what the failover tests ask of them.

use crate::support::Checks;
use dlock_harness::{Proxy, Server, wait_until};

/// A grace that would outlast any test, so that only a proof can end it.
pub const LONG_GRACE: &str = "dlock.failover-grace-ms 600000";
/// With a time-out that no test reaches.
pub const CONFIRMED: &str = "dlock.confirm-replicas 1\ndlock.confirm-timeout-ms 600000";

pub struct Group {
    pub primary: Server,
    pub replicas: Vec<Server>,
    /// Each replica's way to the primary.
    pub links: Vec<Proxy>,
}

impl Group {
    /// Every server has [`LONG_GRACE`] and then `config`.
    pub fn start(replicas: usize, config: &str) -> Self {
        // A ping could reach one replica and not the other, and so put it ahead.
        let builder = Server::builder()
            .config("repl-ping-replica-period 55")
            .config(LONG_GRACE)
            .config(config);
        let primary = builder.clone().start();
        let links: Vec<_> = (0..replicas).map(|_| Proxy::to(primary.port())).collect();
        let replicas = links.iter().map(|link| builder.clone().start_replica_of(link.port()));
        let group = Self { primary, replicas: replicas.collect(), links };
        group.settle();
        group
    }

    pub fn settle(&self) {
        settle(&self.primary, &self.replicas);
    }

    /// Kills the primary and promotes the first replica, which is level with the others.
    pub fn crash(&mut self) -> &Server {
        self.settle();
        self.primary.kill();
        promote(&self.replicas[0])
    }

    /// `FAILOVER` to the first replica.
    pub fn hand_over(&self) -> &Server {
        hand_over(&self.primary, &self.replicas[0], "")
    }
}

/// Waits until the replicas have all that the primary has to tell them.
#[track_caller]
pub fn settle<'a>(primary: &Server, replicas: impl IntoIterator<Item = &'a Server> + Clone) {
    replicas.clone().into_iter().for_each(|replica| wait_until_online(primary, replica));
    // The module has 100 ms to tell them of a change.
    let_run(primary, 250);
    replicas.into_iter().for_each(|replica| replica.catch_up_with(primary));
}

/// Returns when the server's event loop has run for that long. It is for the module's time limits.
pub fn let_run(server: &Server, ms: u32) {
    server.conn().expect(&format!("XREAD BLOCK {ms} STREAMS {{b}}nothing $ => null"));
}

#[track_caller]
pub fn wait_until_online(primary: &Server, replica: &Server) {
    let online = format!("port={},state=online", replica.port());
    wait_until("a replica to be online", || {
        primary.conn().call("INFO replication").text().contains(&online)
    });
    replica.wait_for_link();
}

#[track_caller]
pub fn wait_for_replicas(primary: &Server, count: i64) {
    let mut conn = primary.conn();
    wait_until("the count of replicas", || {
        conn.info_int("replication", "connected_slaves") == count
    });
}

pub fn promote(replica: &Server) -> &Server {
    replica.conn().ok("REPLICAOF NO ONE");
    replica
}

#[track_caller]
pub fn follow(replica: &Server, primary: &Server) {
    replica.conn().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_until_online(primary, replica);
}

/// `FAILOVER`, until the old primary follows the new one.
#[track_caller]
pub fn hand_over<'a>(from: &Server, to: &'a Server, options: &str) -> &'a Server {
    from.conn().ok(&format!("FAILOVER TO 127.0.0.1 {} {options}", to.port()));
    wait_until_online(to, from);
    to
}

/// How many replicas have resynced from this server, `full` or `partial_ok`.
pub fn syncs(server: &Server, kind: &str) -> i64 {
    server.conn().info_int("stats", &format!("sync_{kind}"))
}

/// How often the server has run a command.
pub fn calls(server: &Server, command: &str) -> i64 {
    let stats = server.conn().info("commandstats", &format!("cmdstat_{command}"));
    stats.map_or(0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
}

/// The milliseconds left and the cause.
#[track_caller]
pub fn grace(server: &Server) -> (i64, String) {
    let reply = server.conn().expect("DLOCK.GRACE GET");
    (reply.field("left_ms").int(), reply.field("cause").text())
}

/// Asserts that most of a ten-minute grace is left.
#[track_caller]
pub fn assert_in_grace(server: &Server, cause: &str) {
    let (left, found) = grace(server);
    assert!((400_000..=600_000).contains(&left) && found == cause, "{left} ms of {found}");
}

/// Asserts that a ten-minute failover grace outlasts the second in which a proof would end it.
#[track_caller]
pub fn assert_grace_runs_on(server: &Server) {
    let_run(server, 1_100);
    assert_in_grace(server, "failover");
    let refusal = server.conn().call("DLOCK.ACQUIRE {b}new o 1000");
    assert!(matches!(refusal.code(), Some("GRACE" | "NOREPLICAS")), "{refusal:?}");
}

/// Waits for a proof to end the grace, and for a grant.
#[track_caller]
pub fn assert_grace_ends(server: &Server) {
    wait_until("the grace to end", || grace(server) == (0, "none".into()));
    server.conn().token("DLOCK.ACQUIRE {b}new o 1000");
    wait_for_proof_in_log(server);
}

#[track_caller]
pub fn wait_for_proof_in_log(server: &Server) {
    wait_until("the log line", || server.log().contains("the grace has ended"));
}

/// Adds a line to the file that the server reads at its next start.
pub fn add_config(server: &Server, line: &str) {
    let path = server.dir().join("redis.conf");
    let config = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, format!("{config}\n{line}\n")).unwrap();
}
