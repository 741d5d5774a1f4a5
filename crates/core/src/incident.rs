//! An entry of `DLOCK.LOG`.

use crate::{GraceCause, Millis, Name, Token};
use std::fmt;

/// Of a key or an owner.
const KEPT_BYTES: usize = 128;

/// What happened. It displays as the entry's detail, in ASCII.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    LeaseRanOut {
        lease: Millis,
    },
    CapReached,
    Revoked,
    RevokedLeaseRanOut,
    Unconfirmed,
    Removed {
        holders: usize,
    },
    Evicted {
        holders: usize,
    },
    WaitRanOut,
    PlaceLapsed,
    /// The cycle, with its keys and owners escaped.
    Cycle(Box<str>),
    GrantedLate,
    CancelledLate,
    ReleasedLate,
    GraceBegan(GraceCause),
    GraceCutByProof,
    GraceCutBySync,
    GraceCutByOperator,
}

impl Cause {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::LeaseRanOut { .. }
            | Self::CapReached
            | Self::RevokedLeaseRanOut
            | Self::Unconfirmed => "expired",
            Self::Revoked => "revoked",
            Self::Removed { .. } | Self::Evicted { .. } => "overridden",
            Self::WaitRanOut | Self::PlaceLapsed => "timeout",
            Self::Cycle(_) => "deadlock",
            Self::GrantedLate | Self::CancelledLate => "slow-wait",
            Self::ReleasedLate => "slow-hold",
            Self::GraceBegan(_)
            | Self::GraceCutByProof
            | Self::GraceCutBySync
            | Self::GraceCutByOperator => "grace",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::LeaseRanOut { lease } => return write!(out, "the lease of {lease} ms ran out"),
            Self::CapReached => "the hold reached MAXHOLD",
            Self::Revoked => "the hold was revoked by DLOCK.REVOKE",
            Self::RevokedLeaseRanOut => "the hold was revoked, and was not released in time",
            Self::Unconfirmed => "the grant was not confirmed, or not fetched",
            Self::Removed { .. } => "the key was deleted, overwritten or renamed",
            Self::Evicted { .. } => "the key was evicted",
            Self::WaitRanOut => "the wait ran out",
            Self::PlaceLapsed => "the owner did not come back for its place",
            Self::Cycle(cycle) => cycle,
            Self::GrantedLate => "the wait ended in a grant",
            Self::CancelledLate => "the wait was cancelled",
            Self::ReleasedLate => "the hold was released",
            Self::GraceBegan(GraceCause::Failover) => "a grace began after a failover",
            Self::GraceBegan(GraceCause::Restart) => "a grace began after a restart",
            Self::GraceCutByProof => "the grace ended early, as no hold was missed",
            Self::GraceCutBySync => "the grace ended early, after a sync from a primary",
            Self::GraceCutByOperator => "the grace was ended by DLOCK.GRACE END",
        })?;
        match self {
            Self::Removed { holders: holders @ 2.. } | Self::Evicted { holders: holders @ 2.. } => {
                write!(out, ", with {holders} holders")
            }
            _ => Ok(()),
        }
    }
}

/// What an incident is about.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub name: Name<'a>,
    pub owner: &'a [u8],
    /// Of a hold, which may have other keys too.
    pub token: Option<Token>,
}

pub struct Incident {
    pub id: u64,
    pub unix_ms: u64,
    pub db: u32,
    pub ms: Millis,
    pub cause: Cause,
    pub(crate) token: Option<Token>,
    /// How many more keys of the same hold it stands for.
    pub(crate) other_keys: usize,
    /// What is kept of the key, and then of the owner.
    text: Vec<u8>,
    /// The lengths that they had.
    lengths: [usize; 2],
}

impl Incident {
    /// Uses the memory of an `old` one, so that a full log does not allocate.
    #[inline]
    pub(crate) fn new(
        (id, unix_ms): (u64, u64),
        Subject { name, owner, token }: Subject<'_>,
        ms: Millis,
        cause: Cause,
        old: Option<Self>,
    ) -> Self {
        let mut text = old.map(|old| old.text).unwrap_or_default();
        text.clear();
        for bytes in [name.key, owner] {
            text.extend_from_slice(&bytes[..bytes.len().min(KEPT_BYTES)]);
        }
        let lengths = [name.key.len(), owner.len()];
        Self { id, unix_ms, db: name.db, ms, cause, token, other_keys: 0, text, lengths }
    }

    pub fn detail(&self) -> String {
        match self.other_keys {
            0 => self.cause.to_string(),
            others => format!("{}, on this key and {others} more", self.cause),
        }
    }

    /// A long one says how much was cut, as in `SLOWLOG`.
    pub fn key_and_owner(&self) -> [Vec<u8>; 2] {
        let (key, owner) = self.text.split_at(self.lengths[0].min(KEPT_BYTES));
        [(key, self.lengths[0]), (owner, self.lengths[1])].map(|(kept, length)| {
            match length - kept.len() {
                0 => kept.to_vec(),
                cut => [kept, format!("... ({cut} more bytes)").as_bytes()].concat(),
            }
        })
    }
}
