//! The timer's work. [`Engine::next_step`] does a job, or says what the server must do for it.

use super::transaction::Transaction;
use crate::limits::STEPS_PER_TRANSACTION;
use crate::name::Names;
use crate::schedule::{Job, RETRY};
use crate::state::Blocker;
use crate::succession::journal::read_hold;
use crate::{
    Effects, Engine, Event, LockId, Name, Now, Outcome, OwnedName, Priority, PromiseId, Time,
};
use smallvec::smallvec;

pub enum Step {
    /// The job is done, but for its effects.
    Done,
    /// Open these keys, and then call [`Transaction::perform`] or [`Engine::obstructed`].
    Open(Task),
    /// Try this name in each database for [`Engine::seen_at`], and then call [`Engine::located`].
    Locate(LockId, OwnedName),
    /// Scan some keys for [`Engine::seen_at`], and then call [`Engine::scanned`].
    Scan,
    /// Call [`Engine::pulse`] and [`Engine::ask_peers`].
    Pulse,
    /// Send [`Engine::notice`] to the other nodes.
    TellPeers,
    /// Give [`Engine::disk_work`] to the disk.
    Save,
    /// Send the replies of [`Engine::take_kept`].
    SendKept,
    /// Send the reply that was held back, or if it is false, say that it was not confirmed.
    Answer(PromiseId, bool),
}

/// A job that needs keys.
pub struct Task {
    job: Job,
    names: Names,
}

impl Task {
    /// It may go ahead while a cluster is down, as a replica that syncs then must get the holds.
    pub fn is_restore(&self) -> bool {
        self.job == Job::Restore
    }

    /// In the order that a transaction wants them.
    pub fn names(&self) -> &[OwnedName] {
        &self.names
    }
}

/// Why a key cannot hold a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    OtherType,
    /// Another node of the cluster serves it.
    Elsewhere,
}

impl Engine {
    /// Does bounded work. `None` if no job of this priority is due.
    pub fn next_step(
        &mut self,
        priority: Priority,
        now: Now,
        effects: &mut Effects,
    ) -> Option<Step> {
        let job = self.schedule.pop_due(priority, now.time)?;
        let name_of = |id| self.table.get(id).map(|lock| OwnedName::from(lock.name()));
        let names = match &job {
            Job::Renew(id) => self.watchdog.get(*id).map(|watch| smallvec![watch.name.clone()]),
            Job::Serve(name) => {
                self.queues.note_served(name.get());
                Some(smallvec![name.clone()])
            }
            Job::ServeWaiter(id) => {
                self.queues.set_blocker(*id, Blocker::Unknown);
                self.queues.get(*id).map(|waiter| waiter.names.clone())
            }
            Job::Announce(name) => Some(smallvec![name.clone()]),
            Job::Expire(id) | Job::Redate(id) if self.moved.is_missing(*id) => None,
            Job::Expire(id) | Job::Redate(id) => name_of(*id).map(|name| smallvec![name]),
            Job::Locate(id) => {
                return Some(name_of(*id).map_or(Step::Done, |it| Step::Locate(*id, it)));
            }
            Job::TakeBack(token) => {
                self.promises.untold.get(token).map(|untold| untold.names.clone())
            }
            Job::Sequel(id) => self.promises.sequels.get(id).map(|sequel| sequel.names.clone()),
            &Job::Answer(id, is_confirmed) if self.post_deferred(id, is_confirmed, now.time) => {
                None
            }
            &Job::Answer(id, is_confirmed) => return Some(Step::Answer(id, is_confirmed)),
            Job::Scan => return Some(Step::Scan),
            Job::Pulse => return Some(Step::Pulse),
            Job::TellPeers => return Some(Step::TellPeers),
            Job::Save => return Some(Step::Save),
            Job::SendKept => return Some(Step::SendKept),
            Job::Restore => self.journal.unrestored.name_after(None).map(|name| {
                self.schedule.add(now.time, Job::Restore);
                smallvec![name]
            }),
            _ => {
                self.do_without_keys(&job, now, effects);
                None
            }
        };
        Some(names.map_or(Step::Done, |names| Step::Open(Task { job, names })))
    }

    fn do_without_keys(&mut self, job: &Job, moment: Now, effects: &mut Effects) {
        let now = moment.time;
        match *job {
            Job::EndPromise(id) => self.end_overdue_promise(id, now),
            Job::EndGrace => self.save_state(),
            Job::Review => self.review(now),
            Job::KeepPage(page) => self.keep_page(page, moment),
            Job::DropClient(client) => self.client_closed(client, now),
            Job::StepDown => self.step_down(now, effects),
            Job::EndWait(id) => drop(self.end_if_overdue(id, now, effects)),
            Job::ReviewSession(id) => self.review_session(id, now),
            Job::ForgetAbandoned => self.abandoned.forget_some(now, &mut self.schedule),
            Job::EndPlaces(ref places) => self.end_places((**places).clone(), now),
            Job::Dismantle => self.dismantle(now),
            Job::FileOverride => self.overrides.file_latest(&mut self.schedule),
            Job::ForgetEvictions => self.evictions.forget_some(now, &mut self.schedule),
            Job::CheckPage(page) => self.table.check_page(page, now, &mut self.schedule),
            Job::ServeAll => {
                if let Some(name) = self.queues.advance_cursor() {
                    self.serve_no_later_than(name.get(), now);
                    self.schedule.add(now, Job::ServeAll);
                }
            }
            _ => unreachable!("{job:?} needs keys"),
        }
    }

    /// The task could not be done, and is to be tried again.
    pub fn postpone(&mut self, task: Task, now: Time) {
        let due = now.plus_ms(RETRY);
        match task.job {
            Job::Renew(id) => self.watchdog.renew_at(id, due, &mut self.schedule),
            Job::Serve(name) => self.serve_no_later_than(name.get(), due),
            // Its page comes up again.
            Job::Expire(_) => {}
            job => self.schedule.add(due, job),
        }
    }

    /// A rule on this key has panicked, perhaps before it served the queue.
    pub fn interrupted(&mut self, name: Name<'_>, now: Time) {
        self.serve_no_later_than(name, now.plus_ms(RETRY));
    }

    /// One key of the task cannot hold a lock, so nobody can wait for it.
    pub fn obstructed(
        &mut self,
        task: &Task,
        key: usize,
        obstacle: Obstacle,
        moment: Now,
        effects: &mut Effects,
    ) {
        let (name, now) = (task.names[key].get(), moment.time);
        match (&task.job, obstacle) {
            (&Job::Renew(id), _) => self.watchdog.stop(id, &mut self.schedule),
            (&Job::TakeBack(token), _) => drop(self.take_untold(token)),
            (&Job::Sequel(id), _) => drop(self.finish_sequel(id, false)),
            (&(Job::Expire(id) | Job::Redate(id)), Obstacle::OtherType) => self.not_found(id),
            _ => {}
        }
        // The holds of the last run cannot go there, but their holders may still believe in them.
        if let Some(records) = self.journal.unrestored.remove(name) {
            let ends = records.values().filter_map(|it| read_hold(&it.1, moment).ok());
            let until = ends.map(|it| it.2.frees_at()).fold(now, Time::max);
            self.evictions.add(name, until, &mut self.schedule);
        }
        let outcome = match obstacle {
            Obstacle::OtherType => {
                if self.take_override(name, now) {
                    self.notify(key, Event::Free, effects);
                }
                Outcome::WrongType
            }
            Obstacle::Elsewhere => {
                // A migration looks like DEL, but the lock is not free.
                if self.overrides.take(name).is_some() {
                    self.journal.delete(name);
                    self.schedule_disk();
                    self.holds_moved(now);
                }
                self.take_override(name, now);
                Outcome::Moved
            }
        };
        // Removing the last of these has the timer come back for any others.
        let mut steps = 0;
        while let Some(id) = self.queues.head(name).filter(|_| steps < STEPS_PER_TRANSACTION) {
            steps += self.waiter(id).size();
            self.dismiss(id, outcome, now, effects);
        }
    }

    /// The lock is not under the name that it remembers.
    fn not_found(&mut self, id: LockId) {
        if self.table.get(id).is_some() {
            self.moved.mark_missing(id, &mut self.schedule);
        }
    }
}

impl Transaction<'_, '_> {
    pub fn perform(&mut self, task: &Task) {
        self.restore();
        match task.job {
            Job::Expire(id) | Job::Redate(id) if self.keys[0].lock != Some(id) => {
                self.engine.not_found(id);
            }
            Job::Renew(id) => self.autorenew(id),
            Job::TakeBack(token) => self.take_back(token),
            Job::Sequel(id) => self.run_sequel(id),
            _ => {}
        }
        self.settle_all();
        if let Job::Redate(_) = task.job {
            self.redate();
        }
    }
}
