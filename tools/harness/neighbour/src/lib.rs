//! A module that comes back into DLOCK from one of its events.
//!
//! On `dlock.expired` it runs `DLOCK.RELEASE <key> victim`.

mod ffi;
