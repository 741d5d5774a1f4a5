//! `DLOCK.ACQUIRE`.

use super::source::require_able_to_confirm;
use crate::ffi::{Call, Command};
use crate::server::{self, Answer, Response};
use dlock_core::request::{self, ANY_OWNER, forbid};
use dlock_core::{Acquired, Refusal};
use uuid::Uuid;

pub struct Acquire;

impl Command for Acquire {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let mut request = request::acquire(call.after_key())?;
        let (context, flags) = (call.context, call.context.flags());
        let channel = request.wait.and_then(|wait| wait.channel);
        forbid(
            channel.is_some() && !flags.may_block(),
            "QUEUE is not allowed in MULTI or a script",
        )?;
        forbid(request.terms.autorenew && flags.in_script(), super::AUTORENEW_IN_SCRIPT)?;
        if channel.is_some_and(|channel| !context.may_publish(channel)) {
            return Err(Refusal::NoChannelAccess);
        }
        require_able_to_confirm(flags)?;
        request.wait = request.wait.filter(|_| flags.may_block());

        let made_owner = (request.owner == ANY_OWNER).then(Uuid::new_v4);
        let owner_text = made_owner.map(|owner| owner.to_string());
        request.owner = owner_text.as_ref().map_or(request.owner, String::as_bytes);

        let client = context.client_id();
        server::write(context, call.key(), |it| {
            Ok(match it.acquire(&request, client)? {
                Acquired::Granted(token) => Response::Reply(Answer::granted(token, made_owner)),
                Acquired::Waiting(waiter) if channel.is_none() => {
                    Response::Block(waiter, made_owner)
                }
                Acquired::Waiting(_) | Acquired::Busy => Response::Reply(Answer::Null),
            })
        })
    }
}
