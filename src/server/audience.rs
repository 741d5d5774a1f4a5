//! Whether anything reads what the module replicates.
//!
//! With no AOF and no replication backlog, the server throws effects away, but only after it has
//! built them, which is a sixth of the work of a grant and its release. A command then has itself
//! replicated verbatim: that is thrown away at no cost, and still counts toward save points.
//!
//! A first replica starts from a snapshot, so it needs no effect from before that. Whatever could
//! bring one, or a backlog, therefore calls [`may_appear`] before the next command runs.

use super::state::GLOBAL;
use crate::ffi::{Flags, server_info};
use std::sync::atomic::Ordering::Relaxed;

#[inline]
pub fn is_absent(flags: Flags) -> bool {
    GLOBAL.no_replication.load(Relaxed) && flags.is_lone_primary()
}

pub fn may_appear() {
    GLOBAL.no_replication.store(false, Relaxed);
}

/// Only the server's own word makes the audience absent.
pub fn on_cron() {
    let fields = [c"repl_backlog_active", c"connected_slaves"];
    let absent =
        Flags::of_server().is_lone_primary() && server_info(c"replication", fields) == [Some(0); 2];
    GLOBAL.no_replication.store(absent, Relaxed);
}
