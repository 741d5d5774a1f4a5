//! Finding and asking every server behind one URL.

use super::inspector::Inspector;
use super::server::Server;
use crate::error::{Error, ErrorKind, Result};
use crate::net::{Fields, Node, field};
use crate::settings::Address;
use std::collections::{HashSet, VecDeque};

#[derive(Default)]
pub struct Census {
    /// The servers that have answered, with each primary before its replicas.
    pub groups: Vec<Vec<Server>>,
    pub is_cluster: bool,
    pub sentinels: Vec<Address>,
    pub failures: Vec<Error>,
}

impl Census {
    /// Only a wrong URL is an error. A server that cannot be asked is among the failures.
    pub fn take(servers: &Inspector) -> Result<Self> {
        let mut census = Self::default();
        let nodes = match servers.nodes() {
            Err(error) if error.kind() == ErrorKind::Invalid => return Err(error),
            nodes => census.note(nodes).unwrap_or_default(),
        };
        for group in nodes.chunk_by(|a, b| a.shard == b.shard) {
            let address = |node: &Node| census.note(node.address.clone());
            let mut known: VecDeque<_> = group.iter().filter_map(address).collect();
            if servers.has_sentinels() {
                known.extend(census.ask_sentinels(servers));
            }
            census.is_cluster = group[0].shard.is_some();
            // A cluster lists all its nodes, and by the addresses that are meant for clients.
            census.ask_group(servers, known, !census.is_cluster);
        }
        Ok(census)
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.groups.iter().flatten()
    }

    /// The address and role of each server that has answered.
    pub fn roles(&self) -> impl Iterator<Item = (String, &'static str)> {
        let role = |server: &Server| if server.primary().is_some() { "replica" } else { "primary" };
        let servers = self.servers().map(move |server| (server.address.to_string(), role(server)));
        servers.chain(self.sentinels.iter().map(|found| (found.to_string(), "sentinel")))
    }

    fn ask_group(&mut self, servers: &Inspector, mut next: VecDeque<Address>, follows_links: bool) {
        let (mut group, mut tried) = (Vec::<Server>::new(), HashSet::new());
        while let Some(address) = next.pop_front() {
            if !tried.insert(address.clone()) {
                continue;
            }
            let Some(mut server) = self.note(Server::meet(servers, address)) else { continue };
            if group.iter().any(|other| other.id() == server.id()) {
                continue;
            }
            if follows_links {
                // Only from where the search began. Further down, the primary is known already.
                let is_on_top = group.iter().all(|other| other.primary().is_some());
                next.extend(server.primary().filter(|_| is_on_top));
                next.extend(server.replicas());
            }
            self.note(server.examine(servers));
            group.push(server);
        }
        group.sort_by_key(|server| server.primary().is_some());
        self.groups.extend(Some(group).filter(|group| !group.is_empty()));
    }

    /// Returns the replicas that they know, which include those that are down.
    fn ask_sentinels(&mut self, servers: &Inspector) -> Vec<Address> {
        let (mut next, mut tried) = (VecDeque::from(servers.seeds.clone()), HashSet::new());
        let mut replicas = Vec::new();
        while let Some(address) = next.pop_front() {
            if !tried.insert(address.clone()) {
                continue;
            }
            let list = |topic| servers.ask_sentinel(&address, topic).map(addresses);
            let answers = list("SENTINELS").and_then(|peers| Ok((peers, list("REPLICAS")?)));
            if let Some((peers, known)) = self.note(answers) {
                next.extend(peers);
                replicas.extend(known);
                self.sentinels.push(address);
            }
        }
        replicas
    }

    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failures.push(error)).ok()
    }
}

fn addresses(instances: Vec<Fields>) -> Vec<Address> {
    let address = |instance: &Fields| {
        let host: String = field(instance, "ip")?;
        Some(Address { host: host.into(), port: field(instance, "port")? })
    };
    instances.iter().filter_map(address).collect()
}
