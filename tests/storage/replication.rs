//! Replicas reach the primary's state without deciding anything.

use crate::support::workload::Snapshot;
use crate::support::{Checks, Messages, blocked, digest, start, under_load};
use crate::support::{sample, workload};
use dlock_harness::{Conn, Server, wait_until};

fn replica_of(primary: &Server, config: &str) -> Server {
    Server::builder().config(config).start_replica_of(primary.port())
}

/// Also waits for the replica's first acknowledgement, before which no stream is sent.
fn pair(replica_config: &str) -> (Server, Server, Conn) {
    let (primary, mut conn) = start();
    let replica = replica_of(&primary, replica_config);
    conn.expect("SET text v\nDEL text\nWAIT 1 0 => 1");
    (primary, replica, conn)
}

/// Keeps a replica away until its `masterauth` is cleared.
fn lock_out(primary: &Server, replica: &Server) {
    replica.conn().ok("CONFIG SET masterauth wrong");
    primary.conn().expect("CLIENT KILL TYPE replica => 1");
    // Clearing the password in the middle of a handshake would confuse the replica.
    wait_until("the replica to be refused", || replica.log().contains("Unable to AUTH"));
}

#[test]
fn holds_reach_a_replica_whole_by_stream_and_by_sync() {
    let (primary, streamed, mut conn) = pair("");
    let tokens = sample::create(&mut conn);
    let synced = ["disabled", "swapdb"]
        .map(|load| replica_of(&primary, &format!("repl-diskless-load {load}")));
    streamed.catch_up_with(&primary);
    for replica in synced.iter().chain([&streamed]) {
        let mut conn = replica.conn();
        conn.ok("REPLICAOF NO ONE");
        conn.ok("CONFIG SET dlock.failover-grace-ms 0");
        sample::assert_whole(&mut conn, &tokens, 0);
    }
}

#[test]
fn every_kind_of_replica_matches_after_a_random_workload() {
    let (primary, mut first, _conn) = pair("appendonly yes\nappendfsync no");
    let chained = replica_of(&first, "");
    workload::run(&primary, 2);
    let late = replica_of(&primary, "");
    for seed in 3..6 {
        workload::run(&primary, seed);
        let snapshot = Snapshot::of(&primary);
        for replica in [&first, &chained, &late] {
            replica.catch_up_with(&primary);
            snapshot.assert_matches(replica);
        }
    }

    // With its primary gone, the replica has only its own AOF to start from.
    let snapshot = Snapshot::of(&primary);
    let mut conn = first.conn();
    wait_until("the replica's AOF", || {
        ["aof_rewrite_in_progress", "aof_rewrite_scheduled", "aof_buffer_length"]
            .iter()
            .all(|field| conn.info_int("persistence", field) == 0)
    });
    drop(primary);
    first.restart();
    snapshot.assert_matches(&first);
}

#[test]
fn a_full_sync_replaces_the_locks_that_a_server_had() {
    let (primary, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k0 a 600000");
    let (replica, mut own) = start();
    own.expect("DLOCK.ACQUIRE k0 b 600000\nDLOCK.ACQUIRE k1 b 600000");
    own.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    replica.catch_up_with(&primary);
    Snapshot::of(&primary).assert_matches(&replica);
}

#[test]
fn a_replica_answers_only_info_and_has_no_queues_or_events() {
    let (primary, replica, mut conn) = pair("");
    let mut events = Messages::events(&replica);
    conn.expect(
        "DLOCK.ACQUIRE k gone 1
         DLOCK.ACQUIRE k released 600000 WAIT 600000
         DLOCK.RELEASE k released
         DLOCK.ACQUIRE k broken 600000
         DEL k
         DLOCK.ACQUIRE k a 600000
         DLOCK.ACQUIRE k b 600000 QUEUE 600000 ch",
    );
    replica.catch_up_with(&primary);
    let mut reader = replica.conn();
    reader.expect(
        "DLOCK.ACQUIRE free a 600000 => -READONLY
         DLOCK.REENTER k a => -READONLY
         DLOCK.RENEW k a 600000 => -READONLY
         DLOCK.RELEASE k a => -READONLY
         DLOCK.CANCEL k b => -READONLY
         DLOCK.CHECK k a => -READONLY",
    );
    reader.expect_lock("k", &["a"], &[]);
    events.expect(&[]);
}

#[test]
fn a_replica_removes_an_ended_hold_only_when_its_primary_does() {
    let (primary, replica, mut conn) = pair("");
    conn.expect("DLOCK.ACQUIRE k a 1000\nWAIT 1 0 => 1");
    primary.freeze();
    let mut reader = replica.conn();
    reader.expect("DEBUG SLEEP 1.05\nDLOCK.INFO k\nPING\nPING\nEXISTS k => 1");
    primary.thaw();
    reader.wait_until_gone("k");
}

#[test]
fn the_servers_own_renewals_reach_the_replica() {
    let (_primary, replica, mut conn) = pair("");
    conn.token("DLOCK.ACQUIRE k a 1000 MAXHOLD 600000 AUTORENEW");
    let mut reader = replica.conn();
    wait_until("the replica's hold to outlive its first lease", || {
        reader.holds("k").iter().any(|hold| hold.held_ms > 1_000 && hold.ttl_ms > 1)
    });
}

/// On a frozen replica `WAIT` must come up short, and on a running one it must deliver the hold.
#[test]
fn redis_wait_covers_a_grant_a_resend_and_a_renewal() {
    let (primary, replica, mut conn) = pair("");
    for (line, blocks) in [
        ("DLOCK.ACQUIRE k a 600000", false),
        ("DLOCK.ACQUIRE k a 1 IDEMPOTENT", false),
        ("DLOCK.RENEW k a 1", false),
        ("DLOCK.ACQUIRE k b 600000 WAIT 600000", true),
    ] {
        println!("{line}");
        replica.freeze();
        let mut holder = if blocks { blocked(&primary, line) } else { primary.conn() };
        if blocks {
            conn.expect("DLOCK.RELEASE k a => 0");
        } else {
            holder.send(line);
        }
        assert!(holder.recv().int() > 0);
        holder.expect("WAIT 1 1 => 0");
        replica.thaw();
        holder.expect("WAIT 1 0 => 1");
        assert_eq!(replica.conn().holds("k")[0].token, conn.holds("k")[0].token);
    }
}

/// The payload of the first `DLOCK.APPLY k payload` in a server's AOF.
fn logged_payload(server: &Server) -> Vec<u8> {
    let aof = std::fs::read(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    let marker = b"DLOCK.APPLY\r\n$1\r\nk\r\n$";
    let at = aof.windows(marker.len()).position(|bytes| bytes.eq_ignore_ascii_case(marker));
    let rest = &aof[at.expect("the AOF has the grant") + marker.len()..];
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let length: usize = String::from_utf8_lossy(&rest[..digits]).parse().unwrap();
    rest[digits + 2..][..length].to_vec()
}

#[test]
fn no_ordinary_client_can_send_the_internal_commands() {
    let source = Server::builder().config("appendonly yes").start();
    source.conn().expect("DLOCK.ACQUIRE k a 600000");
    let payload = logged_payload(&source);
    let (primary, replica, _conn) = pair("replica-read-only no");
    for server in [&primary, &replica] {
        let mut conn = server.conn();
        let apply: &[&[u8]] = &[b"DLOCK.APPLY", b"k", &payload];
        for command in [apply, &[b"DLOCK.HEARTBEAT", &payload], &[b"DLOCK.PROBE"]] {
            let direct = conn.call_args(command);
            let script: [&[u8]; 3] = [b"EVAL", b"return redis.pcall(unpack(ARGV))", b"0"];
            let scripted = conn.call_args(&[&script, command].concat());
            conn.ok("MULTI");
            assert_eq!(conn.call_args(command), "QUEUED");
            let queued = conn.call("EXEC").items()[0].clone();
            for reply in [direct, scripted, queued] {
                assert_eq!(reply.code(), Some("ERR"), "{reply:?}");
            }
        }
        conn.expect("DBSIZE => 0");
    }
}

#[test]
fn a_diskless_load_swaps_in_the_primarys_locks_and_drops_the_old_ones() {
    let primary = Server::builder().config("repl-backlog-size 16kb").start();
    let mut conn = primary.conn();
    conn.expect(
        "DLOCK.ACQUIRE kept a 600000\nDLOCK.ACQUIRE passed a 600000\nDLOCK.ACQUIRE gone a 600000",
    );
    let replica =
        Server::builder().config("repl-diskless-load swapdb\ndlock.failover-grace-ms 0").start();
    let mut own = replica.conn();
    own.expect("DLOCK.ACQUIRE kept own 600000\nDLOCK.ACQUIRE own own 600000");
    let expect_sync = |count: usize, holds: i64| {
        replica.catch_up_with(&primary);
        assert_eq!(replica.log().matches("to parser").count(), count, "diskless loads");
        assert_eq!(digest(&replica), digest(&primary));
        wait_until("the old holds to go", || replica.conn().stat("holds") == holds);
    };
    own.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    expect_sync(1, 3);

    // With the same primary, the replica goes on serving its old locks while it loads.
    lock_out(&primary, &replica);
    conn.expect(
        "DLOCK.RELEASE gone a => 0
         DLOCK.RELEASE passed a => 0
         DLOCK.ACQUIRE passed b 600000 => token",
    );
    conn.pipeline((0..1_000).map(|_| format!("SET overflow {}", "v".repeat(1_000))));
    assert_eq!(own.call_args(&[b"CONFIG", b"SET", b"masterauth", b""]), "OK");
    expect_sync(2, 2);

    // The timer must know the locks that were swapped in.
    conn.token("DLOCK.ACQUIRE short a 1000");
    replica.catch_up_with(&primary);
    own.expect("REPLICAOF NO ONE\nDLOCK.ACQUIRE kept b 1000 => null\nDLOCK.RELEASE passed b => 0");
    own.wait_until_gone("short");
    assert_eq!(own.stat("holds"), 1);
}

#[test]
fn renamed_locks_leave_nothing_behind_on_a_replica() {
    const MANY: i64 = 20_000;
    let (primary, replica, mut conn) = pair("repl-backlog-size 16kb");
    conn.ok(&format!("CONFIG SET {}", crate::support::ALL_LEASES_ORDINARY));
    let mut reader = replica.conn();
    let before = reader.info_int("memory", "used_memory");
    for line in ["DLOCK.ACQUIRE old:# o 600000", "RENAME old:# new:#", "DLOCK.RELEASE new:# o"] {
        conn.pipeline((0..MANY).map(|n| line.replace('#', &n.to_string())));
    }
    assert_eq!(conn.stat("releases"), MANY);
    replica.catch_up_with(&primary);
    reader.expect("DBSIZE => 0");
    wait_until("the replica's memory to come back", || {
        reader.info_int("memory", "used_memory") - before < MANY * 30
    });
    assert_eq!(reader.stat("holds"), 0);
}

#[test]
fn a_first_replica_misses_nothing_nor_does_one_after_the_backlog_has_gone() {
    for diskless in ["yes", "no"] {
        let (primary, mut conn) = start();
        conn.ok(&format!("CONFIG SET repl-diskless-sync {diskless} repl-backlog-ttl 1"));
        for _ in 0..2 {
            wait_until("no backlog", || conn.info_int("replication", "repl_backlog_active") == 0);
            let replica =
                under_load(&primary, || Server::builder().start_replica_of(primary.port()));
            replica.catch_up_with(&primary);
            assert_eq!(digest(&replica), digest(&primary));
        }
    }
}

#[test]
fn a_replica_that_is_away_misses_nothing() {
    let (primary, mut conn) = start();
    let replica = Server::builder().start_replica_of(primary.port());
    lock_out(&primary, &replica);
    conn.expect("DLOCK.ACQUIRE k o 600000 => token");
    assert_eq!(replica.conn().call_args(&[b"CONFIG", b"SET", b"masterauth", b""]), "OK");
    replica.catch_up_with(&primary);
    assert_eq!(conn.info_int("stats", "sync_partial_ok"), 1);
    assert_eq!(digest(&replica), digest(&primary));
}
