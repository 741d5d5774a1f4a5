//! `DLOCK.DOCTOR`.

use crate::failover::group::Group;
use crate::support::{Checks, aof, start};
use dlock_harness::{Cluster, Conn, Server, wait_until};

const NOTHING: &str = "DLOCK found nothing unsafe in this server's settings.";

pub fn findings(conn: &mut Conn) -> Vec<String> {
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
fn stock_settings_are_safe_for_a_lease_of_any_length() {
    let (group, cluster) =
        (Group::of(Server::builder(), 1), Cluster::start(Server::builder(), 1, true));
    for primary in [&Server::start(), &group.primary, &cluster.nodes[0]] {
        after(&mut primary.conn(), "DLOCK.ACQUIRE k a 86400000", "");
    }
    after(&mut group.replicas[0].conn(), "PING", "");
}

#[test]
fn eviction_and_a_grace_of_0_are_found() {
    let (_server, mut conn) = start();
    after(&mut conn, "CONFIG SET maxmemory-policy allkeys-lru", "");
    after(&mut conn, "CONFIG SET maxmemory 1gb", "can evict a lock");
    after(&mut conn, "CONFIG SET maxmemory-policy volatile-lru", "");
    after(&mut conn, "CONFIG SET dlock.failover-grace-ms 0", "dlock.failover-grace-ms");
}

#[test]
fn hidden_commands_and_an_aof_that_drops_transactions_are_found() {
    for command in ["CONFIG", "ROLE"] {
        let renamed = format!("rename-command {command} \"\"");
        let server = Server::builder().config(&renamed).start();
        after(&mut server.conn(), "PING", "is renamed");
        let finding = findings(&mut server.conn()).remove(0);
        wait_until("the log to say the same", || server.log().contains(&finding));
    }
    let server = Server::builder().config(aof::ALWAYS).start();
    after(&mut server.conn(), "ACL SETUSER default resetkeys", "Give that user ~* +@all");
}

#[test]
fn confirmed_holds_need_the_right_number_of_replicas() {
    let group = Group::start(3, "");
    let conn = &mut group.primary.conn();
    after(conn, "CONFIG SET dlock.confirm-replicas 1", "Set dlock.confirm-replicas to 2");
    after(conn, "CONFIG SET dlock.confirm-replicas 4", "is 3");
    after(conn, "CONFIG SET dlock.confirm-replicas 2", "");
}

#[test]
fn a_replica_finds_that_its_primary_has_other_settings() {
    let group = Group::start(1, "");
    let mut conn = group.replicas[0].conn();
    for setting in ["dlock.confirm-replicas 1", "dlock.failover-grace-ms 90000"] {
        group.primary.conn().ok(&format!("CONFIG SET {setting}"));
        wait_until(setting, || findings(&mut conn).concat().contains(setting));
        after(&mut conn, &format!("CONFIG SET {setting}"), "");
    }
}
