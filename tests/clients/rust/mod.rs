//! The Rust client.

// Shared by the tests.
pub mod load;
mod steps;

mod access;
mod asynchronous;
mod cluster;
mod confirmed;
mod endings;
mod guard;
mod quorum;
mod sentinel;
mod terms;
mod upgrade;
mod waiting;
