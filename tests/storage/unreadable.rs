//! A record in the AOF or from a primary that cannot be read may be a grant, so the lock is kept.

use crate::support::Checks;
use crate::support::aof::{self, Command};
use dlock_harness::{Conn, Playback, Server};

const YEAR_MS: i64 = 365 * 86_400_000;

/// The record of a grant of `k`.
fn grant(owner: &str, options: &str) -> Command {
    let source = Server::builder().config(aof::ALWAYS).start();
    source.conn().token(&format!("DLOCK.ACQUIRE k {owner} 600000 {options}"));
    aof::commands(&source).remove(0)
}

fn newer_grant() -> Command {
    let mut command = grant("a", "");
    command[2][0] += 100;
    command
}

fn load(commands: &[&Command]) -> Server {
    Server::builder().config(aof::ALWAYS).file("appendonly.aof", aof::encode(commands)).start()
}

#[track_caller]
fn assert_placeholder(conn: &mut Conn) {
    conn.expect_lock("k", &["dlock:unreadable"], &[]);
    assert_eq!(*conn.call("DLOCK.INFO k").field("mode"), "exclusive");
    let left = conn.holds("k")[0].ttl_ms;
    assert!((YEAR_MS - 600_000..=YEAR_MS).contains(&left), "{left} ms are left");
}

#[track_caller]
fn assert_withheld(conn: &mut Conn) {
    conn.expect("DLOCK.ACQUIRE k b 1000 => null\nDLOCK.ACQUIRE k b 1000 SHARED => null");
    assert_placeholder(conn);
}

#[test]
fn a_newer_or_cut_record_in_the_aof_keeps_the_lock_until_it_is_deleted() {
    let mut cut = grant("a", "");
    cut[2].truncate(20);
    for command in [newer_grant(), cut] {
        let mut server = load(&[&command]);
        assert_withheld(&mut server.conn());
        assert!(server.log().contains("cannot be read"));
        server.conn().expect("DEL k => 1\nDLOCK.ACQUIRE k b 600000 => token");
        server.restart();
        server.conn().expect_lock("k", &["b"], &[]);
    }
}

#[test]
fn the_placeholder_survives_a_rewrite_and_a_restart() {
    for preamble in ["yes", "no"] {
        let mut server = load(&[&newer_grant()]);
        server.conn().ok(&format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
        aof::rewrite(&mut server.conn());
        server.restart();
        assert_withheld(&mut server.conn());
    }
}

#[test]
fn only_an_exclusive_record_replaces_the_placeholder() {
    let (newer, shared) = (newer_grant(), grant("reader", "SHARED"));
    assert_withheld(&mut load(&[&newer, &shared]).conn());
    load(&[&newer, &shared, &grant("writer", "")]).conn().expect_lock("k", &["writer"], &[]);
}

#[test]
fn a_replica_keeps_a_lock_whose_record_it_cannot_read() {
    let mut playback = Playback::to(Server::builder().config("dlock.failover-grace-ms 0"));
    let mut conn = playback.replica.conn();
    playback.play(&aof::encode(&[&newer_grant(), &grant("reader", "SHARED")]));
    assert_placeholder(&mut conn);
    assert!(playback.replica.log().contains("cannot be read"));
    playback.play(&aof::encode(&[&grant("writer", "")]));
    conn.expect_lock("k", &["writer"], &[]);

    playback.play(&aof::encode(&[&newer_grant()]));
    conn.ok("REPLICAOF NO ONE");
    assert_withheld(&mut conn);
}
