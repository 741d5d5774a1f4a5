//! The module's timers. They follow the wall clock, so a step can fire them early or late.

use super::guard::guard;
use super::{Context, Loader, OK};
use redis_module::raw::RedisModuleCtx;
use std::ffi::c_void;
use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimerKind {
    /// The one that [`set_alarm`] moves.
    Alarm,
    /// One from [`add_timer`].
    Extra,
}

static HANDLER: OnceLock<fn(&TimerContext, TimerKind)> = OnceLock::new();
/// The id of the alarm, until it starts to fire. To stop it after that would free it twice.
static ALARM: AtomicU64 = AtomicU64::new(NONE);
const NONE: u64 = 0;

/// A context with no connection behind it, and so with no database of its own.
pub struct TimerContext(Context);

impl Deref for TimerContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

impl TimerContext {
    /// Says whether there is such a database.
    pub fn select_db(&self, db: u32) -> bool {
        // SAFETY: the context is live, and the server checks the number.
        unsafe { api!(RedisModule_SelectDb)(self.0.0, db.cast_signed()) == OK }
    }
}

impl Loader<'_> {
    pub fn on_timer(&self, handler: fn(&TimerContext, TimerKind)) {
        HANDLER.get_or_init(|| handler);
    }
}

/// Replaces the alarm. `None` only stops it.
pub fn set_alarm(delay_ms: Option<u64>) {
    let old = ALARM.swap(NONE, Relaxed);
    if old != NONE {
        // SAFETY: the detached context is live, and the timer has not started to fire.
        unsafe { api!(RedisModule_StopTimer)(Context::detached().0, old, null_mut()) };
    }
    ALARM.store(delay_ms.map_or(NONE, |delay| start(delay, alarm_fired)), Relaxed);
}

/// Starts a timer that cannot be stopped.
pub fn add_timer(delay_ms: u64) {
    start(delay_ms, extra_fired);
}

fn start(delay_ms: u64, fired: extern "C" fn(*mut RedisModuleCtx, *mut c_void)) -> u64 {
    let delay = delay_ms.min(i32::MAX as u64).cast_signed();
    // SAFETY: the detached context is live, and the callback uses no data.
    unsafe { api!(RedisModule_CreateTimer)(Context::detached().0, delay, Some(fired), null_mut()) }
}

extern "C" fn alarm_fired(context: *mut RedisModuleCtx, _: *mut c_void) {
    ALARM.store(NONE, Relaxed);
    fire(context, TimerKind::Alarm);
}

extern "C" fn extra_fired(context: *mut RedisModuleCtx, _: *mut c_void) {
    fire(context, TimerKind::Extra);
}

fn fire(context: *mut RedisModuleCtx, kind: TimerKind) {
    guard(|| HANDLER.get().map(|handler| handler(&TimerContext(Context(context)), kind)));
}

/// Any thread may call this. `work` may be called while the server loads or runs a long script, so
/// it must touch no key.
pub fn run_on_main_thread(work: fn()) {
    unsafe extern "C" fn run(work: *mut c_void) {
        // SAFETY: this is the function that was cast below.
        guard(unsafe { std::mem::transmute::<*mut c_void, fn()>(work) });
    }
    // SAFETY: the API allows this call from any thread, and only passes the data on.
    unsafe { api!(RedisModule_EventLoopAddOneShot)(Some(run), work as *mut c_void) };
}
