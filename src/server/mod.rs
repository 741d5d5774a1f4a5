//! What the rules' decisions do to the server, and what the server's life does to the rules.
//!
//! The groups below go from the bottom up, and no file uses one from a later group.

// Plain parts.
mod access;
mod alarm;
mod clock;
mod disk;
mod files;
mod outbox;
mod pace;

// What holds them.
mod state;

// What acts on it.
mod doctor;
mod hellos;
mod peers;
mod reclaim;
mod restart;
mod search;

// What answers clients.
mod sessions;
mod waiting;

// What runs the rules.
mod executor;
mod group;

// What the server calls.
mod lifecycle;
mod metrics;
mod settings;
mod storage;
mod worker;

pub use access::is_probing;
pub use doctor::hazards;
pub use executor::{
    Response, check, inspect, is_other_type, make_way, read, refuse_owner, with_log, write,
    write_all,
};
pub use group::{end_grace, heard};
pub use lifecycle::Lifecycle;
pub use metrics::Metrics;
pub use outbox::Answer;
pub use sessions::{enter_session, poll};
pub use settings::{NUMERIC_SETTINGS, TEXT_SETTINGS};
pub use storage::LockType;
pub use worker::on_timer;

use std::ffi::CStr;

/// Carries a record to replicas and the AOF. Stored data names it, so the name is for ever.
pub const APPLY: &CStr = c"dlock.apply";
/// The same for several keys at once, so that a crash leaves all of their changes or none.
pub const MAPPLY: &CStr = c"dlock.mapply";
/// Carries a heartbeat to replicas.
pub const HEARTBEAT: &CStr = c"dlock.heartbeat";
/// A write command that does nothing, for the worker to learn whether it may write.
pub const PROBE: &CStr = c"dlock.probe";

/// Nothing in a normal build. It lets a test see what a bug of ours would do.
#[inline]
fn inject_panic<'a>(key: impl FnOnce() -> &'a [u8]) {
    assert!(!(cfg!(feature = "inject-panics") && key() == b"panic"), "injected");
}
