//! Taking in state that was decided elsewhere, or earlier. Nothing here ends a lease that has
//! run out, as the next record may renew it.

use super::transaction::{KeyIndex, Transaction};
use crate::codec::{self, Damage, Elapsed, Record};
use crate::limits::{MAX_DURATION, UNREADABLE_OWNER, UNREADABLE_TOKEN};
use crate::succession::Data;
use crate::{Change, Engine, Hold, Lock, LockId, Mode, Name, Now, Time};

/// Where a whole stored lock comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// This server's own RDB file.
    Rdb,
    /// This server's own AOF: a `RESTORE`, unless [`Engine::loaded_from_snapshot`] follows.
    Aof,
    /// The primary.
    Replication,
    /// `RESTORE`, from a client or a migration.
    Client,
}

impl Engine {
    /// Takes in a lock that is about to be stored under `name`.
    pub fn load(
        &mut self,
        name: Name<'_>,
        record: &[u8],
        origin: Origin,
        now: Now,
    ) -> Result<LockId, Damage> {
        let Record::Holds { mode, holds, age_micros } = codec::read(record, now)? else {
            return Err(Damage::Invalid("kind"));
        };
        let highest = holds.iter().map(|(_, hold)| hold.token).max().unwrap_or(0);
        if origin == Origin::Client && highest > self.tokens.ceiling(now.date_micros) {
            return Err(Damage::Invalid("token, more than a year ahead of the clock"));
        }
        // A replica's file may be its primary's, with that one's dates, and a partial resync keeps
        // the holds. A cluster node learns its role only later.
        let is_replica =
            !self.is_primary || (self.peers.is_cluster && self.expected_data == Data::Replicated);
        let elapsed = if origin == Origin::Rdb && !is_replica { age_micros } else { 0 };
        let mut lock = Lock::new(name, mode, holds[0].0, holds[0].1.older_by(elapsed));
        for &(owner, hold) in &holds[1..] {
            lock.put(mode, owner, hold.older_by(elapsed));
        }
        if lock.hold_count() != holds.len() {
            return Err(Damage::Invalid("owner, which holds twice"));
        }
        self.catch_up_with(highest, now);
        if origin == Origin::Replication {
            self.heir.lag.note(age_micros, lock.last_end(), now.time);
        } else if origin == Origin::Rdb && is_replica {
            self.heir.lag.note_late(age_micros.unsigned_abs(), lock.last_end(), now.time);
        }
        let id = self.table.insert(lock, &mut self.schedule);
        if matches!(origin, Origin::Client | Origin::Aof) {
            self.moved.mark_undated(id, &mut self.schedule);
        }
        self.moved.latest_from_aof = (origin == Origin::Aof).then_some((id, age_micros));
        Ok(id)
    }

    /// The key that was loaded last was part of a snapshot, so its record's date can be believed.
    /// That of a `RESTORE` cannot: the leases began anew when it ran, not at the `DUMP`.
    pub fn loaded_from_snapshot(&mut self) {
        if let Some((id, age_micros)) = self.moved.latest_from_aof.take()
            && self.moved.mark_dated(id, &mut self.schedule)
        {
            self.table.age_by(id, age_micros, &mut self.schedule);
        }
    }
}

impl Transaction<'_, '_> {
    /// Applies a record from the primary or the AOF.
    ///
    /// One that cannot be read may have been a grant, so the lock gets a holder that stays until
    /// an operator or a later exclusive hold removes it. The error says that this is news.
    pub fn replay(&mut self, key: KeyIndex, record: &[u8], elapsed: Elapsed) -> Result<(), Damage> {
        // Or this server's own AOF would miss it.
        self.keys[key].verbatim = true;
        match codec::read(record, self.now) {
            Ok(record) => {
                if let (Record::Holds { holds, age_micros, .. }, Elapsed::Nothing) =
                    (&record, elapsed)
                {
                    let last_end =
                        holds.iter().fold(Time::AT_ONCE, |end, it| end.max(it.1.ends_at));
                    self.engine.heir.lag.note(*age_micros, last_end, self.now.time);
                }
                for change in record.into_changes(elapsed, self.now.time) {
                    let is_shared = matches!(change, Change::Put { mode: Mode::Shared, .. });
                    if !(is_shared && self.is_unreadable(key)) {
                        self.apply(key, change);
                    }
                    // A slot is being imported.
                    if let (Change::Put { owner, .. }, Elapsed::Nothing, true) =
                        (change, elapsed, self.engine.is_primary)
                    {
                        self.keep(key, owner);
                    }
                }
                Ok(())
            }
            Err(_) if self.is_unreadable(key) => Ok(()),
            Err(damage) => {
                let hold = Hold::new(UNREADABLE_TOKEN, MAX_DURATION, self.now.time);
                self.apply(
                    key,
                    Change::Put { mode: Mode::Exclusive, owner: UNREADABLE_OWNER, hold },
                );
                Err(damage)
            }
        }
    }

    fn is_unreadable(&self, key: KeyIndex) -> bool {
        let hold = self.lock(key).and_then(|lock| lock.get(UNREADABLE_OWNER));
        hold.is_some_and(|hold| hold.token == UNREADABLE_TOKEN)
    }

    /// Applies a final `RELEASE`, the only command that is replicated as it was sent.
    pub fn replay_release(&mut self, owner: &[u8]) {
        self.keys[0].verbatim = true;
        self.apply(0, Change::End { owner });
    }

    /// Writes the holds of a restored lock again, with today's date.
    pub(super) fn redate(&mut self) {
        let Some(id) = self.keys[0].lock else { return };
        if self.engine.moved.mark_dated(id, &mut self.engine.schedule)
            && let Some(lock) = self.engine.table.get(id)
        {
            for (owner, hold) in lock.holds() {
                self.keys[0].record.push(Change::Put { mode: lock.mode(), owner, hold }, self.now);
            }
            self.engine.keep_lock(id, self.now);
        }
    }
}
