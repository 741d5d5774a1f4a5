//! `dlock failover`: a planned failover, in steps that a second run can take up at any point.

mod checks;
mod cluster;
mod plan;
mod sentinel;
mod swap;

use super::args::Failover;
use super::exit::{Exit, USAGE};
use super::inspector::Inspector;
use plan::{Manager, step};
use std::time::Instant;

pub fn fail_over(args: &Failover) -> Result<(), Exit> {
    let [servers] = &Inspector::all(&args.servers)?[..] else {
        return Err(Exit::new(USAGE, "a failover takes one URL"));
    };
    step("Checking the servers.");
    let plan = checks::make_plan(servers, args.to.as_ref())?;
    let mut start = Instant::now();
    let paused = match &plan.manager {
        Manager::Nobody => {
            swap::hand_over(&plan)?;
            let paused = plan.await_grants(start);
            swap::repoint_replicas(&plan)?;
            paused
        }
        Manager::Sentinels(sentinels) => {
            sentinel::prefer_target(&plan, sentinels)?;
            start = Instant::now();
            swap::hand_over(&plan).inspect_err(|_| sentinel::give_up(&plan))?;
            sentinel::announce(&plan, sentinels)?;
            let paused = plan.await_grants(start);
            sentinel::await_agreement(&plan, sentinels, start)?;
            paused
        }
        Manager::Cluster(nodes) => {
            cluster::await_voters(&plan, nodes)?;
            start = Instant::now();
            cluster::hand_over(&plan)?;
            let paused = plan.await_grants(start);
            cluster::await_agreement(&plan, nodes)?;
            paused
        }
    };
    plan.await_replicas()?;
    if !matches!(plan.manager, Manager::Cluster(_)) {
        sentinel::restore_priorities(&plan)?;
        swap::save_roles(&plan);
    }
    step(format!("{} is the primary. {paused}", plan.target.address));
    Ok(())
}
