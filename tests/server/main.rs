//! Black-box tests of the module on real servers: one binary, a file for each concern.

// Shared by the tests.
mod aof;
mod hand_overs;
mod sample;
mod support;
mod workload;

mod bad_input;
mod clocks;
mod cluster;
mod damage;
mod effects;
mod eviction;
mod examples;
mod failover;
mod fixtures;
mod holds;
mod inspection;
mod keyspace;
mod memory;
mod metadata;
mod modes;
mod neighbours;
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
mod unblocking;
mod unreadable;
mod waiting;
mod watchdog;
