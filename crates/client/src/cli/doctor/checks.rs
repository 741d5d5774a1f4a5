//! The hazards that the servers report, and one that no server can see by itself.

use super::census::Census;
use super::server::Server;
use crate::settings::Address;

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
        for server in &census.servers {
            found.extend(server.hazards.iter().map(|text| at(&server.address, text.clone())));
        }
        found.extend(second_vote(census, &deployments[..index]));
    }
    found
}

fn second_vote(census: &Census, earlier: &[Census]) -> Option<Hazard> {
    let is_known = |server: &&Server| {
        earlier.iter().flat_map(|it| &it.servers).any(|other| other.id() == server.id())
    };
    let text = "Two of the URLs lead to this server or its replicas, so they do not vote \
                independently. Give each server or group one URL.";
    census.servers.iter().find(is_known).map(|server| at(&server.address, text.into()))
}
