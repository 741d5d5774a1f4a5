//! `DLOCK.RELEASE`.

use super::source::{Source, require_primary};
use crate::ffi::{Call, Command};
use crate::server::{self, Response};
use dlock_core::{Refusal, request};

pub struct Release;

impl Command for Release {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::release(call.after_key())?;
        let flags = call.context.flags();
        let is_replay = Source::of(call.context, flags) != Source::Client;
        if !is_replay {
            require_primary(flags)?;
        }
        server::write(call.context, call.key(), |it| {
            if is_replay {
                it.replay_release(request.claim.owner);
                return Ok(Response::integer(0_u32));
            }
            it.release(&request).map(Response::integer)
        })
    }
}
