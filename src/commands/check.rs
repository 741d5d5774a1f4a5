//! `DLOCK.CHECK`.

use super::source::require_primary;
use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Check;

impl Command for Check {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let claim = request::claim(call.after_key())?;
        // Not on a replica, which may not have heard that the hold has ended.
        let flags = call.context.flags();
        require_primary(flags)?;
        server::check(call.context, call.key(), claim, flags.may_block())
    }
}
