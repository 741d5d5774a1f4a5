//! Records of holds, byte by byte. Version 2 is version 1 with more fields for the holds that
//! need them, and only a record with such a hold is written in it. Version 3 also has revoked holds.

use super::reader::Reader;
use super::{Buffer, Damage, Record};
use crate::limits::{MAX_DEPTH, MAX_DURATION, MAX_INTEGER, MAX_OWNER_BYTES, MAX_TOKEN};
use crate::packed::{narrow, widen};
use crate::{Hold, Mode, Now, Time};
use std::ops::RangeInclusive;

pub const PLAIN_VERSION: u8 = 1;
const EXTENDED_VERSION: u8 = 2;
pub const REVOKED_VERSION: u8 = 3;

/// In the owner's length: a weight and a minimum time follow the owner.
const IS_EXTENDED: u64 = 1 << 15;

const EXCLUSIVE: u8 = b'X';
const SHARED: u8 = b'S';
const END: u8 = b'E';

/// The server reads on into the footer of a `DUMP` that was cut short. This shows when it has.
pub const TRAILER: [u8; 4] = *b"\xd1LCK";

const HEAD_BYTES: usize = 10;
/// The fields of a hold that come before its owner's length.
const HOLD_BYTES: usize = 33;

const OWNER_LENGTHS: RangeInclusive<u64> = 1..=MAX_OWNER_BYTES as u64;

/// Some 285 years.
const MAX_AGE_MICROS: u64 = 1 << 53;

#[inline(always)]
pub fn write_head(out: &mut Buffer, mode: Mode, now: Now) {
    let mut head = [PLAIN_VERSION; HEAD_BYTES];
    head[1] = if mode == Mode::Shared { SHARED } else { EXCLUSIVE };
    head[2..].copy_from_slice(&now.date_micros.to_le_bytes());
    out.extend_from_slice(&head);
}

#[inline(always)]
pub fn write_hold(out: &mut Buffer, owner: &[u8], hold: Hold, now: Time) {
    let age = now.micros_since(hold.granted_at).min(MAX_AGE_MICROS);
    let flag = if hold.is_plain() { 0 } else { IS_EXTENDED };
    let mut fields = [0; HOLD_BYTES + 2];
    fields[..7].copy_from_slice(&narrow::<7>(hold.token));
    fields[7..10].copy_from_slice(&narrow::<3>(hold.depth.into()));
    fields[10..15].copy_from_slice(&narrow::<5>(hold.lease));
    fields[15..20].copy_from_slice(&narrow::<5>(hold.cap.unwrap_or(0)));
    fields[20..27].copy_from_slice(&narrow::<7>(age));
    fields[27..33].copy_from_slice(&narrow::<6>(hold.ends_at.micros_since(now)));
    fields[33..].copy_from_slice(&narrow::<2>(owner.len() as u64 | flag));
    out.extend_from_slice(&fields);
    out.extend_from_slice(owner);
    if !hold.is_plain() || hold.is_revoked() {
        out[0] = out[0].max(version_for(&hold));
    }
    if !hold.is_plain() {
        out.extend_from_slice(&narrow::<8>(hold.weight));
        out.extend_from_slice(&narrow::<5>(hold.minimum));
    }
}

/// The oldest that can store it.
fn version_for(hold: &Hold) -> u8 {
    match hold {
        _ if hold.is_revoked() => REVOKED_VERSION,
        _ if hold.is_plain() => PLAIN_VERSION,
        _ => EXTENDED_VERSION,
    }
}

/// Turns a head and one hold into the end of that owner's hold.
pub fn shorten_to_end(out: &mut Buffer) {
    out[1] = END;
    out.drain(2..HEAD_BYTES + HOLD_BYTES);
}

/// `bytes` starts after the version.
pub fn read(version: u8, bytes: &[u8], now: Now) -> Result<Record<'_>, Damage> {
    let mut reader = Reader(bytes.strip_suffix(&TRAILER).ok_or(Damage::CutShort)?);
    let record = match reader.bytes()? {
        [EXCLUSIVE] => reader.holds(Mode::Exclusive, now)?,
        [SHARED] => reader.holds(Mode::Shared, now)?,
        [END] => Record::End(reader.text("owner length", OWNER_LENGTHS)?),
        _ => return Err(Damage::Invalid("kind")),
    };
    let needed = match &record {
        Record::Holds { holds, .. } => holds.iter().map(|it| version_for(&it.1)).max(),
        Record::End(_) => Some(PLAIN_VERSION),
    };
    if needed != Some(version) {
        return Err(Damage::Invalid("version"));
    }
    if reader.0.is_empty() { Ok(record) } else { Err(Damage::Invalid("length")) }
}

impl<'a> Reader<'a> {
    fn holds(&mut self, mode: Mode, now: Now) -> Result<Record<'a>, Damage> {
        let age_micros = now.age_of(widen::<8>(self.bytes()?));
        let mut holds = vec![self.hold(now.time)?];
        while mode == Mode::Shared && !self.0.is_empty() {
            holds.push(self.hold(now.time)?);
        }
        Ok(Record::Holds { mode, holds, age_micros })
    }

    fn hold(&mut self, now: Time) -> Result<(&'a [u8], Hold), Damage> {
        let token = self.number::<7>("token", 1..=MAX_TOKEN)?;
        let depth = self.number::<3>("depth", 0..=MAX_DEPTH.into())? as u32;
        let lease = self.number::<5>("lease", 0..=MAX_DURATION)?;
        let cap = Some(self.number::<5>("cap", 0..=MAX_DURATION)?).filter(|&cap| cap > 0);
        let age = self.number::<7>("age", 0..=MAX_AGE_MICROS)?;
        let most_left = cap.map_or(MAX_DURATION * 1_000, |cap| (cap * 1_000).saturating_sub(age));
        let left = self.number::<6>("time left", 0..=most_left)?;
        let (granted_at, ends_at) = (now.minus_micros(age), now.plus_micros(left));
        let length = widen::<2>(self.bytes()?);
        let owner = self.take("owner length", length & !IS_EXTENDED, OWNER_LENGTHS)?;
        let (weight, minimum) = match length & IS_EXTENDED {
            0 => (1, 0),
            _ => (
                self.number::<8>("weight", 1..=MAX_INTEGER)?,
                self.number::<5>("minimum", 0..=MAX_DURATION)?,
            ),
        };
        if depth == 0 && minimum == 0 {
            return Err(Damage::Invalid("depth"));
        }
        Ok((owner, Hold { token, depth, lease, cap, weight, minimum, granted_at, ends_at }))
    }
}
