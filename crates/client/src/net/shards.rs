//! Reading the reply to `CLUSTER SHARDS`.

use super::fields::{Fields, field};
use crate::error::{Error, Result};
use crate::settings::Address;
use crate::text::inert;
use std::collections::HashSet;

const SLOTS: usize = 16_384;

#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) struct Node {
    /// An error if the cluster does not say how to reach it.
    pub address: Result<Address>,
    /// A primary, and not one that has failed and been replaced.
    pub serves: bool,
    /// `None` outside a cluster.
    pub shard: Option<usize>,
}

pub(super) fn nodes(shards: &[Fields], asked: &Address, uses_tls: bool) -> Vec<Node> {
    // Whether a failed primary has been replaced shows only in the slots that the others have.
    let live = shards.iter().filter(|shard| members(shard).iter().any(is_up));
    let ranges = live.filter_map(|shard| field::<Vec<(usize, usize)>>(shard, "slots")).flatten();
    let is_whole = ranges.map(|(first, last)| (first..=last).count()).sum::<usize>() >= SLOTS;
    let port_field = if uses_tls { "tls-port" } else { "port" };
    let (mut nodes, mut taken) = (Vec::new(), HashSet::new());
    for (index, shard) in shards.iter().enumerate() {
        for member in members(shard) {
            let serves = if is_whole { is_up(&member) } else { is_primary(&member) };
            let address = address(&member, asked, port_field).and_then(|address| {
                // A new node may have the address of one that has failed.
                if (serves || !has_failed(&member)) && !taken.insert(address.clone()) {
                    let cure = "set cluster-preferred-endpoint-type to ip";
                    return Err(Error::refused(format!(
                        "two nodes seem to be at {address}: {cure}"
                    )));
                }
                Ok(address)
            });
            nodes.push(Node { address, serves, shard: Some(index) });
        }
    }
    nodes
}

fn address(member: &Fields, asked: &Address, port_field: &str) -> Result<Address> {
    let port = field(member, port_field).ok_or_else(|| {
        let node = inert(text(member, "id"));
        let cure = "tls-cluster must be yes for a rediss:// URL, and no for a redis:// URL";
        Error::refused(format!("{asked} knows no {port_field} of the node {node}: {cure}"))
    })?;
    // `?` stands for a host name that was never set. Unlike an empty one, it can be any host.
    let endpoint = text(member, "endpoint");
    let host = if endpoint == "?" { text(member, "ip") } else { endpoint };
    Ok(Address { host: host.into(), port }.relative_to(asked))
}

fn members(shard: &Fields) -> Vec<Fields> {
    field(shard, "nodes").unwrap_or_default()
}

fn text(member: &Fields, name: &str) -> String {
    field(member, name).unwrap_or_default()
}

fn is_primary(member: &Fields) -> bool {
    text(member, "role") == "master"
}

fn is_up(member: &Fields) -> bool {
    is_primary(member) && !has_failed(member)
}

fn has_failed(member: &Fields) -> bool {
    text(member, "health").starts_with("fail")
}
