//! `DLOCK.RENEW`.

use super::source::require_able_to_confirm;
use crate::ffi::{Call, Command};
use crate::server::{self, Response};
use dlock_core::{Refusal, request};

pub struct Renew;

impl Command for Renew {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let request = request::renew(call.after_key())?;
        let (flags, client) = (call.context.flags(), call.context.client_id());
        request::forbid(request.autorenew && flags.in_script(), super::AUTORENEW_IN_SCRIPT)?;
        require_able_to_confirm(flags)?;
        server::write(call.context, call.key(), |it| {
            it.renew(&request, client).map(Response::integer)
        })
    }
}
