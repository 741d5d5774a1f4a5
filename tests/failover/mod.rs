//! What happens to locks when the primary changes.

// Shared by the tests.
pub mod group;
pub mod hand_overs;

mod cluster;
mod confirmation;
mod doctor;
mod grace;
mod long_leases;
mod pauses;
mod promotions;
mod proofs;
mod roles;
mod several_elsewhere;
mod unconfirmed;
