//! The grace when Sentinel or a cluster does the promoting, and holds that end close to it.

use crate::failover::group::*;
use crate::support::Checks;
use crate::support::aof;
use dlock_harness::{
    Cluster, Conn, Flavor, Playback, Reply, Sentinels, Server, wait_for, wait_until,
};
use std::time::{Duration, Instant};

fn service(replicas: usize, config: &str, down_after_ms: u64) -> (Server, Vec<Server>, Sentinels) {
    let builder = Server::builder().config(config);
    let primary = builder.clone().start();
    let replicas: Vec<_> =
        (0..replicas).map(|_| builder.clone().start_replica_of(primary.port())).collect();
    let sentinels = Sentinels::watch(&primary, replicas.len(), down_after_ms);
    settle(&primary, &replicas);
    (primary, replicas, sentinels)
}

/// Sentinel closes connections as it goes, so each call has its own and may fail.
fn acquire(server: &Server, key: &str, lease_ms: u32) -> Option<Reply> {
    let line = format!("DLOCK.ACQUIRE {key} o {lease_ms} IDEMPOTENT");
    Conn::open(server.port()).ok()?.try_call(&line).ok()
}

fn is_granted(server: &Server, key: &str, lease_ms: u32) -> Option<bool> {
    acquire(server, key, lease_ms).map(|reply| matches!(reply, Reply::Int(_)))
}

/// Waits until one of these is promoted, and then until it grants.
fn first_to_grant(candidates: &[Server]) -> &Server {
    let is_primary = |server: &&Server| {
        server.conn().try_call("ROLE").is_ok_and(|role| role.items()[0] == "master")
    };
    let heir = wait_for("a promotion", || candidates.iter().find(is_primary));
    let promoted = Instant::now();
    wait_until("a grant", || is_granted(heir, "{b}first", 1_000) == Some(true));
    println!("the first grant came {:?} after the promotion", promoted.elapsed());
    heir
}

#[test]
fn sentinel_replaces_a_dead_primary_with_no_grace_if_holds_are_confirmed() {
    let (mut primary, replicas, _sentinels) =
        service(2, &format!("{LONG_GRACE}\n{CONFIRMED}"), 1_500);
    primary.conn().token("DLOCK.ACQUIRE k holder 3600000");
    primary.kill();
    let heir = first_to_grant(&replicas);
    assert_eq!(wait_for("a reply", || acquire(heir, "k", 1_000)), Reply::Null);
}

#[test]
fn a_planned_failover_under_sentinel_leaves_no_grace() {
    let (primary, replicas, sentinels) = service(1, LONG_GRACE, 30_000);
    primary.conn().token("DLOCK.ACQUIRE k holder 600000");
    let order = format!("SENTINEL FAILOVER {}", Sentinels::SERVICE);
    // The manual has one command for Valkey 9, and two for other servers.
    let order = if primary.flavor() >= Flavor::Valkey(9, 0) {
        order + " COORDINATED"
    } else {
        // A Sentinel undoes a promotion that it has not made, after four of these periods.
        sentinels.nodes.iter().for_each(|it| it.conn().ok("SENTINEL DEBUG publish-period 2000"));
        hand_over(&primary, &replicas[0], "");
        order
    };
    wait_until("a replica fit for promotion", || sentinels.nodes[0].conn().call(&order) == "OK");
    wait_until("the Sentinel to follow", || sentinels.primary_port() == replicas[0].port());
    let heir = first_to_grant(&replicas);
    wait_for_proof_in_log(heir);
    assert_eq!(wait_for("a reply", || acquire(heir, "k", 1_000)), Reply::Null);
}

#[test]
fn the_default_grace_covers_a_client_that_stays_on_the_old_primary() {
    let (primary, replicas, sentinels) = service(1, "", 30_000);
    // The defaults, with which the old primary goes on for longest.
    for node in &sentinels.nodes {
        node.conn().ok(
            "SENTINEL DEBUG info-period 10000 publish-period 2000 ping-period 1000 ask-period 1000",
        );
    }
    sentinels.fail_over();
    let (promoted, mut last_grant) = (Instant::now(), None);
    wait_until("the demotion", || {
        let sent = Instant::now();
        let granted = is_granted(&primary, "k", 30_000);
        last_grant = granted.filter(|&granted| granted).map(|_| sent).or(last_grant);
        granted == Some(false)
    });
    let last_grant = last_grant.expect("the old primary went on granting");
    println!("the old primary granted for {:?}", last_grant - promoted);
    let left = Duration::from_millis(grace(&replicas[0]).0 as u64);
    assert!(Instant::now() + left > last_grant + Duration::from_secs(30));
}

/// The key `b` belongs to node 0, whose replica is node `shards`.
fn cluster(shards: usize, config: &str) -> Cluster {
    let builder = Server::builder().config("cluster-allow-replica-migration no");
    let cluster = Cluster::start(builder.config(LONG_GRACE).config(config), shards, true);
    settle(&cluster.nodes[0], [&cluster.nodes[shards]]);
    cluster
}

fn cluster_failover<'a>(replica: &'a Server, option: &str) -> &'a Server {
    replica.conn().ok(&format!("CLUSTER FAILOVER {option}"));
    wait_until("the promotion", || replica.is_primary());
    replica
}

#[test]
fn a_plain_cluster_failover_leaves_no_grace_and_renews_every_hold() {
    for config in ["", CONFIRMED] {
        let cluster = cluster(2, &format!("cluster-node-timeout 600000\n{config}"));
        cluster.nodes[0].conn().token("DLOCK.ACQUIRE b o 200000");
        let heir = first_to_grant(std::slice::from_ref(cluster_failover(&cluster.nodes[2], "")));
        heir.conn().expect("DLOCK.RENEW b o 200000 => 100000..200000");
        wait_for_proof_in_log(heir);
    }
}

#[test]
fn a_plain_cluster_failover_passes_a_grace_on() {
    let cluster = cluster(2, "dlock.restart-grace-ms 600000");
    let heir = cluster_failover(&cluster.nodes[2], "");
    wait_until_online(heir, &cluster.nodes[0]);
    assert_grace_runs_on(heir);
}

#[test]
fn a_takeover_or_a_forced_cluster_failover_runs_the_grace_in_full() {
    for option in ["TAKEOVER", "FORCE"] {
        let cluster = cluster(2, "");
        let heir = cluster_failover(&cluster.nodes[2], option);
        wait_until_online(heir, &cluster.nodes[0]);
        assert_grace_runs_on(heir);
    }
}

#[test]
fn a_cluster_replaces_a_dead_primary_with_no_grace_if_holds_are_confirmed() {
    let mut cluster = cluster(3, &format!("{CONFIRMED}\ncluster-node-timeout 2000"));
    let id = cluster.id(0);
    cluster.nodes[4].conn().ok(&format!("CLUSTER REPLICATE {id}"));
    for mut conn in cluster.nodes.iter().map(Server::conn) {
        wait_until("every node to know of the second replica", || {
            conn.call(&format!("CLUSTER REPLICAS {id}")).items().len() == 2
        });
    }
    cluster.nodes[0].conn().token("DLOCK.ACQUIRE b holder 3600000");
    settle(&cluster.nodes[0], &cluster.nodes[3..5]);
    cluster.nodes[0].kill();
    first_to_grant(&cluster.nodes[3..5]).conn().expect("DLOCK.ACQUIRE b other 1000 => null");
}

/// Asserts that `o` holds `ending` and `lasting` here, and can extend only the second.
#[track_caller]
fn assert_only_lasting_is_extended(server: &Server) {
    let mut conn = server.conn();
    conn.expect(
        "DLOCK.RENEW {b}ending o 600000 => -GRACE
         DLOCK.REENTER {b}ending o LEASE 600000 => -GRACE
         DLOCK.ACQUIRE {b}ending o 600000 IDEMPOTENT => -GRACE
         DLOCK.RENEW {b}lasting o 900000 => 900000",
    );
    let hold = &conn.holds("{b}ending")[0];
    assert!(hold.depth == 1 && hold.ttl_ms <= 100_000, "{hold:?}");
    conn.expect("DLOCK.RELEASE {b}ending o => 0");
}

#[test]
fn a_hold_that_a_cut_off_primary_could_still_hand_on_is_not_extended() {
    let cluster = cluster(2, "cluster-node-timeout 240000");
    let (primary, replica) = (&cluster.nodes[0], &cluster.nodes[2]);
    primary.conn().expect("DLOCK.ACQUIRE {b}ending o 100000\nDLOCK.ACQUIRE {b}lasting o 220000");
    settle(primary, [replica]);
    primary.freeze();
    assert_only_lasting_is_extended(cluster_failover(replica, "TAKEOVER"));
}

#[test]
fn a_hold_that_a_replica_applied_late_is_not_revived() {
    let mut group = Group::start(1, "");
    let (mut conn, replica) = (group.primary.conn(), &group.replicas[0]);
    conn.token("DLOCK.ACQUIRE {b}lasting o 600000");
    replica.catch_up_with(&group.primary);
    replica.freeze();
    conn.token("DLOCK.ACQUIRE {b}ending o 6000");
    wait_until("most of the lease to pass", || {
        conn.holds("{b}ending").iter().all(|hold| hold.ttl_ms < 2_000)
    });
    replica.thaw();
    wait_until("the late grant", || replica.conn().call("EXISTS {b}ending") == 1);
    group.links[0].cut();
    conn.token("DLOCK.ACQUIRE {b}ending next 600000 WAIT 50000");
    group.primary.kill();
    assert_only_lasting_is_extended(promote(replica));
}

#[test]
fn lag_is_not_taken_for_clock_skew_when_every_record_was_late() {
    let primary = Server::builder().config(aof::ALWAYS).start();
    let mut playback = Playback::to(Server::builder().config(LONG_GRACE));
    let mut conn = primary.conn();
    conn.expect("DLOCK.ACQUIRE {b}lasting o 600000\nDLOCK.ACQUIRE {b}ending o 6000");
    let stream = aof::encode(&aof::commands(&primary).iter().collect::<Vec<_>>());
    wait_until("most of the lease to pass", || {
        conn.holds("{b}ending").iter().all(|hold| hold.ttl_ms < 2_000)
    });
    playback.play(&stream);
    conn.token("DLOCK.ACQUIRE {b}ending next 600000 WAIT 50000");
    assert_only_lasting_is_extended(promote(&playback.replica));
}
