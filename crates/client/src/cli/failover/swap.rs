//! The steps outside a cluster, with Redis's own `FAILOVER`.

use super::plan::{PATIENCE, Plan, step, wait_until};
use crate::cli::exit::{Exit, NOT_DONE};
use crate::cli::output::say;
use crate::cli::server::Server;
use crate::settings::Address;
use redis::cmd;

/// If the target has not caught up by then, the primary goes on as it was.
const CATCH_UP_MS: u64 = 5_000;

/// The target's address as its primary sees it.
fn address_for_servers(plan: &Plan, primary: &Server) -> Result<Address, Exit> {
    let is_target = |it: &Address| plan.look_at(it).is_ok_and(|it| it.id() == plan.target.id());
    let cause = || format!("{} is not a direct replica of the primary", plan.target.address);
    primary.replicas().find(is_target).ok_or_else(|| Exit::new(NOT_DONE, cause()))
}

/// The primary stops its writes, sends the last of them, and follows the target. The server sees
/// that through by itself, so nothing is lost if this process dies.
pub fn hand_over(plan: &Plan) -> Result<(), Exit> {
    let Some(primary) = plan.old_primary() else { return Ok(()) };
    let to = address_for_servers(plan, primary)?;
    let mut target = plan.servers.connect(&plan.target.address)?;
    step(format!("Handing over from {} to {}.", primary.address, plan.target.address));
    let order = ("TO", &*to.host, to.port, "TIMEOUT", CATCH_UP_MS);
    plan.servers.ask::<()>(&primary.address, cmd("FAILOVER").arg(order))?;
    let mut is_promoted = false;
    wait_until("the promotion", PATIENCE, || {
        // The primary waits for the target's next acknowledgement, which is up to a second away
        // unless it is asked for. This command has no reply.
        let _ =
            target.send_packed_command(&cmd("REPLCONF").arg(("GETACK", "*")).get_packed_command());
        let is_over = plan.look_at(&primary.address)?.has("master_failover_state", "no-failover");
        is_promoted = plan.is_promoted()?;
        Ok(is_promoted || is_over)
    })?;
    let cause = "the target did not catch up in time, so the primary is as it was";
    if is_promoted { Ok(()) } else { Err(Exit::new(NOT_DONE, cause)) }
}

/// The other replicas still get the target's writes by way of the old primary. A second run cannot
/// tell which server that was, so it repoints them all.
pub fn repoint_replicas(plan: &Plan) -> Result<(), Exit> {
    step("Pointing the other replicas to it.");
    let is_target = |it: &Address| plan.look_at(it).is_ok_and(|it| it.id() == plan.target.id());
    let followed = plan.others.iter().filter_map(|it| plan.look_at(&it.address).ok()?.primary());
    let target = followed.chain([plan.target.address.clone()]).find(is_target);
    let target = target.ok_or_else(|| Exit::new(NOT_DONE, "the new primary does not answer"))?;
    let replicas: Vec<_> = match plan.old_primary() {
        Some(old) => old.replicas().filter(|it| !is_target(it)).collect(),
        None => plan.others.iter().map(|it| it.address.clone()).collect(),
    };
    for replica in replicas {
        plan.servers.insist::<()>(&replica, cmd("REPLICAOF").arg((&*target.host, target.port)))?;
    }
    Ok(())
}

/// Or a restart would bring an old role back.
pub fn save_roles(plan: &Plan) {
    step("Saving the roles in the configuration files.");
    for server in plan.others.iter().chain([&plan.target]) {
        let has_file = server.get::<String>("config_file").is_some_and(|it| !it.is_empty());
        let rewrite = || plan.servers.insist::<()>(&server.address, cmd("CONFIG").arg("REWRITE"));
        if let Some(Err(error)) = has_file.then(rewrite) {
            say(format!("{error}. Put its new role in its configuration before it restarts"));
        }
    }
}
