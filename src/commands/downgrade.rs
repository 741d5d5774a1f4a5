//! `DLOCK.DOWNGRADE`.

use super::source::caller;
use crate::ffi::{Call, Command};
use crate::server::{self, Response};
use dlock_core::{Refusal, request};

pub struct Downgrade;

impl Command for Downgrade {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let (claim, session) = request::claim(call.after_key())?;
        let caller = caller(call.context, call.context.flags(), session)?;
        server::write(call.context, call.key(), |it| {
            let left = it.downgrade(claim, caller)?;
            Ok(Response::promise(it, caller, claim.owner, left, left))
        })
    }
}
