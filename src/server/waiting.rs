//! Telling waiters how their wait ended: by reply for `WAIT`, by message for `QUEUE`.

use super::clock;
use super::outbox::{Answer, BlockedWait, Message};
use super::state::state;
use crate::ffi::{BlockHandler, Blocked, Context, OwnedStr};
use dlock_core::{ClientId, Outcome, Refusal, Token, WaiterId, Wake};
use uuid::Uuid;

/// The messages published in one go. The worker sends the rest.
const MESSAGES_AT_ONCE: usize = 256;

/// Blocks the calling client until its wait ends.
pub fn block(context: &Context, waiter: WaiterId, made_owner: Option<Uuid>) -> Result<(), Refusal> {
    let client = context.client_id();
    let Some(connection) = Blocked::new::<Wait>(context) else {
        state().engine.wait_abandoned(waiter, client, clock::time());
        return Err(Refusal::Misuse(
            "this server cannot block a subscribed connection: use QUEUE, or WAIT on another",
        ));
    };
    state().outbox.blocked.insert(client, BlockedWait { connection, waiter, made_owner });
    Ok(())
}

pub fn deliver(context: &Context, wakes: &mut Vec<Wake>) {
    let has_messages = {
        let outbox = &mut state().outbox;
        wakes.drain(..).for_each(|wake| outbox.post(wake));
        outbox.has_messages()
    };
    // On 7.0 a message to the calling connection would land inside the reply to EXEC.
    if has_messages && !context.flags().in_multi() {
        publish_some(context);
    }
}

fn publish_some(context: &Context) {
    let batch: Vec<_> = {
        let messages = &mut state().outbox.messages;
        messages.drain(..messages.len().min(MESSAGES_AT_ONCE)).collect()
    };
    for Message { channel, text } in batch {
        context.publish(OwnedStr::new(&channel).get(), OwnedStr::new(&text).get());
    }
}

/// The reply to a successful `ACQUIRE`, with the owner if the server made it.
#[inline]
pub fn reply_granted(context: &Context, token: Token, made_owner: Option<Uuid>) {
    let Some(owner) = made_owner else { return context.reply_integer(token) };
    context.reply_array(2);
    context.reply_integer(token);
    context.reply_bytes(owner.to_string());
}

struct Wait;

impl BlockHandler for Wait {
    type Answer = Answer;

    fn reply(context: &Context, &Answer { outcome, made_owner }: &Answer) {
        match outcome {
            Outcome::Granted(token) => reply_granted(context, token, made_owner),
            Outcome::TimedOut | Outcome::Cancelled | Outcome::Superseded => context.reply_null(),
            Outcome::WrongType => context.reply_error(Refusal::WrongType),
            Outcome::Moved => context
                .reply_error("TRYAGAIN the lock's slot is moving or has moved to another node"),
            Outcome::Demoted => {
                context.reply_error("UNBLOCKED this server is no longer the primary")
            }
        }
    }

    fn abandoned(client: ClientId) {
        let mut state = state();
        if let Some(wait) = state.outbox.blocked.remove(&client) {
            state.engine.wait_abandoned(wait.waiter, client, clock::time());
        }
    }
}
