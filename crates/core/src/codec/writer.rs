//! Writing changes, and whole locks, as records.

use super::{holds as layout, tombstone};
use crate::{Change, Hold, Mode, Now};
use tinyvec::TinyVec;

/// Has room for a record of one hold without allocating, unless the owner is very long.
pub type Buffer = TinyVec<[u8; 160]>;

/// Folds the changes to one key into one record.
#[derive(Default)]
pub struct RecordWriter {
    bytes: Buffer,
    /// How many changes it has been given.
    changes: u32,
    has_put: bool,
    exclusive: bool,
}

impl RecordWriter {
    pub fn change_count(&self) -> u32 {
        self.changes
    }

    #[inline(always)]
    pub fn push(&mut self, change: Change<'_>, now: Now) {
        let (mode, owner, hold) = match change {
            Change::Put { mode, owner, hold } => (mode, owner, hold),
            Change::End { owner } => (Mode::Shared, owner, tombstone(now.time)),
        };
        // An exclusive hold replaces the whole lock, so it stands alone.
        if self.changes == 0 || self.exclusive || mode == Mode::Exclusive {
            self.bytes.clear();
            layout::write_head(&mut self.bytes, mode, now);
        }
        layout::write_hold(&mut self.bytes, owner, hold, now.time);
        self.changes += 1;
        self.has_put |= matches!(change, Change::Put { .. });
        self.exclusive = mode == Mode::Exclusive;
    }

    /// Call it once. `None` if there was no change.
    #[inline]
    pub fn finish(&mut self) -> Option<&[u8]> {
        match (self.changes, self.has_put) {
            (0, _) => return None,
            (1, false) => layout::shorten_to_end(&mut self.bytes),
            _ => {}
        }
        self.bytes.extend_from_slice(&layout::TRAILER);
        Some(&self.bytes)
    }
}

/// All of a lock's holds as one record, for RDB and `DUMP`.
pub fn record_of<'a>(
    mode: Mode,
    holds: impl IntoIterator<Item = (&'a [u8], Hold)>,
    now: Now,
) -> Buffer {
    let mut record = Buffer::new();
    layout::write_head(&mut record, mode, now);
    holds
        .into_iter()
        .for_each(|(owner, hold)| layout::write_hold(&mut record, owner, hold, now.time));
    record.extend_from_slice(&layout::TRAILER);
    record
}

/// The same as records of bounded size, for an AOF rewrite.
pub fn records_of<'a>(
    mode: Mode,
    holds: impl IntoIterator<Item = (&'a [u8], Hold)>,
    now: Now,
) -> impl Iterator<Item = Buffer> {
    const HOLDS_PER_RECORD: usize = 128;
    let mut holds = holds.into_iter().peekable();
    std::iter::from_fn(move || {
        holds.peek()?;
        Some(record_of(mode, holds.by_ref().take(HOLDS_PER_RECORD), now))
    })
}

/// Stands in for a lock that cannot be written. It loads, and expires at once.
pub fn ended_record(now: Now) -> Buffer {
    record_of(Mode::Exclusive, [(&b"?"[..], tombstone(now.time))], now)
}
