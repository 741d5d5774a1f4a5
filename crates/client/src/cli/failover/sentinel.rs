//! The steps under Sentinel. It is told of a failover that has happened by an order to make one,
//! and the priorities make it choose the server that is the primary already.

use super::plan::{PATIENCE, Plan, step, wait_until};
use crate::cli::exit::Exit;
use crate::cli::output::report;
use crate::cli::server::{PASSED_OVER, Server};
use crate::error::Result;
use crate::net::{Fields, field};
use crate::settings::Address;
use redis::cmd;
use std::time::Instant;

type Step = std::result::Result<(), Exit>;

/// Says whether it changed anything.
fn set_priority(plan: &Plan, server: &Server, is_passed_over: bool) -> Result<bool> {
    // One that has become the primary does not show its priority in INFO.
    let (_, old): (String, u64) =
        plan.servers.insist(&server.address, cmd("CONFIG").arg(("GET", "replica-priority")))?;
    let new = old % PASSED_OVER + if is_passed_over && old > 0 { PASSED_OVER } else { 0 };
    if new != old {
        plan.servers
            .insist::<()>(&server.address, cmd("CONFIG").arg(("SET", "replica-priority", new)))?;
    }
    Ok(new != old)
}

fn names_target(plan: &Plan, sentinel: &Address) -> Result<bool> {
    let (host, port): (String, u16) =
        plan.servers.ask_sentinel(sentinel, "GET-MASTER-ADDR-BY-NAME")?;
    Ok(plan.look_at(&Address { host: host.into(), port })?.id() == plan.target.id())
}

fn would_choose_target(plan: &Plan, sentinel: &Address) -> Result<bool> {
    let replicas: Vec<Fields> = plan.servers.ask_sentinel(sentinel, "REPLICAS")?;
    let flags = |it: &Fields| field::<String>(it, "flags").unwrap_or_default();
    let priority = |it: &Fields| field::<u64>(it, "slave-priority").filter(|&it| it > 0);
    let (targets, others): (Vec<_>, Vec<_>) =
        replicas.iter().partition(|it| field(it, "runid") == plan.target.id());
    let best = targets.into_iter().filter(|it| flags(it) == "slave").find_map(priority);
    let mut rivals =
        others.into_iter().filter(|it| !flags(it).contains("s_down")).filter_map(priority);
    Ok(best.is_some_and(|best| rivals.all(|rival| best < rival)))
}

pub fn prefer_target(plan: &Plan, sentinels: &[Address]) -> Step {
    if names_target(plan, &sentinels[0])? {
        return Ok(());
    }
    step(format!("Making the Sentinels prefer {}. This can take 10 s.", plan.target.address));
    set_priority(plan, &plan.target, false)?;
    for replica in plan.others.iter().filter(|it| it.primary().is_some()) {
        set_priority(plan, replica, true)?;
    }
    // All of them, since any may make its own failover if this process dies.
    let is_seen =
        || sentinels.iter().try_fold(true, |all, it| Ok(all && would_choose_target(plan, it)?));
    wait_until("the Sentinels to see the priorities", PATIENCE, is_seen)
        .inspect_err(|_| give_up(plan))
}

pub fn announce(plan: &Plan, sentinels: &[Address]) -> Step {
    step("Telling the Sentinels.");
    wait_until("a Sentinel to take the order", PATIENCE, || {
        if !names_target(plan, &sentinels[0])? {
            plan.servers.ask_sentinel::<()>(&sentinels[0], "FAILOVER")?;
        }
        Ok(true)
    })
}

pub fn await_agreement(plan: &Plan, sentinels: &[Address], start: Instant) -> Step {
    for sentinel in sentinels {
        wait_until("the Sentinels to agree", PATIENCE, || names_target(plan, sentinel))?;
    }
    step(format!("Every Sentinel names it, after {} ms.", start.elapsed().as_millis()));
    Ok(())
}

pub fn restore_priorities(plan: &Plan) -> Step {
    for server in &plan.others {
        if set_priority(plan, server, false)? {
            step(format!("Restored the priority of {}.", server.address));
        }
    }
    Ok(())
}

/// Puts the settings back, unless the Sentinels need them to find the new primary.
pub fn give_up(plan: &Plan) {
    if plan.is_promoted().is_ok_and(|is_promoted| !is_promoted) {
        let _ = restore_priorities(plan).map_err(report);
    }
}
