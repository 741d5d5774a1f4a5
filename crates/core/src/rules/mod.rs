//! The rules: all that decides who holds a lock.

mod acquire;
mod admit;
mod briefing;
mod check;
mod confirm;
mod deadlock;
mod doctor;
mod failover;
mod holds;
mod jobs;
mod overrides;
mod release;
mod replay;
mod transaction;
mod view;
mod waits;

pub use acquire::Acquired;
pub use check::Checked;
pub use doctor::ServerFacts;
pub use failover::KeptGrace;
pub use jobs::{Obstacle, Step, Task};
pub use replay::Origin;
pub use transaction::Transaction;
pub use view::View;
