//! A primary and its replicas, and what the failover tests ask of them.

use crate::support::Checks;
use dlock_harness::{Builder, Proxy, Reply, Server, wait_until};
use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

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
        Self::of(Server::builder().config(LONG_GRACE).config(config), replicas)
    }

    pub fn of(builder: Builder, replicas: usize) -> Self {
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

    /// Kills the primary, and promotes a replica that lacks nothing. That one is then the first.
    pub fn crash(&mut self) -> &Server {
        self.settle();
        self.primary.kill();
        // The last heartbeat may have reached only some.
        self.replicas.sort_by_cached_key(|replica| Reverse(last_offset(replica)));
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
    let (mut conn, count) = (primary.conn(), replicas.clone().into_iter().count());
    // Earlier releases have neither.
    for field in ["dlock_members", "dlock_confirmers"] {
        wait_until(field, || {
            conn.info("dlock", field).is_none_or(|it| it.parse::<usize>().unwrap() >= count)
        });
    }
    // The module has 100 ms to tell them of a change.
    let_run(primary, 250);
    replicas.into_iter().for_each(|replica| replica.catch_up_with(primary));
}

fn last_offset(replica: &Server) -> i64 {
    let mut conn = replica.conn();
    wait_until("the link to break", || {
        conn.info("replication", "master_link_status").as_deref() == Some("down")
    });
    conn.info_int("replication", "master_repl_offset")
}

/// Returns when the server's event loop has run for that long. It is for the module's time limits.
pub fn let_run(server: &Server, ms: u64) {
    // In a cluster of up to three shards, each primary serves one of these keys.
    let read = |tag| server.conn().call(&format!("XREAD BLOCK {ms} STREAMS {{{tag}}}nothing $"));
    assert!(["b", "a", "c"].into_iter().any(|tag| read(tag).is_null()));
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

#[track_caller]
pub fn wait_for_stat(server: &Server, name: &str, value: i64) {
    wait_until(&format!("dlock_{name} to be {value}"), || server.conn().stat(name) == value);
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
    let mut conn = server.conn();
    // With confirmed holds, it also needs a replica.
    wait_until("a grant", || {
        matches!(conn.call("DLOCK.ACQUIRE {b}new o 1000 IDEMPOTENT"), Reply::Int(_))
    });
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

/// The module's file of this kind, `state` or `holds`.
pub fn file(server: &Server, kind: &str) -> PathBuf {
    server.dir().join(format!("dlock-{}.{kind}", server.port()))
}

/// Makes a new server of this one, on a machine whose wall clock is wrong by that much.
pub fn replace_machine(server: &mut Server, clock_shift_ms: i64) {
    server.kill();
    ["state", "holds"].iter().for_each(|kind| drop(std::fs::remove_file(file(server, kind))));
    server.shift_clock(clock_shift_ms);
    server.restart();
}

/// Closes the links of the replicas and refuses new ones, where no proxy can stand between.
pub fn sever_replicas(primary: &Server) {
    primary.conn().expect("ACL SETUSER default -psync -sync\nCLIENT KILL TYPE replica");
}

/// `redis-cli --replica`, which reads the stream as a backup tool does.
pub struct BackupTool(Child);

impl BackupTool {
    pub fn attach(primary: &Server) -> Self {
        let online = || primary.conn().call("INFO replication").text().matches("=online").count();
        let (before, mut command) = (online(), Command::new("redis-cli"));
        command.args(["-p", &primary.port().to_string(), "--replica"]);
        let tool = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the tool to sync", || online() > before);
        tool
    }
}

impl Drop for BackupTool {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
