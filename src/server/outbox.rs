//! Pending replies: blocked connections, messages for `QUEUE`, and what waits for replicas.

use crate::ffi::{Blocked, Context};
use dlock_core::{ClientId, Outcome, PromiseId, Refusal, Token, Told, Via, WaiterId, Wake};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use uuid::Uuid;

/// A reply that may have to be sent later.
pub enum Answer {
    Ok,
    Null,
    Integer(u64),
    /// A grant to an owner that the server made.
    TokenAndOwner(Token, Uuid),
    Depths(Vec<Option<u32>>),
    /// With the session's id. `None` if the outcome is to come by its poll.
    InSession(u64, Option<Told>),
    /// The same for a lock that is busy. That is no error.
    BusyInSession(u64, Refusal),
    Error(Refusal),
}

impl Answer {
    #[inline]
    pub fn granted(token: Token, made_owner: Option<Uuid>) -> Self {
        made_owner.map_or(Self::Integer(token), |owner| Self::TokenAndOwner(token, owner))
    }

    #[inline(always)]
    pub fn send(&self, context: &Context) {
        match self {
            Self::Ok => context.reply_status("OK"),
            Self::Null => context.reply_null(),
            Self::Integer(value) => context.reply_integer(*value),
            Self::TokenAndOwner(token, owner) => {
                context.reply_array(2);
                context.reply_integer(*token);
                context.reply_bytes(owner.to_string());
            }
            Self::Depths(depths) => {
                context.reply_array(depths.len());
                for depth in depths {
                    match *depth {
                        Some(depth) => context.reply_integer(depth.into()),
                        None => context.reply_null(),
                    }
                }
            }
            Self::InSession(id, Some(told)) => send_outcome(context, *id, "OK", *told),
            Self::InSession(id, None) => send_outcome(context, *id, "PENDING", Told::default()),
            Self::BusyInSession(id, cause) => {
                send_outcome(context, *id, &cause.to_string(), Told::default())
            }
            Self::Error(refusal) => context.reply_error(refusal),
        }
    }
}

/// The status is a string even for an error, since many clients cannot read one inside an array.
pub fn send_outcome(context: &Context, number: u64, status: &str, told: Told) {
    context.reply_array(5);
    context.reply_integer(number);
    context.reply_bytes(status);
    [told.value, told.waited, told.left].into_iter().for_each(|it| context.reply_integer(it));
}

pub struct BlockedWait {
    pub connection: Blocked<Answer>,
    pub waiter: WaiterId,
    pub made_owner: Option<Uuid>,
    /// It has been granted, and waits for replicas.
    pub promise: Option<PromiseId>,
}

pub struct Message {
    pub channel: Box<[u8]>,
    pub text: Vec<u8>,
}

pub enum Unconfirmed {
    Reply(Blocked<Answer>, Answer),
    Wake(Wake),
}

#[derive(Default)]
pub struct Outbox {
    pub blocked: BTreeMap<ClientId, BlockedWait>,
    /// Each with its session.
    pub polls: BTreeMap<ClientId, (Blocked<ClientId>, ClientId)>,
    pub messages: VecDeque<Message>,
    pub unconfirmed: BTreeMap<PromiseId, Unconfirmed>,
}

impl Outbox {
    #[inline]
    pub fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    pub fn post(&mut self, mut wake: Wake) {
        let promise = wake.promise.take();
        // A command that panicked may have left a waiter whose connection has gone on to another.
        let mut blocked = match self.blocked.entry(wake.listener.client) {
            Entry::Occupied(entry) if entry.get().waiter == wake.waiter => Some(entry),
            _ => None,
        };
        if let Some(id) = promise {
            blocked.iter_mut().for_each(|entry| entry.get_mut().promise = promise);
            self.unconfirmed.insert(id, Unconfirmed::Wake(wake));
        } else if matches!(wake.listener.via, Via::Channel(_)) {
            self.messages.extend(message(wake));
        } else if let Some(entry) = blocked {
            let BlockedWait { connection, made_owner, .. } = entry.remove();
            connection.unblock(answer(wake.outcome, made_owner));
        }
    }

    /// Sends what was held back, or the reason why it cannot be.
    pub fn settle(&mut self, id: PromiseId, result: Result<(), Refusal>) {
        match (self.unconfirmed.remove(&id), result) {
            (Some(Unconfirmed::Reply(connection, answer)), result) => {
                connection.unblock(result.map_or_else(Answer::Error, |()| answer))
            }
            (Some(Unconfirmed::Wake(wake)), Ok(())) => self.post(wake),
            (Some(Unconfirmed::Wake(wake)), Err(_)) => {
                self.post(Wake { outcome: Outcome::Unconfirmed, ..wake })
            }
            (None, _) => {}
        }
    }
}

fn answer(outcome: Outcome, made_owner: Option<Uuid>) -> Answer {
    match outcome {
        Outcome::TimedOut | Outcome::Cancelled | Outcome::Superseded => Answer::Null,
        _ => outcome.result().map_or_else(Answer::Error, |it| Answer::granted(it, made_owner)),
    }
}

fn message(wake: Wake) -> Option<Message> {
    let (token, word) = match wake.outcome {
        Outcome::Granted(token) => (token, "granted"),
        Outcome::TimedOut => (0, "timeout"),
        Outcome::Cancelled => (0, "cancelled"),
        Outcome::WrongType => (0, "wrongtype"),
        Outcome::Moved | Outcome::Demoted | Outcome::Unconfirmed => (0, "retry"),
        Outcome::Superseded => return None,
    };
    let head = format!("{token} {word} ");
    let text = [head.as_bytes(), &wake.owner, b" ", wake.names[0].get().key].concat();
    let Via::Channel(channel) = wake.listener.via else { return None };
    Some(Message { channel, text })
}
