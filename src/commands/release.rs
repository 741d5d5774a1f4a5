//! `DLOCK.RELEASE`.

use crate::ffi::{Call, Command};
use crate::server::{self, Source};
use dlock_core::{Refusal, request};

pub struct Release;

impl Command for Release {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::release(call.after_key())?;
        let flags = call.context.flags();
        let is_replay = Source::of(call.context, flags) != Source::Client;
        if !is_replay {
            Source::require_primary(flags)?;
        }
        let depth = server::write(call.context, flags, call.key(), |turn| {
            if is_replay {
                turn.replay_release(request.claim.owner);
                return Ok(0);
            }
            turn.release(&request)
        })?;
        call.context.reply_integer(depth.into());
        Ok(())
    }
}
