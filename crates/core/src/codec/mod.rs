//! The encoding behind RDB, `DUMP`, AOF and replication. docs/contributing/format.md lays it out.
//!
//! Records that have been written must open for ever: a change needs a new version, and the
//! readers for the old ones stay.

mod holds;
mod reader;
mod writer;

pub use writer::{Buffer, RecordWriter, ended_record, record_of, records_of};

use crate::{Change, Hold, Mode, Now, Time};
use std::fmt;

/// The newest version.
const VERSION: u8 = holds::REVOKED_VERSION;

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Holds {
        mode: Mode,
        /// At least one, and for an exclusive lock only one.
        holds: Vec<(&'a [u8], Hold)>,
        /// How long ago it was written, by the wall clock. That may have gone back.
        age_micros: i64,
    },
    /// This owner's hold has ended.
    End(&'a [u8]),
}

/// How much of a lease has passed since its record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elapsed {
    /// None. For a record from another server, whose wall clock means nothing here.
    Nothing,
    /// What the wall clock says. For a record from before a restart.
    ByWallClock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    UnknownVersion(u8),
    CutShort,
    Invalid(&'static str),
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownVersion(version) => {
                write!(out, "the record has format {version}, and this build reads up to {VERSION}")
            }
            Self::CutShort => write!(out, "the record is cut short"),
            Self::Invalid(field) => write!(out, "the record has a bad {field}"),
        }
    }
}

/// The holds get the times that they would have if the record had been written just now.
pub fn read(bytes: &[u8], now: Now) -> Result<Record<'_>, Damage> {
    match bytes.split_first().ok_or(Damage::CutShort)? {
        (&version @ holds::PLAIN_VERSION..=VERSION, rest) => holds::read(version, rest, now),
        (&version, _) => Err(Damage::UnknownVersion(version)),
    }
}

impl<'a> Record<'a> {
    /// What it means in the replication stream or the AOF.
    pub fn into_changes(self, elapsed: Elapsed, now: Time) -> Vec<Change<'a>> {
        match self {
            Self::End(owner) => vec![Change::End { owner }],
            Self::Holds { mode, holds, age_micros } => {
                let age_micros = if elapsed == Elapsed::ByWallClock { age_micros } else { 0 };
                let change = |(owner, hold): (_, Hold)| {
                    if mode == Mode::Shared && hold == tombstone(now) {
                        Change::End { owner }
                    } else {
                        Change::Put { mode, owner, hold: hold.older_by(age_micros) }
                    }
                };
                holds.into_iter().map(change).collect()
            }
        }
    }
}

/// Stands for the end of a hold in a list of holds. A reader that does not know this takes it for
/// a lease that has run out, which comes to the same.
fn tombstone(now: Time) -> Hold {
    Hold { ends_at: now, ..Hold::new(1, 1, now) }
}
