//! The core in virtual time: against a model, in a simulation with faults, at scale, and on its stored format.

mod deadlocks;
mod format;
mod group;
mod host;
mod model;
mod properties;
mod scale;
mod simulation;
mod tangles;
