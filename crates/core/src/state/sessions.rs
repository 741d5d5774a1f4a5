//! The sessions: what each has yet to hear, and the holds whose loss it is to hear of.
//!
//! A session stands where a connection would, and has a [`ClientId`] that no connection has. So its
//! waiters are found and removed as those of a connection are.

use crate::ids::HoldId;
use crate::{ClientId, Name, PromiseId, Refusal, Ticket, Time, Token};
use foldhash::quality::RandomState;
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

const IS_SESSION: ClientId = 1 << 63;

/// What its client knows a session by. It is also the cursor before its first outcome.
pub fn session_id(session: ClientId) -> u64 {
    session & !IS_SESSION
}

pub struct Session {
    /// Its user, a space, and the name that its client chose.
    name: Arc<[u8]>,
    /// The cursors of its last outcome, of the last that was sent, and of the last acknowledged.
    pub latest: u64,
    pub sent: u64,
    pub acknowledged: u64,
    /// How many of its requests wait for the disk or the replicas.
    pub deferred: u64,
    /// The connection that is blocked in its poll, and until when.
    pub poll: Option<(ClientId, Time)>,
    /// When it ends, unless a poll is blocked.
    pub ends_at: Time,
    /// When it is looked at.
    pub due: Time,
}

impl Session {
    pub fn backlog(&self) -> u64 {
        self.latest - self.acknowledged + self.deferred
    }
}

/// A request that has succeeded.
#[derive(Clone, Copy)]
pub struct Success {
    /// What the command would have replied outside a session.
    pub value: u64,
    /// The hold of its first key.
    pub hold: HoldId,
    /// A successor has the hold until then, or waits that long.
    pub until: Time,
}

/// An outcome that a session has not acknowledged.
pub struct Letter {
    pub ticket: Ticket,
    pub result: Result<Success, Refusal>,
    /// The new holds that it tells of. They are taken back if it is never sent.
    pub untold: SmallVec<[Token; 1]>,
}

#[derive(Default)]
pub struct Sessions {
    hasher: RandomState,
    opened: u64,
    by_name: BTreeMap<Arc<[u8]>, ClientId>,
    pub open: BTreeMap<ClientId, Session>,
    /// By session and cursor.
    pub letters: BTreeMap<(ClientId, u64), Letter>,
    pub deferred: BTreeMap<PromiseId, Letter>,
    /// The latest request that was told of each hold.
    holders: BTreeMap<HoldId, Ticket>,
    holds: BTreeSet<(ClientId, HoldId)>,
    /// The connections whose polls are to be answered now.
    pub ready: Vec<ClientId>,
}

impl Sessions {
    pub fn find(&self, name: &[u8]) -> Option<ClientId> {
        self.by_name.get(name).copied()
    }

    /// The id is random, so that no other node or run gives the same. It leaves room below 2^53
    /// for its cursors.
    pub fn add(&mut self, name: &[u8], ends_at: Time) -> ClientId {
        let session = loop {
            self.opened += 1;
            let session = IS_SESSION | (1 + (self.hasher.hash_one(self.opened) >> 12));
            if !self.open.contains_key(&session) {
                break session;
            }
        };
        let (name, [latest, sent, acknowledged]) = (Arc::from(name), [session_id(session); 3]);
        self.by_name.insert(Arc::clone(&name), session);
        let (deferred, poll, due) = (0, None, Time::NEVER);
        let new = Session { name, latest, sent, acknowledged, deferred, poll, ends_at, due };
        self.open.insert(session, new);
        session
    }

    pub fn remove(&mut self, session: ClientId) -> Option<Session> {
        self.open.remove(&session).inspect(|old| _ = self.by_name.remove(&old.name))
    }

    pub fn take_any_letter(&mut self, session: ClientId) -> Option<Letter> {
        let (&key, _) = self.letters.range((session, 0)..=(session, u64::MAX)).next()?;
        self.letters.remove(&key)
    }

    #[inline]
    pub fn has_holders(&self) -> bool {
        !self.holders.is_empty()
    }

    pub fn hold_id(&self, name: Name<'_>, token: Token) -> HoldId {
        HoldId(token, self.hasher.hash_one(name))
    }

    pub fn is_followed(&self, hold: HoldId) -> bool {
        self.holders.contains_key(&hold)
    }

    /// A request that comes late does not displace a later one of its session.
    pub fn follow(&mut self, hold: HoldId, ticket: Ticket) {
        let known = self.holders.entry(hold).or_insert(ticket);
        if known.session != ticket.session {
            self.holds.remove(&(std::mem::replace(known, ticket).session, hold));
        }
        known.number = known.number.max(ticket.number);
        self.holds.insert((ticket.session, hold));
    }

    pub fn unfollow(&mut self, hold: HoldId) -> Option<Ticket> {
        self.holders.remove(&hold).inspect(|ticket| _ = self.holds.remove(&(ticket.session, hold)))
    }

    pub fn any_hold(&self, session: ClientId) -> Option<HoldId> {
        let &(found, hold) = self.holds.range((session, HoldId(0, 0))..).next()?;
        (found == session).then_some(hold)
    }
}
