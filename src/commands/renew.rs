//! `DLOCK.RENEW`.

use crate::ffi::{Call, Command};
use crate::server::{self, Source};
use dlock_core::{Refusal, request};

pub struct Renew;

impl Command for Renew {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::renew(call.after_key())?;
        let (flags, client) = (call.context.flags(), call.context.client_id());
        request::forbid(request.autorenew && flags.in_script(), super::AUTORENEW_IN_SCRIPT)?;
        Source::require_primary(flags)?;
        let ms_left =
            server::write(call.context, flags, call.key(), |turn| turn.renew(&request, client))?;
        call.context.reply_integer(ms_left);
        Ok(())
    }
}
