//! The core in virtual time: against a model, in a simulation with faults, at scale, in single cases, and on its stored format.

mod cycles;
mod deadlocks;
mod format;
mod holds;
mod host;
mod incidents;
mod model;
mod obstacles;
mod places;
mod properties;
mod scale;
mod sequels;
mod sessions;
mod simulation;
mod stalls;
mod tangles;
mod transcript;
