//! `DLOCK.RELEASE`.

use super::source::{Source, require_primary};
use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, Transaction, request};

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
        let rule = |transaction: &mut Transaction<'_, '_>| {
            if is_replay {
                transaction.replay_release(request.claim.owner);
                return Ok(0);
            }
            transaction.release(&request)
        };
        server::write(call.context, call.key(), rule, super::integer(call.context))
    }
}
