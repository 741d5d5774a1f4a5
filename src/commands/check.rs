//! `DLOCK.CHECK`.

use super::source::{require_able_to_confirm, require_primary};
use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Check;

impl Command for Check {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let claim = request::check(call.after_key())?;
        // Not on a replica, which may not have heard that the hold has ended.
        let flags = call.context.flags();
        // In a script it guards writes to this same server, which are lost whenever the hold is.
        if flags.in_script() { require_primary(flags) } else { require_able_to_confirm(flags) }?;
        server::check(call.context, call.key(), claim, flags.may_block())
    }
}
