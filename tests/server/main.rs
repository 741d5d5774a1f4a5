//! Black-box tests of the module on real servers: one binary, a file for each concern.

// Shared by the tests.
mod sample;
mod support;
mod workload;

mod audience;
mod bad_input;
mod clocks;
mod cluster;
mod damage;
mod examples;
mod failover;
mod fixtures;
mod holds;
mod inspection;
mod keyspace;
mod memory;
mod metadata;
mod modes;
mod notifications;
mod overrides;
mod panics;
mod pauses;
mod persistence;
mod queue;
mod replication;
mod reported;
mod resends;
mod scale;
mod settings;
mod waiting;
mod watchdog;
