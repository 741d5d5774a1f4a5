//! The resource that a lock guards. It lives in this process, so no fault can touch it.

use crate::history::Outcome;

#[derive(Default)]
pub struct Counter {
    value: u64,
    newest: u64,
    newest_writer: u64,
}

impl Counter {
    /// A writer shows its token already when it reads. Otherwise its predecessor could still
    /// write between that read and the write that depends on it.
    pub fn read(&mut self, token: u64, as_writer: bool) -> Outcome {
        if token < if as_writer { self.newest } else { self.newest_writer } {
            return Outcome::Fenced;
        }
        self.newest = self.newest.max(token);
        if as_writer {
            self.newest_writer = token;
        }
        Outcome::Number(self.value)
    }

    pub fn write(&mut self, token: u64, value: u64) -> Outcome {
        if token < self.newest {
            return Outcome::Fenced;
        }
        self.value = value;
        Outcome::Number(value)
    }
}
