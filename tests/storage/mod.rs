//! Locks as keys: in memory, in files and on replicas.

mod clocks;
mod damage;
mod effects;
mod eviction;
mod expired_keys;
mod fixtures;
mod keyspace;
mod memory;
mod overrides;
mod persistence;
mod replication;
mod several_crashes;
mod unreadable;
