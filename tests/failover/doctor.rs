//! `DLOCK.DOCTOR`.

use crate::failover::group::Group;
use crate::support::{Checks, start};
use dlock_harness::{Cluster, Conn, Server, wait_until};

const NOTHING: &str = "DLOCK found nothing unsafe in this server's settings.";
const RESTART_GRACE: &str = "dlock.restart-grace-ms 45000";

fn findings(conn: &mut Conn) -> Vec<String> {
    conn.call("DLOCK.DOCTOR").items().iter().map(|line| line.text()).collect()
}

/// After `change`, the one finding has `words`. With no words, nothing is found.
#[track_caller]
fn after(conn: &mut Conn, change: &str, words: &str) {
    conn.expect(change);
    let (found, words) = (findings(conn), if words.is_empty() { NOTHING } else { words });
    assert!(found.len() == 1 && found[0].contains(words), "after {change}: {found:?}");
}

#[test]
fn one_server_needs_a_synced_aof_or_a_grace_above_its_leases() {
    let (server, mut conn) = start();
    after(&mut conn, "PING", "A restart could forget a lock");
    let finding = findings(&mut conn).remove(0);
    wait_until("the log to say the same", || server.log().contains(&finding));
    after(&mut conn, &format!("CONFIG SET {RESTART_GRACE}\nDLOCK.GRACE END"), "");
    after(&mut conn, "DLOCK.ACQUIRE k a 45000\nDLOCK.RELEASE k a", "");
    after(&mut conn, "DLOCK.ACQUIRE k a 10000\nDLOCK.RENEW k a 60000", "lease of 60000 ms");

    let server = Server::builder().config("appendonly yes\nappendfsync always").start();
    let mut conn = server.conn();
    after(&mut conn, "DLOCK.ACQUIRE k a 600000", "");
    after(&mut conn, "CONFIG SET no-appendfsync-on-rewrite yes", "A restart could forget");
    after(&mut conn, "CONFIG SET no-appendfsync-on-rewrite no appendfsync everysec", "A restart");
    after(&mut conn, "CONFIG SET appendfsync always", "");
    after(&mut conn, "ACL SETUSER default resetkeys", "Give that user ~* +@all");
}

#[test]
fn eviction_clocks_and_hidden_settings_are_found() {
    let server = Server::builder().config(RESTART_GRACE).clock_shift_ms(3_600_000).start();
    let mut conn = server.conn();
    after(&mut conn, "DLOCK.GRACE END\nCONFIG SET maxmemory-policy allkeys-lru", "");
    after(&mut conn, "CONFIG SET maxmemory 1gb", "can evict a lock");
    after(&mut conn, "CONFIG SET maxmemory-policy volatile-lru\nDLOCK.ACQUIRE k a 1", "");
    server.shift_clock(0);
    after(&mut conn, "PING", "ahead of the wall clock");

    for command in ["CONFIG", "ROLE"] {
        let renamed = format!("{RESTART_GRACE}\nrename-command {command} \"\"");
        after(&mut Server::builder().config(&renamed).start().conn(), "PING", "is renamed");
    }
}

#[test]
fn a_group_without_confirmed_holds_needs_its_conditions() {
    let group = Group::start(1, "dlock.failover-grace-ms 45000\ndlock.restart-grace-ms 1");
    for server in [&group.replicas[0], &group.primary] {
        let conn = &mut server.conn();
        after(conn, "CONFIG SET dlock.restart-grace-ms 600000\nDLOCK.GRACE END", "is cut off");
        after(conn, "CONFIG SET min-replicas-to-write 1", "is cut off");
        after(conn, "CONFIG SET min-replicas-max-lag 2", "");
        after(conn, "CONFIG SET dlock.failover-grace-ms 0", "above 11");
        after(conn, "CONFIG SET dlock.failover-grace-ms 45000", "");
    }
    let conn = &mut group.primary.conn();
    for (lease, words) in [(30_000, ""), (60_000, "dlock.failover-grace-ms above 71000")] {
        let acquire = format!("DLOCK.ACQUIRE k{lease} a {lease}");
        wait_until("a replica that is not late", || conn.call(&acquire).code().is_none());
        after(conn, "PING", words);
    }
    after(conn, "CONFIG SET dlock.confirm-replicas 1", "");
    group.settle();
    after(&mut group.replicas[0].conn(), "PING", "The primary has dlock.confirm-replicas 1");
}

#[test]
fn confirmed_holds_need_the_right_number_of_replicas_and_a_grace() {
    let group = Group::start(3, "");
    let conn = &mut group.primary.conn();
    conn.expect("CONFIG SET dlock.restart-grace-ms 600000");
    after(conn, "CONFIG SET dlock.confirm-replicas 1", "Set dlock.confirm-replicas to 2");
    after(conn, "CONFIG SET dlock.confirm-replicas 4", "connected replicas is 3");
    after(conn, "CONFIG SET dlock.confirm-replicas 2", "");
    after(conn, "CONFIG SET dlock.failover-grace-ms 0", "With no failover grace");
}

#[test]
fn a_cluster_counts_half_of_its_node_timeout() {
    let cluster = Cluster::start(Server::builder().config(RESTART_GRACE), 1, true);
    let conn = &mut cluster.nodes[0].conn();
    wait_until("the replica", || conn.call("ROLE").items()[2].items().len() == 1);
    after(conn, "DLOCK.GRACE END\nDLOCK.ACQUIRE k a 30000", "");
    after(conn, "CONFIG SET cluster-node-timeout 60000", "writes for 30000 ms more");
}
