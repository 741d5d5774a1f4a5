//! The commands, on one server.

mod bad_input;
mod contention;
mod deadlocks;
mod downgrades;
mod holds;
mod incidents;
mod inspection;
mod kept_places;
mod metadata;
mod minimum_holds;
mod modes;
mod neighbours;
mod notifications;
mod panics;
mod queue;
mod reported;
mod resends;
mod scale;
mod settings;
mod several_keys;
mod several_waits;
mod transfers;
mod unblocking;
mod waiting;
mod watchdog;
mod weights;
