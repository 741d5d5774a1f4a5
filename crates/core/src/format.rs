//! The one encoding behind RDB, `DUMP`, AOF and replication. docs/format.md lays it out.
//!
//! Records that have been written must open for ever: a change needs a new [`VERSION`], and the
//! reader for this one stays.

use crate::limits::{MAX_DEPTH, MAX_DURATION, MAX_OWNER_BYTES, MAX_TOKEN};
use crate::packed::{narrow, widen};
use crate::{Hold, Lock, Mode, Now, Time};
use smallvec::SmallVec;
use std::fmt;
use std::ops::RangeInclusive;

pub const VERSION: u8 = 1;

const EXCLUSIVE: u8 = b'X';
const SHARED: u8 = b'S';
const END: u8 = b'E';

/// The server reads on into the footer of a `DUMP` that was cut short. This shows when it has.
const TRAILER: [u8; 4] = *b"\xd1LCK";

/// Some 285 years.
const MAX_AGE_MICROS: u64 = 1 << 53;

/// Has room for a record of one hold without allocating, unless the owner is very long.
pub type Buffer = SmallVec<[u8; 160]>;

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// These holds stand: at least one, and for an exclusive lock only one.
    Holds(Mode, Vec<(&'a [u8], Hold)>),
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

pub fn write_holds<'a>(
    out: &mut Buffer,
    mode: Mode,
    holds: impl IntoIterator<Item = (&'a [u8], Hold)>,
    now: Now,
) {
    let mut head =
        [VERSION, if mode == Mode::Shared { SHARED } else { EXCLUSIVE }, 0, 0, 0, 0, 0, 0, 0, 0];
    head[2..].copy_from_slice(&now.wall_micros.to_le_bytes());
    out.extend_from_slice(&head);
    for (owner, hold) in holds {
        let mut fields = [0; 35];
        fields[..7].copy_from_slice(&narrow::<7>(hold.token));
        fields[7..10].copy_from_slice(&narrow::<3>(hold.depth.into()));
        fields[10..15].copy_from_slice(&narrow::<5>(hold.lease));
        fields[15..20].copy_from_slice(&narrow::<5>(hold.cap.unwrap_or(0)));
        fields[20..27].copy_from_slice(&narrow::<7>(
            now.time.micros_since(hold.granted_at).min(MAX_AGE_MICROS),
        ));
        fields[27..33].copy_from_slice(&narrow::<6>(hold.ends_at.micros_since(now.time)));
        fields[33..].copy_from_slice(&narrow::<2>(owner.len() as u64));
        out.extend_from_slice(&fields);
        out.extend_from_slice(owner);
    }
    out.extend_from_slice(&TRAILER);
}

/// The whole lock as one record, for RDB and `DUMP`.
pub fn record_of(lock: &Lock, now: Now) -> Buffer {
    let mut record = Buffer::new();
    write_holds(&mut record, lock.mode(), lock.holds(), now);
    record
}

/// Stands in for a lock that cannot be written. It loads, and expires at once.
pub fn ended_record(now: Now) -> Buffer {
    let hold =
        Hold { token: 1, depth: 1, lease: 1, cap: None, granted_at: now.time, ends_at: now.time };
    let mut record = Buffer::new();
    write_holds(&mut record, Mode::Exclusive, [(&b"?"[..], hold)], now);
    record
}

/// The whole lock as records of bounded size, for commands.
pub fn records_of(lock: &Lock, now: Now) -> impl Iterator<Item = Buffer> {
    const HOLDS_PER_RECORD: usize = 128;
    let mut holds = lock.holds().peekable();
    std::iter::from_fn(move || {
        holds.peek()?;
        let mut record = Buffer::new();
        write_holds(&mut record, lock.mode(), holds.by_ref().take(HOLDS_PER_RECORD), now);
        Some(record)
    })
}

pub(crate) fn write_end(out: &mut Buffer, owner: &[u8]) {
    out.extend_from_slice(&[VERSION, END]);
    out.extend_from_slice(&narrow::<2>(owner.len() as u64));
    out.extend_from_slice(owner);
    out.extend_from_slice(&TRAILER);
}

pub fn read(bytes: &[u8], now: Now, elapsed: Elapsed) -> Result<Record<'_>, Damage> {
    let (&version, rest) = bytes.split_first().ok_or(Damage::CutShort)?;
    if version != VERSION {
        return Err(Damage::UnknownVersion(version));
    }
    let mut reader = Reader(rest.strip_suffix(&TRAILER).ok_or(Damage::CutShort)?);
    let record = match reader.bytes()? {
        [EXCLUSIVE] => Record::Holds(Mode::Exclusive, reader.holds(now, elapsed, 1)?),
        [SHARED] => Record::Holds(Mode::Shared, reader.holds(now, elapsed, usize::MAX)?),
        [END] => Record::End(reader.owner()?),
        _ => return Err(Damage::Invalid("kind")),
    };
    if reader.0.is_empty() { Ok(record) } else { Err(Damage::Invalid("length")) }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Damage::CutShort)?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn number<const N: usize>(
        &mut self,
        field: &'static str,
        range: RangeInclusive<u64>,
    ) -> Result<u64, Damage> {
        Some(widen::<N>(self.bytes()?))
            .filter(|value| range.contains(value))
            .ok_or(Damage::Invalid(field))
    }

    fn owner(&mut self) -> Result<&'a [u8], Damage> {
        let length = self.number::<2>("owner length", 1..=MAX_OWNER_BYTES as u64)?;
        self.0.split_off(..length as usize).ok_or(Damage::CutShort)
    }

    fn holds(
        &mut self,
        now: Now,
        elapsed: Elapsed,
        most: usize,
    ) -> Result<Vec<(&'a [u8], Hold)>, Damage> {
        let written_at = widen::<8>(self.bytes()?);
        let written_at = match elapsed {
            Elapsed::Nothing => now.time,
            // A clock that went back adds no time: the lease has no more left than it had.
            Elapsed::ByWallClock => now
                .time
                .minus_micros(now.wall_micros.saturating_sub(written_at).min(MAX_AGE_MICROS)),
        };
        let mut holds = vec![self.hold(written_at)?];
        while !self.0.is_empty() && holds.len() < most {
            holds.push(self.hold(written_at)?);
        }
        Ok(holds)
    }

    fn hold(&mut self, written_at: Time) -> Result<(&'a [u8], Hold), Damage> {
        let token = self.number::<7>("token", 1..=MAX_TOKEN)?;
        let depth = self.number::<3>("depth", 1..=MAX_DEPTH.into())? as u32;
        let lease = self.number::<5>("lease", 1..=MAX_DURATION)?;
        let cap = Some(self.number::<5>("cap", 0..=MAX_DURATION)?).filter(|&cap| cap > 0);
        let age = self.number::<7>("age", 0..=MAX_AGE_MICROS)?;
        let most_left = cap.map_or(MAX_DURATION * 1_000, |cap| (cap * 1_000).saturating_sub(age));
        let left = self.number::<6>("time left", 0..=most_left)?;
        let (granted_at, ends_at) = (written_at.minus_micros(age), written_at.plus_micros(left));
        Ok((self.owner()?, Hold { token, depth, lease, cap, granted_at, ends_at }))
    }
}
