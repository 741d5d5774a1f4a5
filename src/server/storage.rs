//! The `dlock-key` type: RDB, `DUMP`, AOF rewrite, and keys lost to other commands.

use super::state::state;
use super::{APPLY, clock, inject_panic, reclaim};
use crate::ffi::{DataType, Digest, Flags, Handle, LoadSource, guard, log_warning};
use dlock_core::codec::{self, Damage};
use dlock_core::{Lock, LockId, Name, Origin};
use std::ffi::{CStr, c_int};

pub struct LockType;

fn with_lock<T>(Handle(id): Handle, read: impl FnOnce(&Lock) -> T) -> T {
    read(state().engine.lock(LockId(id)).expect("a key refers to a lock that is gone"))
}

impl DataType for LockType {
    const NAME: &'static CStr = c"dlock-key";
    /// It never changes, since each record has its own version.
    const ENCODING_VERSION: c_int = 1;
    const REWRITE_COMMAND: &'static CStr = APPLY;

    fn load(db: u32, key: &[u8], record: &[u8], encoding_version: c_int) -> Option<Handle> {
        let mut state = state();
        let origin = match state.loading {
            Some(LoadSource::Rdb) => Origin::Rdb,
            Some(LoadSource::Aof) => Origin::Aof,
            None if Flags::of_server().is_primary() => Origin::Client,
            Some(LoadSource::Primary) | None => Origin::Replication,
        };
        // The server passes on any version without a check.
        let loaded = if encoding_version == Self::ENCODING_VERSION {
            state.engine.load(Name { db, key }, record, origin, clock::now())
        } else {
            Err(Damage::Invalid("encoding version"))
        };
        let loaded = loaded
            .inspect_err(|damage| log_warning(&format!("a stored lock was refused: {damage}")));
        loaded.ok().map(|LockId(id)| Handle(id))
    }

    fn save(handle: Handle, write: impl FnOnce(&[u8])) {
        let record = guard(|| {
            with_lock(handle, |lock| {
                inject_panic(|| lock.name().key);
                codec::record_of(lock.mode(), lock.holds(), clock::now())
            })
        });
        // To write nothing after a panic would make the whole file unreadable.
        write(&record.unwrap_or_else(|| codec::ended_record(clock::now())));
    }

    fn rewrite(handle: Handle, mut emit: impl FnMut(&[u8])) {
        with_lock(handle, |lock| {
            codec::records_of(lock.mode(), lock.holds(), clock::now())
                .for_each(|record| emit(&record))
        });
    }

    /// Leaves out the times, which differ a little between a primary and its replicas.
    fn digest(handle: Handle, digest: &Digest) {
        with_lock(handle, |lock| {
            for (owner, hold) in lock.holds() {
                digest.add_entry(
                    owner,
                    &[
                        lock.mode() as u64,
                        hold.token,
                        hold.depth.into(),
                        hold.lease,
                        hold.cap.unwrap_or(0),
                        hold.weight,
                        hold.minimum,
                    ],
                );
            }
        });
    }

    fn memory_usage(handle: Handle) -> usize {
        with_lock(handle, Lock::memory_usage)
    }

    fn unlinked(Handle(id): Handle, db: u32, key: &[u8]) {
        let flags = Flags::of_server();
        let on_primary = flags.is_primary() && !flags.is_loading();
        state().engine.unlinked(LockId(id), Name { db, key }, on_primary, clock::time());
    }

    fn freed(Handle(id): Handle) {
        reclaim::on_freed(LockId(id));
    }
}
