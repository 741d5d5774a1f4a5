//! `DLOCK.RENEW` and `DLOCK.MRENEW`.

use super::keys::{CountedCommand, Keys};
use super::source::caller;
use crate::ffi::{Call, Command, Context, Str};
use crate::server::Response;
use dlock_core::{Refusal, request};

pub struct Renew;

impl Command for Renew {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        run(call.context, &call.key(), call.after_key())
    }
}

impl CountedCommand for Renew {
    fn run<'a>(
        context: &Context,
        keys: &[Str<'a>],
        args: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Refusal> {
        run(context, keys, args)
    }
}

#[inline]
fn run<'a>(
    context: &Context,
    keys: &(impl Keys + ?Sized),
    args: impl Iterator<Item = &'a [u8]>,
) -> Result<(), Refusal> {
    let request = request::renew(args)?;
    let flags = context.flags();
    request::forbid(request.autorenew && flags.in_script(), super::AUTORENEW_IN_SCRIPT)?;
    let caller = caller(context, flags, request.session)?;
    keys.write(context, |it| {
        let left = it.renew(&request, caller)?;
        Ok(Response::promise(it, caller, request.claim.owner, left, left))
    })
}
