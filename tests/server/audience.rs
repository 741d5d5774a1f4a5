//! A lone server builds no effects. Whoever starts to listen must still miss nothing.

use crate::support::{Checks, start};
use dlock_harness::{Conn, Server, wait_until};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Lets the cron run, as that is when the module finds that it is alone.
fn wait_for_cron(conn: &mut Conn) {
    conn.ok("CONFIG SET hz 500");
    let first = conn.info_int("server", "lru_clock");
    wait_until("a cron tick", || conn.info_int("server", "lru_clock") != first);
}

/// Grants, renews and nests without a break for as long as `change` takes.
fn under_load<T>(server: &Server, change: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut conn = server.conn();
            for _ in (0..100_000).take_while(|_| !done.load(Relaxed)) {
                let key = fastrand::u64(..);
                conn.expect(&format!(
                    "DLOCK.ACQUIRE {key} o 600000 => token
                     DLOCK.RENEW {key} o 900000 => 900000
                     DLOCK.REENTER {key} o => 2"
                ));
            }
        });
        let result = change();
        done.store(true, Relaxed);
        result
    })
}

fn digest(server: &Server) -> String {
    server.conn().call("DEBUG DIGEST").text()
}

#[test]
fn a_first_replica_misses_nothing_nor_does_one_after_the_backlog_has_gone() {
    for diskless in ["yes", "no"] {
        let (primary, mut conn) = start();
        conn.ok(&format!("CONFIG SET repl-diskless-sync {diskless} repl-backlog-ttl 1"));
        for _ in 0..2 {
            wait_until("no backlog", || conn.info_int("replication", "repl_backlog_active") == 0);
            wait_for_cron(&mut conn);
            // No tick comes to the rescue, so the snapshot alone must end the skipping.
            conn.ok("CONFIG SET hz 1");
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
    replica.conn().ok("CONFIG SET masterauth wrong");
    conn.expect("CLIENT KILL TYPE replica => 1");
    wait_for_cron(&mut conn);
    conn.expect("DLOCK.ACQUIRE k o 600000 => token");
    assert_eq!(replica.conn().call_args(&[b"CONFIG", b"SET", b"masterauth", b""]), "OK");
    replica.catch_up_with(&primary);
    assert_eq!(conn.info_int("stats", "sync_partial_ok"), 1);
    assert_eq!(digest(&replica), digest(&primary));
}

#[test]
fn an_aof_that_is_turned_on_misses_nothing() {
    let (mut server, mut conn) = start();
    wait_for_cron(&mut conn);
    under_load(&server, || {
        conn.ok("CONFIG SET hz 1 appendonly yes appendfsync always");
        wait_until("the rewrite", || conn.info_int("persistence", "aof_rewrite_in_progress") == 0);
    });
    let before = digest(&server);
    conn.ok("CONFIG REWRITE");
    server.restart();
    assert_eq!(digest(&server), before);
}

#[test]
fn changes_on_a_lone_server_count_toward_save_points() {
    let (_server, mut conn) = start();
    wait_for_cron(&mut conn);
    conn.expect("DLOCK.ACQUIRE k o 600000\nDLOCK.RENEW k o 600000\nDLOCK.RELEASE k o");
    assert_eq!(conn.info_int("persistence", "rdb_changes_since_last_save"), 3);
}
