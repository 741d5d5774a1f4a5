//! `DLOCK.ACQUIRE` and `DLOCK.MACQUIRE`.

use super::keys::{CountedCommand, Keys};
use super::source::caller;
use crate::ffi::{Call, Command, Context, Str};
use crate::server::{Answer, Response};
use dlock_core::request::{self, ANY_OWNER, forbid};
use dlock_core::{Acquired, Refusal, session_id};
use uuid::Uuid;

pub struct Acquire;

impl Command for Acquire {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        run(call.context, &call.key(), call.after_key())
    }
}

impl CountedCommand for Acquire {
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
    let mut request = request::acquire(args)?;
    let flags = context.flags();
    let channel = request.wait.and_then(|wait| wait.channel);
    forbid(channel.is_some() && !flags.may_block(), "QUEUE is not allowed in MULTI or a script")?;
    forbid(request.terms.autorenew && flags.in_script(), super::AUTORENEW_IN_SCRIPT)?;
    if channel.is_some_and(|channel| !context.may_publish(channel)) {
        return Err(Refusal::NoChannelAccess);
    }
    let caller = caller(context, flags, request.session)?;
    request.wait = request.wait.filter(|_| caller.can_wait);

    let made_owner = (request.owner == ANY_OWNER).then(Uuid::new_v4);
    let owner_text = made_owner.map(|owner| owner.to_string());
    request.owner = owner_text.as_ref().map_or(request.owner, String::as_bytes);

    keys.write(context, |it| {
        Ok(match it.acquire(&request, caller)? {
            Acquired::Granted(token) if caller.number.is_some() => {
                Response::promise(it, caller, request.owner, token, request.terms.lease)
            }
            Acquired::Waiting(_) if caller.number.is_some() => {
                Response::Reply(Answer::InSession(session_id(caller.client), None))
            }
            Acquired::Busy if caller.number.is_some() => {
                Response::Reply(Answer::BusyInSession(session_id(caller.client), it.why_busy()))
            }
            Acquired::Granted(token) => Response::Reply(Answer::granted(token, made_owner)),
            Acquired::Waiting(waiter) if channel.is_none() => Response::Block(waiter, made_owner),
            Acquired::Waiting(_) | Acquired::Busy => Response::Reply(Answer::Null),
        })
    })
}
