//! `DLOCK.ABANDON` and `DLOCK.MABANDON`.

use super::keys::{CountedCommand, Keys};
use super::source::require_primary;
use crate::ffi::{Call, Command, Context, Str};
use crate::server::{self, Response};
use dlock_core::{Refusal, request};

pub struct Abandon;

impl Command for Abandon {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        <Self as CountedCommand>::run(call.context, &[call.key()], call.after_key())
    }
}

impl CountedCommand for Abandon {
    fn run<'a>(
        context: &Context,
        keys: &[Str<'a>],
        args: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Refusal> {
        let owner = request::owner(args)?;
        require_primary(context.flags())?;
        // Even if the owner cannot be remembered, what it has must end.
        let refused = server::refuse_owner(context, keys, owner);
        // A key of another type may be free by the time that a late request comes.
        let mut usable = keys.to_vec();
        usable.retain(|&key| !server::is_other_type(context, key));
        if usable.is_empty() {
            return refused.map(|()| context.reply_integer(0));
        }
        usable.write(context, |it| {
            let has_ended = it.abandon(owner);
            refused.map(|()| Response::integer(has_ended))
        })
    }
}
