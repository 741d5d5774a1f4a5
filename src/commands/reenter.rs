//! `DLOCK.REENTER`.

use super::source::require_able_to_confirm;
use crate::ffi::{Call, Command};
use crate::server::{self, Response};
use dlock_core::{Refusal, request};

pub struct Reenter;

impl Command for Reenter {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::reenter(call.after_key())?;
        require_able_to_confirm(call.context.flags())?;
        server::write(call.context, call.key(), |it| it.reenter(&request).map(Response::integer))
    }
}
