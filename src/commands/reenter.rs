//! `DLOCK.REENTER`.

use super::source::caller;
use crate::ffi::{Call, Command};
use crate::server::{self, Response};
use dlock_core::{Millis, Refusal, request};

pub struct Reenter;

impl Command for Reenter {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::reenter(call.after_key())?;
        let caller = caller(call.context, call.context.flags(), request.session)?;
        server::write(call.context, call.key(), |it| {
            let depth = it.reenter(&request, caller)?;
            Ok(Response::promise(it, caller, request.claim.owner, depth.into(), Millis::MAX))
        })
    }
}
