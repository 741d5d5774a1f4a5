//! Changes of role, and the grace.

use crate::schedule::Job;
use crate::{Effects, Engine, Outcome, Settings, Time};

impl Engine {
    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        self.update_grace();
    }

    pub fn promoted(&mut self, now: Time) {
        self.grace.note_promotion(now);
        self.update_grace();
    }

    fn update_grace(&mut self) {
        self.grace.update(self.settings.failover_grace, self.settings.restart_grace);
        self.serve_all();
    }

    pub fn demoted(&mut self) {
        self.departures.stepping_down = true;
        self.schedule.add_at_once(Job::StepDown);
    }

    /// Removes one waiter or watch of a former primary.
    pub(super) fn step_down(&mut self, effects: &mut Effects) {
        if let Some(id) = self.queues.oldest() {
            self.dismiss(id, Outcome::Demoted, effects);
        } else if let Some(id) = self.watchdog.any() {
            self.watchdog.stop(id, &mut self.schedule);
        } else {
            self.departures.stepping_down = false;
            return;
        }
        self.schedule.add_at_once(Job::StepDown);
    }
}
