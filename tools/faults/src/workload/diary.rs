//! What every kind of client does alike: it records its operations, and it uses the counter.

use super::{Caller, Common, Seat};
use crate::history::{Call, Mode, Moment, Op, Outcome, Place};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Diary {
    common: Arc<Common>,
    seat: Arc<Seat>,
    pub caller: Caller<'static>,
    pub ops: Vec<Op>,
}

impl Diary {
    pub fn new(common: Arc<Common>, seat: Arc<Seat>) -> Self {
        let caller = Caller { key: seat.lock.key, owner: 0, token: 0, more_keys: &[] };
        Self { common, seat, caller, ops: Vec::new() }
    }

    pub fn now(&self) -> Moment {
        self.common.epoch.elapsed()
    }

    pub fn begin_turn(&mut self) {
        self.caller.owner = self.common.owners.fetch_add(1, Relaxed);
    }

    pub fn granted(&mut self, token: Option<u64>) {
        // With 0 for all, the counter lets everything through.
        self.caller.token = token.unwrap_or(0);
        self.seat.must_hold.store(false, Relaxed);
    }

    pub fn record(&mut self, place: Place, sent: Moment, call: Call, outcome: Outcome) {
        let (Caller { key, more_keys, owner, .. }, answered) = (self.caller, self.now());
        // Only the client's own lock has its counter.
        let more_keys = if place == Place::Counter { &[] } else { more_keys };
        for &lock in std::iter::once(&key).chain(more_keys) {
            self.ops.push(Op {
                lock,
                owner,
                place,
                sent,
                answered,
                call,
                outcome: outcome.clone(),
            });
        }
    }

    pub fn read_counter(&mut self, mode: Mode) -> Outcome {
        self.touch_counter(Call::Read, mode)
    }

    /// Adds one to what was `seen`. A holder that may not write reads again.
    pub fn write_counter(&mut self, seen: Outcome, mode: Mode) {
        let call = match (seen, mode) {
            (Outcome::Number(seen), Mode::Exclusive) => Call::Write(seen + 1),
            _ => Call::Read,
        };
        self.touch_counter(call, mode);
    }

    fn touch_counter(&mut self, call: Call, mode: Mode) -> Outcome {
        let seat = self.seat.clone();
        // Recorded under the mutex, so that the history has the counter's own order.
        let mut counter = seat.counter.lock().expect("the counter");
        let sent = self.now();
        let outcome = match call {
            Call::Write(value) => counter.write(self.caller.token, value),
            _ => counter.read(self.caller.token, mode == Mode::Exclusive),
        };
        self.record(Place::Counter, sent, call, outcome.clone());
        outcome
    }
}
