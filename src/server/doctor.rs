//! Finding what leaves locks unsafe, for `DLOCK.DOCTOR` and for the server's log.

use super::state::state;
use super::{access, clock, files};
use crate::ffi::{Context, log_warning};
use dlock_core::{Hazard, ServerFacts};

pub fn hazards(context: &Context) -> Vec<Hazard> {
    let policy = context.config("maxmemory-policy");
    let facts = ServerFacts {
        shows_settings: policy.is_some()
            && context.try_call(c"role", &[]).is_ok()
            && context.subscribers(b"").is_some(),
        aof_drops_transactions: access::aof_may_drop_transactions(),
        evicts_any_key: policy.is_some_and(|policy| policy.starts_with("allkeys"))
            && context.config("maxmemory").is_some_and(|bytes| bytes != "0"),
        dir_takes_files: files::try_dir(&state().stem).is_ok(),
    };
    state().engine.hazards(&facts, clock::time())
}

pub fn warn(hazard: Hazard) {
    log_warning(&hazard.to_string());
}
