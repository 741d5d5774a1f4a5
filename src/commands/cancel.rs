//! `DLOCK.CANCEL`.

use super::source::require_primary;
use crate::ffi::{Call, Command};
use crate::server::{self, Response};
use dlock_core::{Refusal, request};

pub struct Cancel;

impl Command for Cancel {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let owner = request::owner(call.after_key())?;
        require_primary(call.context.flags())?;
        server::write(call.context, call.key(), |it| Ok(Response::integer(it.cancel(owner))))
    }
}
