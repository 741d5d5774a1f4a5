//! What happens to locks and connections without a lock command. These are reported from places
//! where writing is not safe, so they only take notes, and leave the rest to the timer.

use super::Engine;
use crate::limits::STEPS_PER_TURN;
use crate::{ClientId, Lock, LockId, Name, OwnedName, Ticket, Time};

impl Engine {
    /// The key `name` lost its lock: to `DEL`, `RENAME`, eviction or the like. If the lock is not
    /// [freed](Self::freed) next, it lives on under another name.
    pub fn unlinked(&mut self, id: LockId, name: Name<'_>, on_primary: bool) {
        let Some(leases_end) = self.table.get(id).map(Lock::last_end) else { return };
        self.mark_stray(id);
        if on_primary {
            let name = OwnedName::from(name);
            self.overridden.insert(name.clone(), leases_end);
            self.look_soon(name);
        }
    }

    /// The server has dropped the value. The caller drops the lock, which may be large.
    pub fn freed(&mut self, id: LockId) -> Option<Lock> {
        self.strays.remove(&id);
        self.new_strays.remove(&id);
        self.restored.remove(&id);
        self.table.remove(id)
    }

    /// Any key was evicted. If it was a lock, its holders still believe in their leases.
    pub fn evicted(&mut self, name: Name<'_>) {
        let Some(leases_end) = self.overridden.remove(name) else { return };
        self.stats.overrides += 1;
        let until = self.withheld.get(name).map_or(leases_end, |&earlier| leases_end.max(earlier));
        let name = OwnedName::from(name);
        self.agenda.remove(&(Time::AT_ONCE, name.clone()));
        self.agenda.insert((until, name.clone()));
        self.withheld.insert(name, until);
    }

    /// Clears what is due of the notes on `name`, and says whether there was any.
    pub(super) fn take_override(&mut self, name: Name<'_>, now: Time) -> bool {
        let overridden = self.overridden.remove(name).is_some();
        self.stats.overrides += u64::from(overridden);
        let eviction_over = self.withheld.get(name).is_some_and(|&until| until <= now);
        if eviction_over {
            self.withheld.remove(name);
        }
        overridden || eviction_over
    }

    /// One database or all were emptied. Returns notes for the caller to drop, and their number.
    pub fn flushed(&mut self, db: Option<u32>) -> (impl Send + use<>, usize) {
        self.keys_moved();
        let withheld = self.withheld.take(db);
        let count = withheld.len();
        (withheld, count)
    }

    /// Keys came or went unreported, as with `SWAPDB` or a slot's move: look at every queue.
    pub fn keys_moved(&mut self) {
        self.sweep.restart();
    }

    pub fn promoted(&mut self, now: Time) {
        self.grace.note_promotion(now);
        self.update_grace();
    }

    pub fn demoted(&mut self) {
        self.stepping_down = true;
    }

    pub fn client_closed(&mut self, client: ClientId) {
        if (0..STEPS_PER_TURN).all(|_| self.forget_one_of(client)) {
            self.closed_clients.insert(client);
        }
    }

    /// The server has ended the block of `client` by itself.
    pub fn wait_abandoned(&mut self, ticket: Ticket, client: ClientId) {
        if self.queues.get(ticket).is_some_and(|waiter| waiter.client == client) {
            self.leave(ticket);
        }
    }

    pub(super) fn mark_stray(&mut self, id: LockId) {
        if self.strays.insert(id) {
            self.new_strays.insert(id);
        }
    }

    /// The key `name` holds this lock.
    #[inline]
    pub fn seen_at(&mut self, id: LockId, name: Name<'_>) {
        self.table.place(id, name);
        if !self.strays.is_empty() && self.strays.remove(&id) {
            self.new_strays.remove(&id);
            self.look_soon(name);
        }
    }

    pub fn has_strays(&self) -> bool {
        !self.strays.is_empty()
    }

    pub fn has_new_strays(&self) -> bool {
        !self.new_strays.is_empty()
    }

    /// The last known name of a lock that has gone astray. Each is handed out once.
    pub fn pop_new_stray(&mut self) -> Option<OwnedName> {
        let id = self.new_strays.pop_first()?;
        Some(self.table.get(id)?.name().into())
    }
}
