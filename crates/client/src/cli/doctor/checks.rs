//! The hazards that the servers report, and those that no server can see by itself.

use crate::cli::census::Census;
use crate::cli::server::{PASSED_OVER, Server};
use crate::settings::Address;
use std::collections::BTreeSet;

pub struct Hazard {
    pub server: String,
    /// The danger and its cure, safe to show.
    pub text: String,
}

fn at(server: &Address, text: String) -> Hazard {
    Hazard { server: server.to_string(), text }
}

pub fn hazards(deployments: &[Census]) -> Vec<Hazard> {
    let mut found = Vec::new();
    for (index, census) in deployments.iter().enumerate() {
        for server in census.servers() {
            found.extend(server.hazards.iter().map(|text| at(&server.address, text.clone())));
        }
        for group in &census.groups {
            found.extend(at_the_next_failover(group, !census.sentinels.is_empty()));
        }
        found.extend(second_vote(census, &deployments[..index]));
    }
    found
}

fn at_the_next_failover(group: &[Server], has_sentinels: bool) -> Vec<Hazard> {
    let [primary, replicas @ ..] = group else { return Vec::new() };
    let mut found = Vec::new();
    let mut add = |server: &Server, is_so: bool, text: String| {
        found.extend(is_so.then(|| at(&server.address, text)));
    };
    let joining = primary.replicas_joining();
    let text = format!(
        "{joining} of its replicas cannot keep up, or are still joining. If such a replica is \
         promoted, a lock can get a second holder. Check their load and their links."
    );
    add(primary, joining > 0, text);
    for replica in replicas {
        let text =
            "It has no link to its primary, so it is no member and misses holds. Check its log.";
        add(replica, replica.has("master_link_status", "down"), text.into());
        let users = primary.users_that_differ(replica).join(", ");
        let text = format!(
            "These ACL users are missing here, or differ from the primary's: {users}. Their locks \
             would fail after a failover. ACLs are not replicated, so set them on every server."
        );
        add(replica, !users.is_empty(), text);
        let modules = primary.module_version.zip(replica.module_version);
        let differs = replica.version() != primary.version()
            || modules.is_some_and(|(one, other)| one != other);
        let text = format!(
            "It runs {}, and its primary runs {}. An older version may not read what a newer one \
             writes, so finish the upgrade.",
            versions(replica),
            versions(primary),
        );
        add(replica, differs, text);
        let text = "An interrupted `dlock failover` has left its replica-priority raised. Run that \
                    command again.";
        add(replica, replica.priority() >= Some(PASSED_OVER), text.into());
    }
    if has_sentinels && !replicas.is_empty() {
        let priorities = replicas.iter().filter_map(Server::priority).filter(|&it| it > 0);
        let priorities = BTreeSet::from_iter(priorities.map(|it| it % PASSED_OVER));
        let text = "Its replicas have unequal values of replica-priority, so Sentinel may promote \
                    one that is behind. That loses writes and starts a full grace. Make them equal.";
        add(primary, priorities.len() > 1, text.into());
        let text = "Each of its replicas has replica-priority 0, so Sentinel can promote none.";
        add(primary, priorities.is_empty(), text.into());
    }
    found
}

fn versions(server: &Server) -> String {
    let module = |it: u64| format!(" with DLOCK {}.{}.{}", it / 10_000, it / 100 % 100, it % 100);
    server.version() + &server.module_version.map(module).unwrap_or_default()
}

fn second_vote(census: &Census, earlier: &[Census]) -> Option<Hazard> {
    let is_known = |server: &&Server| {
        earlier.iter().flat_map(Census::servers).any(|other| other.id() == server.id())
    };
    let text = "Two of the URLs lead to this server or its replicas, so they do not vote \
                independently. Give each server or group one URL.";
    census.servers().find(is_known).map(|server| at(&server.address, text.into()))
}
