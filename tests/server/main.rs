//! Black-box tests of the module on real servers: one binary, a file for each concern.

#[allow(dead_code)]
mod support;
