//! Black-box tests of the module on real servers: one binary, a file for each concern.

// Shared by the tests.
mod aof;
mod group;
mod hand_overs;
mod sample;
mod support;
mod workload;

mod bad_input;
mod clocks;
mod cluster;
mod confirmation;
mod damage;
mod effects;
mod eviction;
mod examples;
mod failover;
mod fixtures;
mod grace;
mod holds;
mod inspection;
mod keyspace;
mod long_leases;
mod memory;
mod metadata;
mod modes;
mod neighbours;
mod notifications;
mod overrides;
mod panics;
mod pauses;
mod persistence;
mod promotions;
mod proofs;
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
