//! Every error that a command can reply with.

use crate::limits::{MAX_DEPTH, MAX_OWNER_BYTES};
use crate::{Millis, Mode};
use std::fmt;

/// Displays as one line of ASCII: the code, then the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Arguments that cannot be meant, or not here.
    Misuse(&'static str),
    /// Holds the word, escaped and cut to length.
    UnknownOption(String),
    RepeatedOption(&'static str),
    MissingValue(&'static str),
    BadNumber {
        what: &'static str,
        least: u64,
        most: u64,
    },
    BadOwner,
    TooDeep,
    Held,
    NotHeldFree,
    NotHeldTaken,
    NotHeldToken,
    NotHeldCapped,
    NotHeldKept,
    NotHeldRevoked,
    NotHeldExpired,
    NotHeldDeleted,
    KeyLeft,
    Abandoned,
    NoSession,
    /// Holds the owner of a hold that was in the way, escaped and cut to length.
    TimedOut(Option<Box<str>>),
    Cancelled,
    Superseded,
    TooMany {
        what: &'static str,
        most: u64,
    },
    Deadlock,
    WrongDepth {
        actual: u32,
    },
    WrongMode {
        actual: Mode,
    },
    Grace {
        left: Millis,
    },
    GraceOnHold {
        left: Millis,
    },
    LeaseTooLong {
        most: Millis,
    },
    TooFewReplicas {
        needed: u64,
    },
    MayBeReplaced,
    LongLeaseCannotWait {
        ordinary: Millis,
    },
    /// Says which file, and what the system said.
    Disk(Box<str>),
    Unconfirmed,
    Moved,
    Demoted,
    QueueFull {
        most: u64,
    },
    NoMemoryToWait,
    TooManyEvictions,
    WrongType,
    ReadOnly,
    NoChannelAccess,
}

/// A client's bytes as they may appear in an error or a log: escaped, and cut to length.
pub fn shown(bytes: &[u8]) -> String {
    const SHOWN_BYTES: usize = 40;
    let more = if bytes.len() > SHOWN_BYTES { "..." } else { "" };
    format!("{}{more}", bytes[..bytes.len().min(SHOWN_BYTES)].escape_ascii())
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misuse(cause) => write!(out, "ERR {cause}"),
            Self::UnknownOption(word) => write!(out, "ERR syntax error: unknown option '{word}'"),
            Self::RepeatedOption(name) => write!(out, "ERR syntax error: {name} is given twice"),
            Self::MissingValue(name) => {
                write!(out, "ERR syntax error: the value for {name} is missing")
            }
            Self::BadNumber { what, least, most } => {
                write!(out, "ERR {what} must be an integer from {least} to {most}")
            }
            Self::BadOwner => {
                write!(out, "ERR the owner must be 1 to {MAX_OWNER_BYTES} bytes long")
            }
            Self::TooDeep => write!(out, "ERR the depth is at its limit of {MAX_DEPTH}"),
            Self::Held => write!(
                out,
                "HELD this owner holds the lock already: use DLOCK.REENTER to nest, or IDEMPOTENT for a resend"
            ),
            Self::NotHeldFree => write!(out, "NOTHELD the lock is free"),
            Self::NotHeldTaken => write!(out, "NOTHELD another owner holds the lock"),
            Self::NotHeldToken => write!(
                out,
                "NOTHELD another hold has the lock, with this owner but a different token"
            ),
            Self::NotHeldCapped => write!(out, "NOTHELD the hold has reached its MAXHOLD"),
            Self::NotHeldKept => {
                write!(out, "NOTHELD the hold has ended, and only its MINHOLD keeps the lock taken")
            }
            Self::NotHeldRevoked => {
                write!(out, "NOTHELD the hold was revoked by DLOCK.REVOKE: stop, and release it")
            }
            Self::NotHeldExpired => write!(out, "NOTHELD the hold has expired"),
            Self::NotHeldDeleted => {
                write!(out, "NOTHELD the lock's key was deleted, overwritten, renamed or evicted")
            }
            Self::KeyLeft => {
                write!(
                    out,
                    "TRYAGAIN the lock's key was deleted or has moved: renew to learn which"
                )
            }
            Self::Abandoned => {
                write!(out, "ABANDONED this owner gave up on the key less than a minute ago")
            }
            Self::NoSession => {
                write!(out, "NOSESSION this server has no session with that cursor: ask again")
            }
            Self::TimedOut(Some(owner)) => write!(out, "TIMEOUT the lock is held by {owner}"),
            Self::TimedOut(None) => write!(out, "TIMEOUT others wait for the lock, or hold it"),
            Self::Cancelled => write!(out, "CANCELLED the wait was cancelled"),
            Self::Superseded => {
                write!(out, "TRYAGAIN another request of this owner has taken over the wait")
            }
            Self::TooMany { what, most } => {
                write!(out, "TOOMANY the server keeps at most {most} {what}: try again later")
            }
            Self::Deadlock => write!(
                out,
                "DEADLOCK this request would wait, directly or through others, for a hold that it names in HOLDING"
            ),
            Self::WrongDepth { actual } => {
                write!(
                    out,
                    "WRONGDEPTH the hold is at depth {actual}, which is neither DEPTH nor one step before it"
                )
            }
            Self::WrongMode { actual } => {
                write!(
                    out,
                    "WRONGMODE this owner holds or waits for the lock in {} mode",
                    actual.as_str()
                )
            }
            Self::Grace { left } => {
                write!(
                    out,
                    "GRACE no lock is granted for another {left} ms, after a failover or restart"
                )
            }
            Self::GraceOnHold { left } => write!(
                out,
                "GRACE this server cannot vouch for the hold for up to {left} ms, after a failover or restart"
            ),
            Self::LeaseTooLong { most } => {
                write!(out, "ERR the time is longer than dlock.max-lease-ms, which is {most}")
            }
            Self::TooFewReplicas { needed } => write!(
                out,
                "NOREPLICAS fewer replicas with the module are connected than dlock.confirm-replicas, which is {needed}"
            ),
            Self::MayBeReplaced => write!(
                out,
                "NOREPLICAS this server has lost touch with its group, and may have been replaced: if the group is gone for good, send DLOCK.GRACE END"
            ),
            Self::LongLeaseCannotWait { ordinary } => write!(
                out,
                "ERR a lease over {ordinary} ms or a revocation must wait for the replicas, which MULTI and scripts cannot: send it on its own, shorten it, or raise dlock.failover-grace-ms"
            ),
            Self::Disk(cause) => write!(
                out,
                "ERR a restart could lose this lease, as {cause}: make the server's dir writable, with free space"
            ),
            Self::Unconfirmed => write!(
                out,
                "NOREPLICAS the replicas or the disk have not confirmed the hold in time"
            ),
            Self::Moved => {
                write!(out, "TRYAGAIN the lock's slot is moving or has moved to another node")
            }
            Self::Demoted => write!(out, "UNBLOCKED this server is no longer the primary"),
            Self::QueueFull { most } => {
                write!(out, "QUEUEFULL this request would pass dlock.max-waiters, which is {most}")
            }
            Self::NoMemoryToWait => write!(
                out,
                "OOM the request cannot wait: the server is over maxmemory, or waiters would take more than a quarter of it"
            ),
            Self::TooManyEvictions => write!(
                out,
                "OOM the server has evicted too many held locks to take more: raise maxmemory, or use a maxmemory-policy that spares them"
            ),
            Self::WrongType => {
                write!(out, "WRONGTYPE Operation against a key holding the wrong kind of value")
            }
            Self::NoChannelAccess => {
                write!(out, "NOPERM this user has no permissions to access the channel of QUEUE")
            }
            Self::ReadOnly => write!(
                out,
                "READONLY this server is a replica, and only the primary decides who holds a lock"
            ),
        }
    }
}
