//! What the rules decided, for the server to carry out.

use crate::codec::RecordWriter;
use crate::name::Names;
use crate::{ClientId, LockId, PromiseId, Refusal, Time, Token, WaiterId};
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Acquired,
    Released,
    Expired,
    Free,
}

impl Event {
    const NAMED: [(Self, &str); 4] = [
        (Self::Acquired, "acquired"),
        (Self::Released, "released"),
        (Self::Expired, "expired"),
        (Self::Free, "free"),
    ];
}

/// A set of events, written as their names with spaces between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Events(u8);

impl Events {
    pub const ALL: Self = Self((1 << Event::NAMED.len()) - 1);

    #[inline]
    pub fn has(self, event: Event) -> bool {
        self.0 & 1 << event as u8 != 0
    }

    /// Takes commas too, and any letter case. `None` if a word names no event.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let words = text.split(|&byte| byte == b',' || byte.is_ascii_whitespace());
        words.filter(|word| !word.is_empty()).try_fold(Self(0), |set, word| {
            let named = Event::NAMED.iter().find(|it| word.eq_ignore_ascii_case(it.1.as_bytes()));
            named.map(|&(event, _)| Self(set.0 | 1 << event as u8))
        })
    }

    pub fn names(self) -> String {
        let named = Event::NAMED.iter().filter(|it| self.has(it.0));
        named.map(|it| it.1).collect::<Vec<_>>().join(" ")
    }
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Granted(Token),
    TimedOut,
    Cancelled,
    /// A later wait by the same owner has the place now.
    Superseded,
    WrongType,
    /// Another node of the cluster serves the key.
    Moved,
    Demoted,
    /// It was granted, but the replicas did not confirm that.
    Unconfirmed,
}

impl Outcome {
    /// As a reply. `WAIT` and `QUEUE` have shorter words for some of these.
    pub fn result(self) -> Result<Token, Refusal> {
        Err(match self {
            Self::Granted(token) => return Ok(token),
            Self::TimedOut => Refusal::TimedOut(None),
            Self::Cancelled => Refusal::Cancelled,
            Self::Superseded => Refusal::Superseded,
            Self::WrongType => Refusal::WrongType,
            Self::Moved => Refusal::Moved,
            Self::Demoted => Refusal::Demoted,
            Self::Unconfirmed => Refusal::Unconfirmed,
        })
    }
}

/// Who is to hear how a wait ends.
#[derive(Clone, Debug)]
pub struct Listener {
    /// The connection or the session. The wait ends with it.
    pub client: ClientId,
    pub via: Via,
}

#[derive(Clone, Debug)]
pub enum Via {
    /// The reply to `WAIT`.
    Reply,
    /// A message, for `QUEUE`.
    Channel(Box<[u8]>),
    /// The session's poll. The engine sees to that, so it makes no [`Wake`].
    Session(Ticket),
}

/// A request that was made in a session.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub session: ClientId,
    /// What its client calls it.
    pub number: u64,
    pub asked_at: Time,
}

#[derive(Debug)]
pub struct Wake {
    pub waiter: WaiterId,
    pub listener: Listener,
    pub owner: Arc<[u8]>,
    pub names: Names,
    pub outcome: Outcome,
    /// What it must wait for.
    pub promise: Option<PromiseId>,
}

/// What concerns more than one key, in order. The usual command fills it without allocating.
#[derive(Default)]
pub struct Effects {
    /// Each with the index of its key in the transaction.
    pub events: SmallVec<[(u16, Event); 4]>,
    pub wakes: Vec<Wake>,
    /// What the command's own reply must wait for.
    pub promise: Option<PromiseId>,
}

/// What goes to the replicas and the AOF.
#[derive(Debug, PartialEq, Eq)]
pub enum Replication<'a> {
    /// A record in the stored format.
    Record(&'a [u8]),
    /// The command as it was sent, which costs the server far less.
    Verbatim,
}

/// One key of a transaction: what it held, and what is to become of it.
pub struct OpenKey<'a> {
    pub(crate) key: &'a [u8],
    /// What the key holds, with the changes so far.
    pub(crate) lock: Option<LockId>,
    pub(crate) deleted: bool,
    pub(crate) created: bool,
    pub(crate) record: RecordWriter,
    /// The command itself is replicated, in place of a record.
    pub(crate) verbatim: bool,
}

impl<'a> OpenKey<'a> {
    #[inline]
    pub fn new(key: &'a [u8], lock: Option<LockId>) -> Self {
        let record = RecordWriter::default();
        Self { key, lock, deleted: false, created: false, record, verbatim: false }
    }

    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    #[inline]
    pub fn has_changed(&self) -> bool {
        self.verbatim || self.record.change_count() > 0
    }

    /// The lock that the key held is gone.
    pub fn deleted(&self) -> bool {
        self.deleted
    }

    /// The key is to hold this lock, after any deletion.
    pub fn created(&self) -> Option<LockId> {
        self.lock.filter(|_| self.created)
    }

    /// All of the key's changes as one effect, since the server would wrap two in `MULTI`, which
    /// some servers drop from their AOF. Call it once. `None` if nothing has changed.
    #[inline]
    pub fn finish(&mut self) -> Option<Replication<'_>> {
        if self.verbatim {
            return Some(Replication::Verbatim);
        }
        self.record.finish().map(Replication::Record)
    }
}
