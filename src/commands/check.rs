//! `DLOCK.CHECK`.

use super::source::reader;
use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Check;

impl Command for Check {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let (claim, session) = request::claim(call.after_key())?;
        // Not on a replica, which may not have heard that the hold has ended.
        let caller = reader(call.context, call.context.flags(), session)?;
        server::check(call.context, call.key(), claim, caller)
    }
}
