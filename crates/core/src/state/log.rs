//! The latest incidents, in memory only.

use crate::incident::Subject;
use crate::{Cause, Incident, Millis, Name, Now, Time, Token};
use std::collections::{BTreeMap, VecDeque};

pub struct Log {
    /// Newest first.
    entries: VecDeque<Incident>,
    /// The id of each entry that is about a hold, by its token and its kind.
    by_hold: BTreeMap<(Token, &'static str), u64>,
    max_len: usize,
    next_id: u64,
    /// A recent reading of both clocks. It dates incidents, since most rules have only one clock.
    clock: Now,
}

impl Log {
    pub(crate) fn new(max_len: u64) -> Self {
        let clock = Now { time: Time(0), date_micros: 0 };
        let (entries, by_hold) = Default::default();
        Self { entries, by_hold, max_len: max_len as usize, next_id: 0, clock }
    }

    pub fn newest_first(&self) -> impl ExactSizeIterator<Item = &Incident> {
        self.entries.iter()
    }

    /// Ids go on rising, so that a reader never sees one twice.
    pub fn reset(&mut self) {
        (self.entries, self.by_hold) = Default::default();
    }

    pub fn set_clock(&mut self, now: Now) {
        self.clock = now;
    }

    pub(crate) fn set_max_len(&mut self, max_len: u64) {
        self.max_len = max_len as usize;
        while self.entries.len() > self.max_len {
            self.pop_oldest();
        }
        self.entries.shrink_to(self.max_len);
    }

    fn pop_oldest(&mut self) -> Option<Incident> {
        let oldest = self.entries.pop_back()?;
        oldest.token.map(|token| self.by_hold.remove(&(token, oldest.cause.kind())));
        Some(oldest)
    }

    /// The keys of one hold share an entry, or one wide request would push out all the others.
    #[inline(never)]
    pub(crate) fn add(&mut self, subject: Subject<'_>, ms: Millis, cause: Cause, now: Time) {
        if self.max_len == 0 {
            return;
        }
        if let Some(token) = subject.token {
            let id = *self.by_hold.entry((token, cause.kind())).or_insert(self.next_id);
            if id < self.next_id {
                self.entries[(self.next_id - 1 - id) as usize].other_keys += 1;
                return;
            }
        }
        let old = if self.entries.len() < self.max_len { None } else { self.pop_oldest() };
        let elapsed = now.0.saturating_sub(self.clock.time.0);
        let unix_ms = self.clock.date_micros.saturating_add_signed(elapsed) / 1_000;
        self.entries.push_front(Incident::new((self.next_id, unix_ms), subject, ms, cause, old));
        self.next_id += 1;
    }

    /// For what concerns the whole server.
    pub(crate) fn add_keyless(&mut self, ms: Millis, cause: Cause, now: Time) {
        self.add(
            Subject { name: Name { db: 0, key: b"" }, owner: b"", token: None },
            ms,
            cause,
            now,
        );
    }
}
