//! Requests that are made in a session, and its polls.

use super::clock;
use super::outbox::send_outcome;
use super::state::state;
use crate::ffi::{BlockHandler, Blocked, Context};
use dlock_core::request::{Caller, InSession, Poll};
use dlock_core::{ClientId, Refusal, Report, Told};

#[cold]
pub fn enter_session(
    context: &Context,
    request: InSession<'_>,
    caller: Caller,
) -> Result<Caller, Refusal> {
    let user = context.user_name();
    state().engine.enter_session(user.get().bytes(), request, caller, clock::time())
}

pub fn poll(context: &Context, request: &Poll<'_>) -> Result<(), Refusal> {
    let (user, client, now) = (context.user_name(), context.client_id(), clock::time());
    let (session, blocks) = state().engine.poll(user.get().bytes(), request, client, now)?;
    if !blocks {
        Polling::reply(context, &session);
    } else if let Some(connection) = Blocked::new::<Polling>(context) {
        state().outbox.polls.insert(client, (connection, session));
    } else {
        state().engine.poll_abandoned(session, client, now);
        return Err(Refusal::Misuse(
            "this server cannot block a subscribed connection: poll on another",
        ));
    }
    Ok(())
}

struct Polling;

impl BlockHandler for Polling {
    /// The session.
    type Answer = ClientId;
    const IS_INTERRUPTIBLE: bool = false;

    fn reply(context: &Context, &session: &ClientId) {
        let (cursor, reports) = match state().engine.collect(session, clock::time()) {
            Ok(news) => news,
            Err(refusal) => return context.reply_error(refusal),
        };
        context.reply_array(2);
        context.reply_integer(cursor);
        context.reply_array(reports.len());
        for Report { number, result } in reports {
            match result {
                Ok(told) => send_outcome(context, number, "OK", told),
                Err(refusal) => {
                    send_outcome(context, number, &refusal.to_string(), Told::default())
                }
            }
        }
    }

    fn abandoned(client: ClientId) {
        let mut state = state();
        if let Some((_, session)) = state.outbox.polls.remove(&client) {
            state.engine.poll_abandoned(session, client, clock::time());
        }
    }
}
