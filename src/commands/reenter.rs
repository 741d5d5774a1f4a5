//! `DLOCK.REENTER`.

use crate::ffi::{Call, Command};
use crate::server::{self, Source};
use dlock_core::{Refusal, request};

pub struct Reenter;

impl Command for Reenter {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::reenter(call.after_key())?;
        let flags = call.context.flags();
        Source::require_primary(flags)?;
        let depth = server::write(call.context, flags, call.key(), |turn| turn.reenter(&request))?;
        call.context.reply_integer(depth.into());
        Ok(())
    }
}
