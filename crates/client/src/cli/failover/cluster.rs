//! The steps in a cluster, with `CLUSTER FAILOVER`.

use super::plan::{PATIENCE, Plan, step, wait_until};
use crate::cli::exit::Exit;
use crate::settings::Address;
use redis::cmd;
use std::time::Duration;

/// The nodes give up a failover after 5 s.
const LONGEST_FAILOVER: Duration = Duration::from_secs(7);

pub fn hand_over(plan: &Plan) -> Result<(), Exit> {
    let Some(primary) = plan.old_primary() else { return Ok(()) };
    step(format!("Handing over from {} to {}.", primary.address, plan.target.address));
    plan.servers.ask::<()>(&plan.target.address, cmd("CLUSTER").arg("FAILOVER"))?;
    wait_until("the promotion", LONGEST_FAILOVER, || plan.is_promoted())
}

pub fn await_agreement(plan: &Plan, nodes: &[Address]) -> Result<(), Exit> {
    step("Waiting for every node to agree.");
    let id: String = plan.servers.insist(&plan.target.address, cmd("CLUSTER").arg("MYID"))?;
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
