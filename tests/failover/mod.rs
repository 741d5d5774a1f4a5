//! What happens to locks when a server restarts, the primary changes or a slot moves.

// Shared by the tests.
pub mod group;
pub mod hand_overs;
mod pace;
mod promises;
mod service;

mod cluster;
mod confirmation;
mod doctor;
mod files;
mod grace;
mod long_leases;
mod members;
mod pauses;
mod proofs;
mod restarts;
mod roles;
mod sentinel;
mod several_elsewhere;
mod slots;
mod slow;
mod unconfirmed;
