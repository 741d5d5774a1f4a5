//! The timer's work on keys, which only a primary that takes writes may do.
//!
//! [`Engine::next_task`] names a key, the server looks at it, and [`Engine::perform`] acts on what
//! it found.

use super::{Engine, Turn};
use crate::limits::STEPS_PER_TURN;
use crate::request::Claim;
use crate::table::RETRY;
use crate::watchdog::WatchKey;
use crate::{Event, Journal, LockId, Name, Now, Outcome, OwnedName, Time, Token};

pub struct Task {
    name: OwnedName,
    purpose: Purpose,
}

#[derive(Clone, Copy)]
enum Purpose {
    Settle,
    Expire(LockId),
    Renew(Token),
    Redate(LockId),
}

impl Task {
    pub fn name(&self) -> Name<'_> {
        self.name.get()
    }
}

/// What the key of a task turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// A lock, or nothing.
    Usable(Option<LockId>),
    OtherType,
    /// Another node of the cluster serves it.
    Elsewhere,
    /// The cluster is down, so this node may have been replaced.
    Unknown,
}

/// A walk over every queue, a name at a time.
pub(super) struct Sweep {
    running: bool,
    cursor: Option<OwnedName>,
    next_start: Time,
}

impl Default for Sweep {
    fn default() -> Self {
        Self { running: false, cursor: None, next_start: Time::NEVER }
    }
}

impl Sweep {
    pub fn restart(&mut self) {
        (self.running, self.cursor) = (true, None);
    }

    pub fn restart_at(&mut self, time: Time) {
        self.next_start = time;
    }
}

impl Engine {
    #[inline]
    pub fn next_task_at(&self) -> Time {
        if self.sweep.running || !self.restored.is_empty() {
            return Time::AT_ONCE;
        }
        let agenda = self.agenda.first().map_or(Time::NEVER, |entry| entry.0);
        let renewal = self.watchdog.next_due().map_or(Time::NEVER, |entry| entry.0);
        self.table.next_due().min(agenda).min(renewal).min(self.sweep.next_start)
    }

    /// Does bounded work, so `None` is no proof that nothing is due: ask [`Self::next_task_at`].
    pub fn next_task(&mut self, now: Time) -> Option<Task> {
        const KINDS: [fn(&mut Engine, Time) -> Option<Task>; 5] = [
            Engine::next_renewal,
            Engine::next_on_agenda,
            Engine::next_expiry,
            Engine::next_of_sweep,
            Engine::next_restored,
        ];
        (0..KINDS.len()).find_map(|_| {
            self.task_kind = (self.task_kind + 1) % KINDS.len();
            KINDS[self.task_kind](self, now)
        })
    }

    fn next_renewal(&mut self, now: Time) -> Option<Task> {
        let (_, key) = self.watchdog.next_due().filter(|entry| entry.0 <= now)?.clone();
        self.watchdog.reschedule(&key, now.plus_ms(RETRY));
        Some(Task { name: key.1, purpose: Purpose::Renew(key.0) })
    }

    fn next_on_agenda(&mut self, now: Time) -> Option<Task> {
        self.agenda.first().filter(|entry| entry.0 <= now)?;
        self.agenda.pop_first().map(|(_, name)| Task { name, purpose: Purpose::Settle })
    }

    fn next_expiry(&mut self, now: Time) -> Option<Task> {
        let id = self.table.pop_due(now).filter(|id| !self.strays.contains(id))?;
        Some(Task { name: self.table.get(id)?.name().into(), purpose: Purpose::Expire(id) })
    }

    fn next_of_sweep(&mut self, now: Time) -> Option<Task> {
        if self.sweep.next_start <= now {
            self.sweep.next_start = Time::NEVER;
            self.sweep.restart();
        }
        if !self.sweep.running {
            return None;
        }
        self.sweep.cursor = self.queues.name_after(self.sweep.cursor.as_ref().map(OwnedName::get));
        self.sweep.running = self.sweep.cursor.is_some();
        Some(Task { name: self.sweep.cursor.clone()?, purpose: Purpose::Settle })
    }

    fn next_restored(&mut self, _: Time) -> Option<Task> {
        let id = self.restored.pop_first()?;
        Some(Task { name: self.table.get(id)?.name().into(), purpose: Purpose::Redate(id) })
    }

    pub fn perform(&mut self, task: &Task, found: Found, now: Now, journal: &mut Journal) {
        let name = task.name();
        if let Purpose::Expire(id) = task.purpose
            && matches!(found, Found::Usable(_) | Found::OtherType)
            && found != Found::Usable(Some(id))
            && self.table.get(id).is_some()
        {
            self.mark_stray(id);
        }
        match found {
            Found::Usable(id) => {
                let mut turn = self.turn(name, id, now, journal);
                match task.purpose {
                    Purpose::Renew(token) => turn.autorenew(&(token, task.name.clone())),
                    Purpose::Redate(restored) if id == Some(restored) => turn.redate(),
                    _ => {}
                }
                turn.settle();
            }
            Found::OtherType => {
                if self.take_override(name, now.time) {
                    journal.events.push(Event::Free);
                }
                self.give_up_on(task, Outcome::WrongType, journal);
            }
            Found::Elsewhere => {
                // A migration looks like DEL, but the lock is not free.
                self.overridden.remove(name);
                self.take_override(name, now.time);
                self.give_up_on(task, Outcome::Moved, journal);
            }
            // Expiries and renewals come up again by themselves.
            Found::Unknown if matches!(task.purpose, Purpose::Settle) => {
                self.agenda.insert((now.time.plus_ms(RETRY), task.name.clone()));
            }
            Found::Unknown => {}
        }
    }

    fn give_up_on(&mut self, task: &Task, outcome: Outcome, journal: &mut Journal) {
        if let Purpose::Renew(token) = task.purpose {
            self.watchdog.stop_hold(task.name(), token);
        }
        for _ in 0..STEPS_PER_TURN {
            let Some((ticket, _)) = self.queues.head(task.name()) else { return };
            journal.wakes.push((self.queues.remove(ticket), outcome));
        }
        self.look_soon(task.name.clone());
    }
}

impl Turn<'_> {
    fn autorenew(&mut self, key: &WatchKey) {
        let Some(watch) = self.engine.watchdog.get(key) else { return };
        let (owner, is_open) =
            (watch.owner.clone(), !self.engine.closed_clients.contains(&watch.client));
        let hold = self.view().hold(Claim { owner: &owner, token: Some(key.0) });
        match hold.ok().filter(|hold| is_open && hold.ends_at < hold.capped_at()) {
            Some(hold) => self.update(&owner, hold.extended(hold.lease, self.now.time)),
            None => self.engine.watchdog.stop(key),
        }
    }

    /// The AOF has the `RESTORE`, whose payload is dated at the `DUMP`. A restart would count the
    /// time between the two against the lease, so the holds are written again with today's date.
    fn redate(&mut self) {
        let Some(lock) = self.id.and_then(|id| self.engine.table.get(id)) else { return };
        self.journal.replicate_lock(lock, self.now);
    }
}
