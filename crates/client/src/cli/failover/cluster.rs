//! The steps in a cluster, with `CLUSTER FAILOVER`.

use super::plan::{PATIENCE, Plan, step, wait_until};
use crate::cli::exit::Exit;
use crate::cli::reply::{number, text};
use crate::cli::server::Server;
use crate::cli::table::time;
use crate::net::Fields;
use crate::settings::Address;
use redis::cmd;
use std::time::Duration;

/// The nodes give up a failover after 5 s.
const LONGEST_FAILOVER: Duration = Duration::from_secs(7);

/// A failover that gets no votes stops the primary's writes for seconds, and achieves nothing.
pub fn await_voters(plan: &Plan, nodes: &[Address]) -> Result<(), Exit> {
    let Some(primary) = plan.old_primary() else { return Ok(()) };
    let [target_id, primary_id] = [&plan.target, primary].map(|it| node_id(plan, it));
    let (target_id, primary_id) = (target_id?, primary_id?);
    for node in nodes {
        wait_until("every node to know the replica", PATIENCE, || {
            if plan.is_promoted()? {
                return Ok(true);
            }
            let replicas: Vec<String> =
                plan.servers.ask(node, cmd("CLUSTER").arg(("REPLICAS", &primary_id)))?;
            Ok(replicas.iter().any(|line| line.starts_with(&target_id)))
        })?;
    }
    // The nodes may have been carrying out the order of a run that was interrupted.
    if plan.is_promoted()? {
        return Ok(());
    }
    // Redis votes once in two node time-outs to replace any one node, and if this primary was
    // replaced in that time, another node of its shard was promoted. A node asks for votes once in four.
    let (_, timeout): (String, u64) = plan
        .servers
        .insist(&primary.address, cmd("CONFIG").arg(("GET", "cluster-node-timeout")))?;
    let replicas = plan.others[1..].iter().map(|it| (it, 2)).chain([(&plan.target, 4)]);
    let rest =
        |(it, timeouts): (_, u64)| (timeouts * timeout).checked_sub(ms_since_promotion(plan, it)?);
    if let Some(rest) = replicas.filter_map(rest).max() {
        step(format!("Waiting {} until the nodes will vote again.", time(rest)));
        std::thread::sleep(Duration::from_millis(rest));
    }
    Ok(())
}

fn node_id(plan: &Plan, server: &Server) -> crate::error::Result<String> {
    plan.servers.insist(&server.address, cmd("CLUSTER").arg("MYID"))
}

fn ms_since_promotion(plan: &Plan, server: &Server) -> Option<u64> {
    let log: Vec<Fields> =
        plan.servers.insist(&server.address, cmd("DLOCK.LOG").arg(("GET", -1))).ok()?;
    let is_promotion =
        |it: &&Fields| text(it, "kind") == "grace" && text(it, "detail").contains("failover");
    let now = plan.look_at(&server.address).ok()?.get::<u64>("server_time_usec")? / 1_000;
    Some(now.saturating_sub(number(log.iter().find(is_promotion)?, "time")))
}

pub fn hand_over(plan: &Plan) -> Result<(), Exit> {
    let Some(primary) = plan.old_primary() else { return Ok(()) };
    step(format!("Handing over from {} to {}.", primary.address, plan.target.address));
    let order = plan.servers.ask::<()>(&plan.target.address, cmd("CLUSTER").arg("FAILOVER"));
    if order.is_err() && !plan.is_promoted()? {
        return Ok(order?);
    }
    wait_until("the promotion", LONGEST_FAILOVER, || plan.is_promoted())
}

pub fn await_agreement(plan: &Plan, nodes: &[Address]) -> Result<(), Exit> {
    step("Waiting for every node to agree.");
    let id = node_id(plan, &plan.target)?;
    for node in nodes {
        let is_in_shard = plan.others.iter().any(|it| it.address == *node);
        wait_until("the nodes to agree", PATIENCE, || {
            let view: String = plan.servers.ask(node, cmd("CLUSTER").arg("NODES"))?;
            // The words are a node's id, its address, its flags, and the id of its primary.
            let lines = Vec::from_iter(view.lines().map(|line| Vec::from_iter(line.split(' '))));
            let has = |line: &[&str], flag| line.get(2).is_some_and(|it| it.contains(flag));
            let agrees = lines.iter().any(|line| line[0] == id && has(line, "master"));
            let is_astray =
                |line: &Vec<&str>| has(line, "myself,slave") && line.get(3) != Some(&&*id);
            if agrees && is_in_shard && lines.iter().any(is_astray) {
                // Redis 8 can leave a replica with the old primary.
                plan.servers.ask::<()>(node, cmd("CLUSTER").arg(("REPLICATE", &id)))?;
            }
            Ok(agrees)
        })?;
    }
    Ok(())
}
