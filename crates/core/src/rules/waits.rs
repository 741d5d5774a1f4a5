//! How a wait ends other than by a grant. None of it touches a key.

use crate::limits::STEPS_PER_TRANSACTION;
use crate::schedule::Job;
use crate::{ClientId, Effects, Engine, Name, Outcome, Time, Waiter, WaiterId, Wake};

impl Effects {
    /// Tells the waiter's listener, if it has one.
    pub(super) fn wake(&mut self, id: WaiterId, waiter: Waiter, outcome: Outcome) {
        let Waiter { listener: Some(listener), owner, names, .. } = waiter else { return };
        self.wakes.push(Wake { waiter: id, listener, owner, names, outcome, promise: None });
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

    pub(super) fn dismiss(&mut self, id: WaiterId, outcome: Outcome, effects: &mut Effects) {
        let waiter = self.remove_waiter(id);
        effects.wake(id, *waiter, outcome);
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
            let absent =
                Waiter { names, owner, listener: None, deadline: now.plus_ms(keep), ..*waiter };
            std::mem::replace(waiter, absent)
        })
    }

    /// Ends a wait whose connection has closed, and says whether it did.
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
        let waiter = self.stop_listening(id, now);
        if self.queues.get(id).is_none() {
            self.stats.timeouts += 1;
            self.stats.wait_micros += u128::from(waiter.deadline.micros_since(waiter.since));
        }
        effects.wake(id, waiter, Outcome::TimedOut);
        true
    }

    pub fn client_closed(&mut self, client: ClientId, now: Time) {
        if (0..STEPS_PER_TRANSACTION).all(|_| self.drop_one_of(client, now)) {
            self.departures.closed_clients.insert(client);
            self.schedule.add(now, Job::DropClient(client));
        } else {
            self.departures.closed_clients.remove(&client);
        }
    }

    /// Ends one wait or watch of a closed connection. Says whether there was one.
    fn drop_one_of(&mut self, client: ClientId, now: Time) -> bool {
        if let Some(id) = self.queues.any_of_client(client) {
            self.stop_listening(id, now);
        } else if let Some(id) = self.watchdog.any_of_client(client) {
            self.watchdog.stop(id, &mut self.schedule);
        } else {
            return false;
        }
        true
    }

    /// The server has ended the block of `client` by itself.
    pub fn wait_abandoned(&mut self, id: WaiterId, client: ClientId, now: Time) {
        let listener = self.queues.get(id).and_then(|waiter| waiter.listener.as_ref());
        if listener.is_some_and(|listener| listener.client == client) {
            self.stop_listening(id, now);
        }
    }
}
