//! What every kind of client does alike: it records its operations, and it uses the counter.

use super::counter::Counter;
use super::router::Router;
use super::{Caller, Common};
use crate::history::{Call, Mode, Moment, Op, Outcome, Place};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

pub struct Diary {
    common: Arc<Common>,
    pub caller: Caller,
}

impl Diary {
    pub fn new(common: Arc<Common>, key: &str) -> Self {
        Self { common, caller: Caller { key: key.into(), owner: 0, token: 0, more_keys: &[] } }
    }

    pub fn now(&self) -> Moment {
        self.common.now()
    }

    pub fn begin_turn(&mut self) {
        self.caller.owner = self.common.owners.fetch_add(1, Relaxed);
    }

    pub fn send(&self, router: &mut Router, call: Call) -> Outcome {
        let (port, sent) = (router.port(), self.now());
        let mut outcome = router.send(call, &self.caller);
        // A few replies go missing at all times, so that resends meet the faults.
        if fastrand::u8(..200) == 0 && !matches!(outcome, Outcome::Unexpected(_)) {
            router.hang_up();
            outcome = Outcome::NoAnswer;
        }
        self.record(Place::Server(port), sent, call, outcome.clone());
        outcome
    }

    pub fn record(&self, place: Place, sent: Moment, call: Call, outcome: Outcome) {
        let (&Caller { ref key, more_keys, owner, .. }, answered) = (&self.caller, self.now());
        // Only the client's own lock has its counter.
        let more_keys = if place == Place::Counter { &[] } else { more_keys };
        let mut ops = self.common.ops.lock().expect("the history");
        for lock in [key.as_str()].iter().chain(more_keys) {
            let (lock, outcome) = (lock.to_string(), outcome.clone());
            ops.push(Op { lock, owner, place, sent, answered, call, outcome });
        }
    }

    pub fn read_counter(&self, counter: &Mutex<Counter>, mode: Mode) -> Outcome {
        self.touch_counter(counter, Call::Read, mode)
    }

    /// Adds one to what was `seen`. A holder that may not write reads again.
    pub fn write_counter(&self, counter: &Mutex<Counter>, seen: Outcome, mode: Mode) {
        let call = match (seen, mode) {
            (Outcome::Number(seen), Mode::Exclusive) => Call::Write(seen + 1),
            _ => Call::Read,
        };
        self.touch_counter(counter, call, mode);
    }

    fn touch_counter(&self, counter: &Mutex<Counter>, call: Call, mode: Mode) -> Outcome {
        // Recorded under the mutex, so that the history has the counter's own order.
        let mut counter = counter.lock().expect("the counter");
        let sent = self.now();
        let outcome = match call {
            Call::Write(value) => counter.write(self.caller.token, value),
            _ => counter.read(self.caller.token, mode == Mode::Exclusive),
        };
        self.record(Place::Counter, sent, call, outcome.clone());
        outcome
    }
}
