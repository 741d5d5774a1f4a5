//! The tests on real servers, with a folder for each subject. They are one binary, as each
//! binary takes time to link.

mod support;

// The module alone.
mod failover;
mod locks;
mod storage;

// What is built on it.
mod clients;
mod examples;
mod manual;
mod operations;
