//! `DLOCK.REVOKE`.

use super::source::caller;
use crate::ffi::{Call, Command};
use crate::server::{self, Answer, Response};
use dlock_core::{Refusal, request};

pub struct Revoke;

impl Command for Revoke {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let token = request::revoke(call.after_key())?;
        let caller = caller(call.context, call.context.flags(), None)?;
        server::write(call.context, call.key(), |it| {
            Ok(Response::Reply(it.revoke(token, caller)?.map_or(Answer::Null, Answer::Integer)))
        })
    }
}
