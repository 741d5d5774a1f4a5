//! Taking in state that was decided elsewhere, or earlier. Nothing here ends a lease that has
//! run out, as the next record may renew it.

use super::{Engine, Turn};
use crate::format::{self, Damage, Elapsed, Record};
use crate::{Lock, LockId, Mode, Name, Now};

/// Where a whole stored lock comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// This server's own files, at a start.
    Restart,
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
        let elapsed =
            if origin == Origin::Restart { Elapsed::ByWallClock } else { Elapsed::Nothing };
        let Record::Holds(mode, holds) = format::read(record, now, elapsed)? else {
            return Err(Damage::Invalid("kind"));
        };
        let highest = holds.iter().map(|(_, hold)| hold.token).max().unwrap_or(0);
        if origin == Origin::Client && highest > self.tokens.ceiling(now.wall_micros) {
            return Err(Damage::Invalid("token, more than a year ahead of the clock"));
        }
        let mut lock = Lock::new(name, mode, holds[0].0, holds[0].1);
        for &(owner, hold) in &holds[1..] {
            lock.put(owner, hold);
        }
        if lock.hold_count() != holds.len() {
            return Err(Damage::Invalid("owner, which holds twice"));
        }
        self.tokens.observe(highest);
        let id = self.table.insert(lock);
        if origin == Origin::Client {
            self.restored.insert(id);
        }
        Ok(id)
    }
}

impl Turn<'_> {
    /// Applies a record from the primary or the AOF.
    pub fn replay(&mut self, record: &[u8], elapsed: Elapsed) -> Result<(), Damage> {
        match format::read(record, self.now, elapsed)? {
            Record::End(owner) => self.replay_release(owner),
            Record::Holds(mode, holds) => {
                let agrees = |lock: &Lock| {
                    lock.mode() == mode && (mode == Mode::Shared || lock.get(holds[0].0).is_some())
                };
                if let Some(id) = self.id.filter(|_| !self.lock().is_some_and(agrees)) {
                    // Only a write on this replica leads here, and the primary's word counts.
                    self.engine.table.remove(id);
                    self.note_lock_gone();
                }
                for (owner, hold) in holds {
                    self.engine.tokens.observe(hold.token);
                    self.store(mode, owner, hold);
                }
                self.journal.replicate_command();
            }
        }
        Ok(())
    }

    /// Applies a final `RELEASE`, the only kind that is replicated as it was sent.
    pub fn replay_release(&mut self, owner: &[u8]) {
        if self.lock().is_some_and(|lock| lock.get(owner).is_some()) {
            self.erase(owner);
        }
        // Or this server's own AOF would miss it.
        self.journal.replicate_command();
    }
}
