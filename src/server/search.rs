//! Finding locks that `RENAME`, `MOVE` or `SWAPDB` took elsewhere, so that they still expire.
//!
//! Keyspace events would name the new key, but subscribing to them slows every command and on
//! Valkey 9.1 corrupts replicas. So the old name is tried in each database, and then keys are scanned.

use super::clock;
use super::state::state;
use crate::ffi::{Content, Cursor, Handle, OwnedStr, TimerContext};
use dlock_core::{LockId, Name};

const SCAN_MICROS: u64 = 500;

pub fn try_each_db(context: &TimerContext, missing: LockId, name: Name<'_>) {
    let key = OwnedStr::new(name.key);
    for db in (0..).take_while(|&db| context.select_db(db)).filter(|_| !context.db_is_empty()) {
        if let Content::Ours(Handle(id)) = context.open_to_write(key.get()).content() {
            state().engine.seen_at(LockId(id), Name { db, ..name }, clock::time());
        }
    }
    state().engine.located(missing, clock::time());
}

/// Goes on where the last call stopped, and rests at the end of the last database.
pub fn scan_a_little(context: &TimerContext) {
    let start = clock::time();
    let mut scan = state().scan.take().or_else(|| Some((0, Cursor::new())));
    while let Some((db, cursor)) = &mut scan {
        let db = *db;
        let mut note =
            |key: &[u8], Handle(id)| state().engine.seen_at(LockId(id), Name { db, key }, start);
        if !state().engine.has_missing_locks() || !context.select_db(db) {
            scan = None;
        } else if !cursor.advance(context, &mut note) {
            scan = Some((db + 1, Cursor::new()));
        } else if start.plus_micros(SCAN_MICROS) <= clock::time() {
            break;
        }
    }
    let mut state = state();
    state.scan = scan;
    state.engine.scanned(start, clock::time());
}
