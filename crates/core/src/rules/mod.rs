//! The rules: all that decides who holds a lock.

mod abandon;
mod acknowledge;
mod acquire;
mod admit;
mod check;
mod deadlock;
mod doctor;
mod holds;
mod jobs;
mod letters;
mod overrides;
mod promise;
mod release;
mod replay;
mod revoke;
mod sessions;
mod transaction;
mod view;
mod waits;

pub use acquire::Acquired;
pub use check::Checked;
pub use doctor::ServerFacts;
pub use jobs::{Obstacle, Step, Task};
pub use letters::{Report, Told};
pub use replay::Origin;
pub use transaction::Transaction;
pub use view::View;
