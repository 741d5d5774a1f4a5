//! Getting a command to the right server, once and within a deadline. No lock command is resent here.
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
pub(crate) use fields::{Fields, field};
#[cfg(feature = "cli")]
pub(crate) use shards::Node;
