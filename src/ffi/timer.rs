//! One-shot timers. They follow the wall clock, so a step can fire them early or late.

use super::Context;
use super::guard::guard;
use redis_module::raw::{RedisModuleCtx, RedisModuleTimerID};
use std::ffi::c_void;
use std::ptr::null_mut;

pub trait TimerHandler {
    /// Must first drop the [`Timer`] that fired: stopping it now would free it twice.
    fn fired(context: &Context);
}

pub struct Timer(RedisModuleTimerID);

impl Timer {
    pub fn start<H: TimerHandler>(delay_ms: u64) -> Self {
        let delay = delay_ms.min(i32::MAX as u64).cast_signed();
        // SAFETY: the detached context is live, and the callback uses no data.
        Self(unsafe {
            api!(RedisModule_CreateTimer)(
                Context::detached().0,
                delay,
                Some(fired::<H>),
                null_mut(),
            )
        })
    }

    pub fn stop(self) {
        // SAFETY: the detached context is live, and the server checks the id.
        unsafe { api!(RedisModule_StopTimer)(Context::detached().0, self.0, null_mut()) };
    }
}

extern "C" fn fired<H: TimerHandler>(context: *mut RedisModuleCtx, _: *mut c_void) {
    guard(|| H::fired(&Context(context)));
}
