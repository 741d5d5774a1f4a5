//! Compiles the README's Rust snippet as a doctest.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
