//! The timer's work that writes nothing, and so goes on in a pause and on a replica.

use super::Engine;
use crate::{ClientId, Journal, Outcome, Ticket, Time};

impl Engine {
    #[inline]
    pub fn next_chore_at(&self) -> Time {
        if self.stepping_down || !self.closed_clients.is_empty() {
            return Time::AT_ONCE;
        }
        self.queues.next_deadline().map_or(Time::NEVER, |(deadline, _)| deadline)
    }

    /// Does one small piece of each chore that is due.
    pub fn do_chores(&mut self, now: Time, journal: &mut Journal) {
        if let Some(&client) = self.closed_clients.first()
            && !self.forget_one_of(client)
        {
            self.closed_clients.remove(&client);
        }
        if self.stepping_down {
            self.step_down(journal);
        } else if let Some((_, ticket)) = self.queues.next_deadline().filter(|entry| entry.0 <= now)
        {
            self.unblock_queue_behind(ticket);
            self.time_out(ticket, journal);
        }
    }

    fn step_down(&mut self, journal: &mut Journal) {
        if let Some(ticket) = self.queues.any_head() {
            journal.wakes.push((self.queues.remove(ticket), Outcome::Demoted));
        } else if let Some((_, key)) = self.watchdog.next_due().cloned() {
            self.watchdog.stop(&key);
        } else {
            self.stepping_down = false;
        }
    }

    /// Removes one place or watch of a closed connection. Says whether there was one.
    pub(super) fn forget_one_of(&mut self, client: ClientId) -> bool {
        if let Some(ticket) = self.queues.any_of_client(client) {
            self.leave(ticket);
        } else if let Some(key) = self.watchdog.any_of_client(client) {
            self.watchdog.stop(&key);
        } else {
            return false;
        }
        true
    }

    pub(super) fn time_out(&mut self, ticket: Ticket, journal: &mut Journal) {
        let waiter = self.queues.remove(ticket);
        self.stats.timeouts += 1;
        self.stats.wait_micros += u128::from(waiter.deadline.micros_since(waiter.since));
        journal.wakes.push((waiter, Outcome::TimedOut));
    }

    pub(super) fn leave(&mut self, ticket: Ticket) {
        self.unblock_queue_behind(ticket);
        self.queues.remove(ticket);
    }

    /// When the first waiter goes, those behind it may fit.
    fn unblock_queue_behind(&mut self, ticket: Ticket) {
        let Some(name) = self.queues.get(ticket).map(|waiter| waiter.name.clone()) else { return };
        let is_head = self.queues.head(name.get()).is_some_and(|head| head.0 == ticket);
        if is_head && self.queues.len_of(name.get()) > 1 {
            self.look_soon(name);
        }
    }
}
