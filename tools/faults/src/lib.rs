//! The fault suite. Clients contend for locks on real servers while faults are injected, and a
//! checker that knows only the recorded history judges the result. See docs/faults.md.

mod check;
mod deployment;
mod faults;
pub mod history;
mod limits;
mod network;
mod patience;
mod pauses;
mod plan;
mod report;
mod run;
mod tally;
mod workload;

pub use check::{Rule, check};
pub use deployment::Topology;
pub use faults::Fault;
pub use network::Network;
pub use pauses::PauseTable;
pub use plan::Plan;
pub use report::Report;
pub use tally::Tally;
