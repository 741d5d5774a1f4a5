//! `DLOCK.REENTER`.

use super::source::require_primary;
use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Reenter;

impl Command for Reenter {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::reenter(call.after_key())?;
        require_primary(call.context.flags())?;
        server::write(
            call.context,
            call.key(),
            |it| it.reenter(&request),
            super::integer(call.context),
        )
    }
}
