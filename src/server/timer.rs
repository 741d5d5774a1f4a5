//! The module's one timer, and the work that it does in slices.

use super::apply::{decide, lock_in};
use super::state::{State, state};
use super::{access, clock, reclaim, strays, waiting};
use crate::ffi::{Context, OwnedStr, Timer, TimerHandler};
use dlock_core::{Found, Journal, Millis, Task, Time};

/// The server's clients get their turn after each slice.
const SLICE_MICROS: u64 = 1_000;
/// How often to check whether a pause has ended, while work waits for that.
const PAUSE_POLL: Millis = 10;
/// A timer that is off by more than this has been thrown by a step of the wall clock.
const TOLERANCE_MICROS: u64 = 900;

pub struct Alarm {
    timer: Option<Timer>,
    /// When the timer is meant to fire. `AT_ONCE` with no timer keeps a new one from starting.
    set_for: Time,
    /// Work on keys waits until then: for a pause to end, or on a replica for ever.
    writes_from: Time,
}

impl Default for Alarm {
    fn default() -> Self {
        Self { timer: None, set_for: Time::NEVER, writes_from: Time::AT_ONCE }
    }
}

impl Alarm {
    /// The server's role has changed, or may have.
    pub fn try_writes_again(&mut self) {
        self.writes_from = Time::AT_ONCE;
    }

    #[cold]
    fn set(&mut self, due: Time, least_delay: Millis) {
        if let Some(timer) = self.timer.take() {
            timer.stop();
        }
        self.set_for = due;
        if due != Time::NEVER {
            let now = clock::time();
            let delay = due.micros_since(now).div_ceil(1_000).max(least_delay);
            self.timer = Some(Timer::start::<Work>(delay));
            self.set_for = due.max(now.plus_ms(least_delay));
        }
    }
}

#[inline]
fn next_key_work(state: &State) -> Time {
    state.engine.next_task_at().min(state.search.next_step_at(&state.engine))
}

#[inline]
fn next_work(state: &State) -> Time {
    if state.mail.has_unpublished() {
        return Time::AT_ONCE;
    }
    state.engine.next_chore_at().min(next_key_work(state).max(state.alarm.writes_from))
}

/// Moves the timer earlier if it has to. Never later: a needless wake-up is cheaper.
#[inline]
pub fn keep_ahead(state: &mut State) {
    let due = next_work(state);
    if due < state.alarm.set_for && clock::time() < state.alarm.set_for {
        state.alarm.set(due, 0);
    }
}

/// The backstop. A step back of the wall clock stalls the server's timers, but not its cron.
pub fn on_cron(state: &mut State) {
    if state.alarm.set_for.plus_micros(TOLERANCE_MICROS) < clock::time() {
        state.alarm.set(next_work(state), 0);
    }
    if reclaim::is_pending() {
        state.alarm.set(Time::AT_ONCE, 0);
    }
}

struct Work;

impl TimerHandler for Work {
    fn fired(context: &Context) {
        let start = clock::time();
        let set_for = {
            let alarm = &mut state().alarm;
            alarm.timer = None;
            std::mem::replace(&mut alarm.set_for, Time::AT_ONCE)
        };
        // The wall clock has stepped. The server could fire a timer set from here at once, and
        // again and again without serving anyone, so cron sets the next. It does after a panic too.
        if start.plus_micros(TOLERANCE_MICROS) < set_for {
            return;
        }
        work_until(context, start.plus_micros(SLICE_MICROS));
        let mut state = state();
        let due = if reclaim::is_pending() { Time::AT_ONCE } else { next_work(&state) };
        state.alarm.set(due, 1);
    }
}

fn work_until(context: &Context, end: Time) {
    let mut may_write = None;
    loop {
        let now = clock::time();
        let mut busy = reclaim::some();
        busy |= do_chores(context, now);
        let key_work_is_due = next_key_work(&state()) <= now;
        if key_work_is_due && *may_write.get_or_insert_with(|| check_writes(context, now)) {
            let task = state().engine.next_task(now);
            task.inspect(|task| perform(context, task));
            strays::search_a_little(context, now);
            busy = true;
        }
        if !busy || end <= now {
            return;
        }
    }
}

fn do_chores(context: &Context, now: Time) -> bool {
    let mut journal = Journal::default();
    {
        let state = &mut *state();
        if now < state.engine.next_chore_at() && !state.mail.has_unpublished() {
            return false;
        }
        state.engine.do_chores(now, &mut journal);
    }
    waiting::deliver(context, &mut journal.wakes);
    true
}

/// Timers fire on replicas and in pauses too, where a write would diverge or crash the server.
fn check_writes(context: &Context, now: Time) -> bool {
    let writes_from = if !context.flags().is_primary() {
        Time::NEVER
    } else if access::server_takes_writes(context) {
        Time::AT_ONCE
    } else {
        now.plus_ms(PAUSE_POLL)
    };
    state().alarm.writes_from = writes_from;
    writes_from == Time::AT_ONCE
}

fn perform(context: &Context, task: &Task) {
    let key = OwnedStr::new(task.name().key);
    context.select_db(task.name().db);
    let (found, open) = match access::cluster_objection(context, key.get()) {
        Some(objection) => (objection, None),
        None => {
            let open = context.open_to_write(key.get());
            (lock_in(&open).map_or(Found::OtherType, Found::Usable), Some(open))
        }
    };
    decide(context, key.get(), open, |engine, journal| {
        engine.perform(task, found, clock::now(), journal)
    });
}
