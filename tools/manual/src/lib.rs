//! Compiles the README's Rust snippet as a doctest. The other tests are in `tests/manual`.

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
