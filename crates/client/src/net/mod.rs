//! Getting a command to the right server, once and within a deadline. Nothing here resends.
//!
//! The redis crate's own Sentinel and Cluster clients are not used, as they take no deadline and
//! hide their resends, and a lease is counted from the moment of sending.

mod connect;
mod deployment;
mod fields;
mod pool;
mod shards;
mod topology;

pub(crate) use deployment::Deployment;
#[cfg(feature = "cli")]
pub(crate) use {
    fields::{Fields, field},
    shards::Node,
};
