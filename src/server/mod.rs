//! What the rules' decisions do to the server, and what the server's life does to the rules.

mod access;
mod apply;
mod audience;
mod clock;
mod lifecycle;
mod metrics;
mod reclaim;
mod settings;
mod state;
mod storage;
mod strays;
mod timer;
mod waiting;

pub use access::is_probing;
pub use apply::{Source, read, write};
pub use lifecycle::Lifecycle;
pub use metrics::Metrics;
pub use settings::SETTINGS;
pub use storage::LockType;
pub use waiting::{block, reply_granted};

use std::ffi::CStr;

/// Carries a record to replicas and the AOF. Stored data names it, so the name is for ever.
pub const APPLY: &CStr = c"dlock.apply";
/// A write command that does nothing, for the timer to learn whether it may write.
pub const PROBE: &CStr = c"dlock.probe";

/// Nothing in a normal build. It lets a test see what a bug of ours would do.
#[inline]
fn inject_panic<'a>(key: impl FnOnce() -> &'a [u8]) {
    assert!(!(cfg!(feature = "inject-panics") && key() == b"panic"), "injected");
}
