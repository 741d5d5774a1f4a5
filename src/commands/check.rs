//! `DLOCK.CHECK`.

use super::source::require_primary;
use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Check;

impl Command for Check {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let claim = request::check(call.after_key())?;
        // A replica may not have heard that the hold has ended.
        require_primary(call.context.flags())?;
        call.context
            .reply_integer(server::read(call.context, call.key(), |view| view.check(claim))?);
        Ok(())
    }
}
