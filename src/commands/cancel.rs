//! `DLOCK.CANCEL`.

use crate::ffi::{Call, Command};
use crate::server::{self, Source};
use dlock_core::{Refusal, request};

pub struct Cancel;

impl Command for Cancel {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let owner = request::cancel(call.after_key())?;
        let flags = call.context.flags();
        Source::require_primary(flags)?;
        let had_place =
            server::write(call.context, flags, call.key(), |turn| Ok(turn.cancel(owner)))?;
        call.context.reply_integer(had_place.into());
        Ok(())
    }
}
