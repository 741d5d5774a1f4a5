//! What is no hazard, but good to know before the next failover.

use crate::cli::census::Census;
use crate::cli::inspector::Inspector;
use crate::cli::server::Server;
use crate::cli::table::time;
use crate::net::{Fields, field};
use redis::cmd;

pub fn notes(servers: &Inspector, census: &Census) -> Vec<String> {
    let groups = census.groups.iter().filter(|group| group[0].primary().is_none());
    let mut notes = Vec::from_iter(groups.filter_map(|group| pause(servers, census, group)));
    if census.groups.iter().any(|it| it.len() > 1 && it.iter().any(|it| it.users.is_none())) {
        notes.push("The ACL users were not compared, as that needs the right +acl|list.".into());
    }
    notes
}

fn pause(servers: &Inspector, census: &Census, group: &[Server]) -> Option<String> {
    let [primary, replicas @ ..] = group else { return None };
    let (address, grace) = (&primary.address, primary.get::<u64>("dlock_failover_grace_ms")?);
    if replicas.is_empty() {
        let most = time(grace * 2 / 3);
        return Some(format!(
            "If {address} crashes, locks pause until it is back, and then for up to {most}."
        ));
    }
    let detection = match census.sentinels.first() {
        Some(sentinel) => {
            let view: Fields = servers.ask_sentinel(sentinel, "MASTER").ok()?;
            format!(
                "for about {} until Sentinel acts",
                time(field(&view, "down-after-milliseconds")?)
            )
        }
        None if census.is_cluster => {
            let reply = servers.ask(address, cmd("CONFIG").arg(("GET", "cluster-node-timeout")));
            let timeout =
                reply.map_or("cluster-node-timeout".into(), |(_, ms): (String, u64)| time(ms));
            format!("for a little over {timeout} until the cluster acts")
        }
        None => "until somebody promotes a replica".into(),
    };
    let confirmers: usize = primary.get("dlock_confirm_replicas")?;
    let then = match confirmers > 0 && replicas.len() > confirmers {
        true => "until the other replicas follow the new primary".into(),
        false => format!("for a grace of {}", time(grace)),
    };
    Some(format!("If {address} fails, locks pause {detection}, and then {then}."))
}
