//! `DLOCK.POLL`. Its key only takes it to the right node of a cluster.

use super::source::require_primary;
use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Poll;

impl Command for Poll {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let (request, flags) = (request::poll(call.after_key())?, call.context.flags());
        require_primary(flags)?;
        request::forbid(!flags.may_block(), "DLOCK.POLL is not allowed in MULTI or a script")?;
        server::poll(call.context, &request)
    }
}
