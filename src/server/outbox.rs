//! Pending replies: the connections that `WAIT` has blocked, and the messages for `QUEUE`.

use crate::ffi::Blocked;
use dlock_core::{ClientId, Outcome, WaiterId, Wake};
use std::collections::{BTreeMap, VecDeque};
use uuid::Uuid;

pub struct Answer {
    pub outcome: Outcome,
    pub made_owner: Option<Uuid>,
}

pub struct BlockedWait {
    pub connection: Blocked<Answer>,
    pub waiter: WaiterId,
    pub made_owner: Option<Uuid>,
}

pub struct Message {
    pub channel: Box<[u8]>,
    pub text: Vec<u8>,
}

#[derive(Default)]
pub struct Outbox {
    pub blocked: BTreeMap<ClientId, BlockedWait>,
    pub messages: VecDeque<Message>,
}

impl Outbox {
    #[inline]
    pub fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    pub fn post(&mut self, wake: Wake) {
        let Wake { waiter, listener, owner, names, outcome } = wake;
        let Some(channel) = listener.channel else {
            return self.unblock(listener.client, waiter, outcome);
        };
        let (token, word) = match outcome {
            Outcome::Granted(token) => (token, "granted"),
            Outcome::TimedOut => (0, "timeout"),
            Outcome::Cancelled => (0, "cancelled"),
            Outcome::WrongType => (0, "wrongtype"),
            Outcome::Moved | Outcome::Demoted => (0, "retry"),
            Outcome::Superseded => return,
        };
        let head = format!("{token} {word} ");
        let text = [head.as_bytes(), &owner, b" ", names[0].get().key].concat();
        self.messages.push_back(Message { channel, text });
    }

    fn unblock(&mut self, client: ClientId, waiter: WaiterId, outcome: Outcome) {
        use std::collections::btree_map::Entry::Occupied;
        // A command that panicked may have left a waiter whose connection has gone on to another.
        if let Occupied(entry) = self.blocked.entry(client)
            && entry.get().waiter == waiter
        {
            let BlockedWait { connection, made_owner, .. } = entry.remove();
            connection.unblock(Answer { outcome, made_owner });
        }
    }
}
