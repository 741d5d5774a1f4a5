//! Short ways to drive a host, for the tests of single cases.

use crate::host::{Host, text};
use dlock_core::{Incident, Settings, Token};

impl Host {
    pub fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let (mut host, mut settings) = (Self::new(), Settings::default());
        change(&mut settings);
        host.engine.configure(settings);
        host
    }

    /// Runs each line of the form `command => first word of the reply`, for client 1. A line that
    /// is a number moves the clock there and runs the timer.
    #[track_caller]
    pub fn expect(&mut self, transcript: &str) {
        for line in transcript.lines().map(str::trim) {
            if let Some((command, expected)) = line.split_once(" => ") {
                assert_eq!(self.call(1, command).split(' ').next(), Some(expected), "{command}");
            } else {
                self.ms = line.parse().expect(line);
                self.run_timer();
            }
        }
    }

    #[track_caller]
    pub fn token(&mut self, line: &str) -> Token {
        self.call(1, line).strip_prefix("token ").expect(line).parse().unwrap()
    }

    pub fn holders(&self, key: &str) -> Vec<String> {
        self.view(key).holders().map(|(owner, _)| text(owner)).collect()
    }

    pub fn waiters(&self, key: &str) -> Vec<String> {
        self.view(key).waiters().map(|waiter| text(&waiter.owner)).collect()
    }

    /// Takes the incidents, oldest first, as `key owner ms: detail`.
    pub fn incidents(&mut self) -> Vec<String> {
        let line = |it: &Incident| {
            let [key, owner] = it.key_and_owner().map(|bytes| text(&bytes));
            format!("{key} {owner} {}: {}", it.ms, it.detail())
        };
        let mut lines: Vec<_> = self.engine.log.newest_first().map(line).collect();
        self.engine.log.reset();
        lines.reverse();
        lines
    }
}
