//! How a wait ends other than by a grant. None of it touches a key.

use crate::ids::Places;
use crate::incident::Subject;
use crate::limits::STEPS_PER_TRANSACTION;
use crate::owner::is_candidate;
use crate::schedule::Job;
use crate::{
    Cause, ClientId, Effects, Engine, LockId, Millis, Name, Outcome, PromiseId, Time, Waiter,
    WaiterId, Wake,
};

/// A client times its own wait too, and its `CANCEL` can come just before our timer.
const TIMEOUT_RACE: Millis = 20;

impl Effects {
    pub(super) fn wake(
        &mut self,
        id: WaiterId,
        waiter: Waiter,
        outcome: Outcome,
        promise: Option<PromiseId>,
    ) {
        let Waiter { listener: Some(listener), owner, names, .. } = waiter else { return };
        self.wakes.push(Wake { waiter: id, listener, owner, names, outcome, promise });
    }
}

impl Engine {
    pub(super) fn waiter(&self, id: WaiterId) -> &Waiter {
        self.queues.get(id).expect("a waiter that waits")
    }

    pub(super) fn is_first_everywhere(&self, id: WaiterId) -> bool {
        self.waiter(id).names.iter().all(|name| self.queues.head(name.get()) == Some(id))
    }

    pub(super) fn serve_no_later_than(&mut self, name: Name<'_>, time: Time) {
        self.queues.serve_no_later_than(name, time, &mut self.schedule);
    }

    /// Has the timer serve each queue in which the waiter was first.
    pub(super) fn remove_waiter(&mut self, id: WaiterId) -> Box<Waiter> {
        let waiter = self.queues.remove(id, &mut self.schedule);
        for name in &waiter.names {
            if self.queues.head(name.get()).is_some_and(|head| id < head) {
                self.serve_no_later_than(name.get(), Time::AT_ONCE);
            }
        }
        waiter
    }

    /// Tells the waiter's listener, if it has one, that there is no grant. A time-out names a holder
    /// of `lock`.
    pub(super) fn wake(
        &mut self,
        id: WaiterId,
        (waiter, lock): (Waiter, Option<LockId>),
        outcome: Outcome,
        now: Time,
        effects: &mut Effects,
    ) {
        match waiter.ticket() {
            Some(ticket) => self.post_refusal(ticket, (waiter.names[0].get(), lock), outcome, now),
            None => effects.wake(id, waiter, outcome, None),
        }
    }

    pub(crate) fn dismiss(
        &mut self,
        id: WaiterId,
        outcome: Outcome,
        now: Time,
        effects: &mut Effects,
    ) {
        let waiter = self.remove_waiter(id);
        self.wake(id, (*waiter, None), outcome, now, effects);
    }

    /// The waiter's listener goes. The waiter goes too, unless it asked to keep its place.
    /// Returns it as it was.
    fn stop_listening(&mut self, id: WaiterId, now: Time) -> Waiter {
        let waiter = self.waiter(id);
        let Some(keep) = waiter.keep.filter(|_| waiter.listener.is_some()) else {
            return *self.remove_waiter(id);
        };
        self.queues.edit(id, &mut self.schedule, |waiter| {
            let (names, owner) = (waiter.names.clone(), waiter.owner.clone());
            let absent = Waiter {
                names,
                owner,
                listener: None,
                holding: Box::default(),
                deadline: now.plus_ms(keep),
                ..*waiter
            };
            std::mem::replace(waiter, absent)
        })
    }

    /// Ends a wait whose connection or session has gone, and says whether it did.
    pub(super) fn end_if_gone(&mut self, id: WaiterId, now: Time) -> bool {
        let listener = self.waiter(id).listener.as_ref();
        let is_gone =
            listener.is_some_and(|it| self.departures.closed_clients.contains(&it.client));
        if is_gone {
            self.stop_listening(id, now);
        }
        is_gone
    }

    /// Also ends a wait or an absence whose time is up.
    pub(super) fn end_if_overdue(
        &mut self,
        id: WaiterId,
        now: Time,
        effects: &mut Effects,
    ) -> bool {
        if self.end_if_gone(id, now) {
            return true;
        }
        if now < self.waiter(id).deadline {
            return false;
        }
        // The queue knows its lock, and may go with this waiter.
        let lock = self.queued_for(self.waiter(id).names[0].get());
        let waiter = self.stop_listening(id, now);
        if self.queues.get(id).is_none() {
            self.note_timeout(&waiter, now);
        }
        self.wake(id, (waiter, lock), Outcome::TimedOut, now, effects);
        true
    }

    fn note_timeout(&mut self, waiter: &Waiter, now: Time) {
        if is_candidate(&waiter.owner) {
            return;
        }
        let micros = waiter.deadline.micros_since(waiter.since);
        self.stats.timeouts += 1;
        self.stats.waits.add(micros);
        let cause = if waiter.listener.is_some() { Cause::WaitRanOut } else { Cause::PlaceLapsed };
        self.log.add(waiter.subject(), micros / 1_000, cause, now);
    }

    pub(super) fn cancel_wait(&mut self, id: WaiterId, now: Time, effects: &mut Effects) {
        let waiter = self.remove_waiter(id);
        if waiter.listener.is_some() && waiter.deadline <= now.plus_ms(TIMEOUT_RACE) {
            self.note_timeout(&waiter, now);
        } else {
            let micros = now.micros_since(waiter.since);
            self.log_if_slow(waiter.subject(), micros, Cause::CancelledLate, now);
        }
        self.wake(id, (*waiter, None), Outcome::Cancelled, now, effects);
    }

    /// For a wait or a hold that has lasted `micros`.
    #[inline(always)]
    pub(super) fn log_if_slow(
        &mut self,
        subject: Subject<'_>,
        micros: u64,
        cause: Cause,
        now: Time,
    ) {
        if micros >= self.settings.log_slower_than * 1_000 && !is_candidate(subject.owner) {
            self.log.add(subject, micros / 1_000, cause, now);
        }
    }

    /// Removes absent waiters. The timer does what is too much for one go.
    pub(super) fn end_places(&mut self, mut places: Places, now: Time) {
        let mut steps = 0;
        while steps < STEPS_PER_TRANSACTION {
            steps += match self.queues.next_place(&mut places) {
                Some((id, true)) => self.remove_waiter(id).size(),
                Some((_, false)) => 1,
                None => return,
            };
        }
        self.schedule.add(now, Job::EndPlaces(Box::new(places)));
    }

    /// A connection has closed, or a session has ended.
    pub fn client_closed(&mut self, client: ClientId, now: Time) {
        let mut steps = 0;
        while steps < STEPS_PER_TRANSACTION {
            if let Some(id) = self.queues.any_of_client(client) {
                steps += self.stop_listening(id, now).size();
            } else if let Some(id) = self.watchdog.any_of_client(client) {
                self.watchdog.stop(id, &mut self.schedule);
                steps += 1;
            } else if let Some(hold) = self.sessions.any_hold(client) {
                self.sessions.unfollow(hold);
                steps += 1;
            } else if let Some(letter) = self.sessions.take_any_letter(client) {
                self.leave_untold(letter.untold);
                steps += 1;
            } else {
                self.departures.closed_clients.remove(&client);
                return;
            }
        }
        self.departures.closed_clients.insert(client);
        self.schedule.add(now, Job::DropClient(client));
    }

    /// The server has ended the block of `client` by itself.
    pub fn wait_abandoned(&mut self, id: WaiterId, client: ClientId, now: Time) {
        let listener = self.queues.get(id).and_then(|waiter| waiter.listener.as_ref());
        if listener.is_some_and(|listener| listener.client == client) {
            self.stop_listening(id, now);
        }
    }
}
