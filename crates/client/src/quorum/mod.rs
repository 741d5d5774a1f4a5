//! Locks over independent servers. Each server's vote is an ordinary acquisition, which renews and
//! releases itself. This only counts them.

mod election;
mod votes;

pub(crate) use election::elect;
pub(crate) use votes::Votes;
