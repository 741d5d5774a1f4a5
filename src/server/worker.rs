//! The work that the module does by itself, on a timer and in slices.

use super::access::{self, Route};
use super::executor::{announce, lock_in, transact};
use super::state::{State, state};
use super::{clock, group, peers, reclaim, restart, search, waiting};
use crate::ffi::{self, OwnedStr, Str, TimerContext, TimerKind};
use dlock_core::{Effects, Millis, Obstacle, OpenKey, Priority, Step, Task, Time};
use smallvec::SmallVec;

/// How often to check whether a pause has ended, or a cluster is up again, while work waits for that.
const POLL: Millis = 10;

type PerKey<T> = SmallVec<[T; 1]>;

pub fn on_timer(context: &TimerContext, kind: TimerKind) {
    let now = clock::time();
    {
        let state = &mut *state();
        let waited = state.alarm.micros_waited(now);
        if kind == TimerKind::Alarm && !state.alarm.fire(now) {
            return;
        }
        // To put holds back after a restart is a part of loading, and `DLOCK.INFO` would miss them.
        let waited = if state.engine.is_restoring() { u64::MAX } else { waited };
        state.pace.begin_slice(waited, state.engine.hold_count());
    }
    work(context);
    if kind == TimerKind::Alarm {
        let state = &mut *state();
        let due = if reclaim::is_pending() { Time::AT_ONCE } else { state.next_due() };
        let extra_timers = state.pace.end_slice(due <= clock::time(), state.engine.hold_count());
        (0..extra_timers).for_each(|_| ffi::add_timer(1));
        // The server's clients come before the next slice.
        state.alarm.set(due, 1);
    }
}

fn work(context: &TimerContext) {
    let (mut has_checked_writes, mut now) = (false, clock::time());
    state().engine.take_expired_key();
    loop {
        let Some(priority) = choose(&mut state(), now) else { return };
        let mut has_written = false;
        if priority == Priority::Routine && reclaim::is_pending() {
            reclaim::some();
        } else if priority != Priority::Keyless && !has_checked_writes {
            has_checked_writes = check_writes(context, now);
        } else {
            has_written = step(context, priority, now);
        }
        let (start, state) = (std::mem::replace(&mut now, clock::time()), &mut *state());
        state
            .pace
            .current()
            .into_iter()
            .for_each(|it| it.charge(priority, now.micros_since(start)));
        // The server writes a DEL when it finds that a key's TTL has run out.
        if (state.engine.take_expired_key() || has_written) && state.pace.note_write() {
            return;
        }
    }
}

/// The first priority that has both work and time for it.
fn choose(state: &mut State, now: Time) -> Option<Priority> {
    Priority::ALL.into_iter().find(|&priority| {
        let has_work =
            state.due(priority) <= now || (priority == Priority::Routine && reclaim::is_pending());
        has_work && state.pace.current().is_some_and(|slice| slice.allows(priority))
    })
}

/// Timers fire on replicas and in pauses too, where a write would diverge or crash the server.
fn check_writes(context: &TimerContext, now: Time) -> bool {
    let writes_from = if !context.flags().is_primary() {
        Time::NEVER
    } else if access::server_takes_writes(context) {
        Time::AT_ONCE
    } else {
        now.plus_ms(POLL)
    };
    state().writes_from = writes_from;
    writes_from == Time::AT_ONCE
}

/// Does one job, and says whether it wrote.
fn step(context: &TimerContext, priority: Priority, now: Time) -> bool {
    let mut effects = Effects::default();
    let step = state().engine.next_step(priority, clock::date_of(now), &mut effects);
    match step {
        Some(Step::Open(task)) => return perform(context, task, &mut effects),
        Some(Step::Locate(id, name)) => search::try_each_db(context, id, name.get()),
        Some(Step::Scan) => search::scan_a_little(context),
        Some(Step::Pulse) => return group::pulse(context),
        Some(Step::TellPeers) => peers::tell(context),
        Some(Step::Save) => restart::save(&mut state(), None),
        Some(Step::SendKept) => state().send_kept(),
        Some(Step::Answer(promise, is_kept)) => {
            let state = &mut *state();
            let result = if is_kept { Ok(()) } else { Err(state.engine.why_unconfirmed()) };
            state.outbox.settle(promise, result);
        }
        Some(Step::Done) | None => waiting::deliver(context, &mut effects.wakes),
    }
    false
}

fn perform(context: &TimerContext, task: Task, effects: &mut Effects) -> bool {
    let strings: PerKey<_> =
        task.names().iter().map(|name| OwnedStr::new(name.get().key)).collect();
    let names: PerKey<_> = strings.iter().map(OwnedStr::get).collect();
    context.select_db(task.names()[0].get().db);
    let (mut is_done, mut has_written) = (true, false);
    match first_not_here(context, &names).filter(|it| it.1 != Route::Unknown || !task.is_restore())
    {
        Some((_, Route::Unknown)) => {
            state().writes_from = clock::time().plus_ms(POLL);
            is_done = false;
        }
        Some((key, _)) => {
            state().engine.obstructed(&task, key, Obstacle::Elsewhere, clock::now(), effects);
        }
        None => {
            let handles: PerKey<_> =
                names.iter().map(|&name| context.open_to_write(name)).collect();
            let open = handles.iter().map_while(|handle| {
                Some(OpenKey::new(handle.name().bytes(), lock_in(handle.content()).ok()?))
            });
            let mut keys: PerKey<_> = open.collect();
            if keys.len() < names.len() {
                let (key, now) = (keys.len(), clock::now());
                state().engine.obstructed(&task, key, Obstacle::OtherType, now, effects);
            } else {
                let decision =
                    transact(context, &handles, &mut keys, effects, |it| it.perform(&task));
                (is_done, has_written) = (decision.value.is_some(), decision.has_written);
            }
        }
    }
    if !is_done {
        state().engine.postpone(task, clock::time());
    }
    announce(context, &names, effects);
    has_written
}

fn first_not_here(context: &TimerContext, names: &[Str<'_>]) -> Option<(usize, Route)> {
    let names = names.iter().take_while(|_| context.flags().is_cluster());
    names.map(|&name| access::route(context, name)).enumerate().find(|it| it.1 != Route::Here)
}
