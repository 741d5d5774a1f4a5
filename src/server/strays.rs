//! Finding locks that `RENAME`, `MOVE` or `SWAPDB` took elsewhere, so that they still expire.
//!
//! Keyspace events would name the new key, but subscribing to them slows every command and on
//! Valkey 9.1 corrupts replicas. So the old name is tried in each database, and then keys are scanned.

use super::apply::lock_in;
use super::state::state;
use crate::ffi::{Context, Cursor, Handle, OwnedStr};
use dlock_core::{Engine, LockId, Millis, Name, OwnedName, Time};

/// The rest after a scan that left a stray unfound, as when one waits to be freed.
const REST: Millis = 1_000;

pub struct Search {
    scan: Option<Scan>,
    next_scan_at: Time,
    /// A lock went astray after the scan began, so the scan may have passed it.
    scan_is_stale: bool,
}

struct Scan {
    db: u32,
    cursor: Cursor,
}

impl Default for Search {
    fn default() -> Self {
        Self { scan: None, next_scan_at: Time::AT_ONCE, scan_is_stale: false }
    }
}

impl Search {
    #[inline]
    pub fn next_step_at(&self, engine: &Engine) -> Time {
        match (engine.has_strays(), engine.has_new_strays()) {
            (false, _) => Time::NEVER,
            (true, false) => self.next_scan_at,
            (true, true) => Time::AT_ONCE,
        }
    }
}

pub fn search_a_little(context: &Context, now: Time) {
    let mut guard = state();
    let shared = &mut *guard;
    if now < shared.search.next_step_at(&shared.engine) {
        return;
    }
    if let Some(name) = shared.engine.pop_new_stray() {
        shared.search.next_scan_at = Time::AT_ONCE;
        shared.search.scan_is_stale = shared.search.scan.is_some();
        drop(guard);
        return try_each_db(context, &name);
    }
    let scan = shared.search.scan.take().unwrap_or_else(|| Scan { db: 0, cursor: Cursor::new() });
    drop(guard);
    let scan = advance(context, scan);
    let search = &mut state().search;
    if scan.is_none() && !std::mem::take(&mut search.scan_is_stale) {
        search.next_scan_at = now.plus_ms(REST);
    }
    search.scan = scan;
}

fn try_each_db(context: &Context, name: &OwnedName) {
    let key = OwnedStr::new(name.get().key);
    for db in (0..).take_while(|&db| context.select_db(db)).filter(|_| !context.db_is_empty()) {
        if let Ok(Some(id)) = lock_in(&context.open_to_write(key.get())) {
            state().engine.seen_at(id, Name { db, ..name.get() });
        }
    }
}

/// `None` once the last database is done.
fn advance(context: &Context, mut scan: Scan) -> Option<Scan> {
    let db = context.select_db(scan.db).then_some(scan.db)?;
    let more = scan.cursor.advance(context, &mut |key, Handle(id)| {
        state().engine.seen_at(LockId(id), Name { db, key })
    });
    Some(if more { scan } else { Scan { db: db + 1, cursor: Cursor::new() } })
}
