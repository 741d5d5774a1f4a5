//! Telling waiters how their wait ended: by reply for `WAIT`, by message for `QUEUE`.

use super::state::{state, update};
use crate::ffi::{BlockHandler, Blocked, Context, OwnedStr};
use dlock_core::{ClientId, Outcome, Refusal, Ticket, Token, Waiter};
use std::collections::{BTreeMap, VecDeque};
use uuid::Uuid;

/// The messages published in one go. The timer sends the rest.
const MESSAGES_AT_ONCE: usize = 256;

#[derive(Default)]
pub struct Mail {
    blocked: BTreeMap<ClientId, Block>,
    unpublished: VecDeque<Message>,
}

struct Block {
    client: Blocked<Wait>,
    ticket: Ticket,
    made_owner: Option<Uuid>,
}

struct Message {
    channel: Box<[u8]>,
    text: Vec<u8>,
}

impl Mail {
    pub fn has_unpublished(&self) -> bool {
        !self.unpublished.is_empty()
    }

    fn post(&mut self, waiter: Waiter, outcome: Outcome) {
        let Some(channel) = waiter.channel else {
            if let Some(block) = self.blocked.remove(&waiter.client) {
                block.client.unblock((outcome, block.made_owner));
            }
            return;
        };
        let (token, word) = match outcome {
            Outcome::Granted(token) => (token, "granted"),
            Outcome::TimedOut => (0, "timeout"),
            Outcome::Cancelled => (0, "cancelled"),
            Outcome::WrongType => (0, "wrongtype"),
            Outcome::Moved | Outcome::Demoted => (0, "retry"),
            Outcome::Superseded => return,
        };
        let text =
            [format!("{token} {word} ").as_bytes(), &waiter.owner, b" ", waiter.name.get().key]
                .concat();
        self.unpublished.push_back(Message { channel, text });
    }
}

/// Blocks the calling client until the wait with this ticket ends.
pub fn block(context: &Context, ticket: Ticket, made_owner: Option<Uuid>) -> Result<(), Refusal> {
    let id = context.client_id();
    let Some(client) = Blocked::new(context) else {
        update(|state| state.engine.wait_abandoned(ticket, id));
        return Err(Refusal::Misuse(
            "this server cannot block a subscribed connection: use QUEUE, or WAIT on another",
        ));
    };
    state().mail.blocked.insert(id, Block { client, ticket, made_owner });
    Ok(())
}

pub fn deliver(context: &Context, wakes: &mut Vec<(Box<Waiter>, Outcome)>) {
    let has_messages = {
        let mail = &mut state().mail;
        wakes.drain(..).for_each(|(waiter, outcome)| mail.post(*waiter, outcome));
        mail.has_unpublished()
    };
    if has_messages {
        // On 7.0 a message to the calling connection would land inside the reply to EXEC.
        if !context.flags().in_multi() {
            publish_some(context);
        }
        update(|_| ());
    }
}

pub fn publish_some(context: &Context) {
    for _ in 0..MESSAGES_AT_ONCE {
        let Some(Message { channel, text }) = state().mail.unpublished.pop_front() else { return };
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
    type Answer = (Outcome, Option<Uuid>);

    fn reply(context: &Context, &(outcome, made_owner): &Self::Answer) {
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

    fn disconnected(client: ClientId) {
        update(|state| {
            if let Some(block) = state.mail.blocked.remove(&client) {
                state.engine.wait_abandoned(block.ticket, client);
            }
        });
    }
}
