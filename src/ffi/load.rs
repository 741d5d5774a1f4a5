//! The module's entry point.

use super::context::DETACHED;
use super::guard::{guard, log_panics};
use super::string::arguments;
use super::timer::set_alarm;
use super::{Context, ERR, OK, Str, log_warning};
use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

/// Through the server's allocator, our memory counts toward `maxmemory` and shows in `INFO`.
#[global_allocator]
static ALLOCATOR: redis_module::alloc::RedisAlloc = redis_module::alloc::RedisAlloc;

thread_local! {
    static IS_MAIN_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub fn on_main_thread() -> bool {
    IS_MAIN_THREAD.get()
}

/// Major, minor and patch; zeros for a server too old to say.
pub fn server_version() -> [u8; 3] {
    // SAFETY: it takes no arguments.
    let version = unsafe { optional_api!(RedisModule_GetServerVersion).map_or(0, |get| get()) };
    let [_, major, minor, patch] = version.to_be_bytes();
    [major, minor, patch]
}

pub(super) fn is_valkey() -> bool {
    let mut function: *mut c_void = std::ptr::null_mut();
    // SAFETY: the server writes at most one pointer, to `function`.
    unsafe {
        api!(RedisModule_GetApi)(c"ValkeyModule_Alloc".as_ptr(), (&raw mut function).cast()) == OK
    }
}

/// What may be done only while the module loads.
pub struct Loader<'a> {
    pub context: &'a Context,
    pub args: &'a [Str<'a>],
}

impl Loader<'_> {
    /// Call this once the server's version is known to be good, before anything is registered.
    pub fn begin(&self) {
        /// Without it Valkey refuses atomic slot migration. Redis needs no such flag.
        const VALKEY_HANDLES_SLOT_MIGRATION: u32 = 1 << 5;
        // With the first, a short RESTORE payload is an error rather than a crash. With the
        // second, a refused command does not trip WATCH. Without the third, the server would turn
        // repl-diskless-load swapdb off for all of its data.
        let mut options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD;
        if is_valkey() {
            options |= VALKEY_HANDLES_SLOT_MIGRATION;
        }
        // SAFETY: the context is live. The detached one lives as long as the module.
        unsafe {
            api!(RedisModule_SetModuleOptions)(self.context.0, options.cast_signed());
            DETACHED.store(api!(RedisModule_GetDetachedThreadSafeContext)(self.context.0), Relaxed);
        }
    }
}

pub(super) fn require(status: c_int, failure: &str) -> Result<(), String> {
    if status == OK { Ok(()) } else { Err(failure.into()) }
}

/// # Safety
/// Only the server calls this, with a live context and `argc` strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn RedisModule_OnLoad(
    context: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    let api_version = raw::REDISMODULE_APIVER_1.cast_signed();
    // SAFETY: the context is live. Nothing may allocate before this has found the allocator.
    if unsafe {
        raw::Export_RedisModule_Init(
            context,
            crate::NAME.as_ptr(),
            crate::VERSION_NUMBER,
            api_version,
        )
    } != OK
    {
        return ERR;
    }
    IS_MAIN_THREAD.set(true);
    // Lets the log name the module until there is a detached context.
    DETACHED.store(context, Relaxed);
    let loaded = guard(|| {
        log_panics();
        // SAFETY: as the caller promises.
        let args = unsafe { arguments(argv, argc) };
        crate::load(&Loader { context: &Context(context), args })
            .inspect_err(|cause| log_warning(&format!("not loaded: {cause}")))
    });
    if matches!(loaded, Some(Ok(()))) {
        return OK;
    }
    // The server closes the library next, and may go on running.
    drop(std::panic::take_hook());
    set_alarm(None);
    let detached = DETACHED.swap(std::ptr::null_mut(), Relaxed);
    if detached != context {
        // SAFETY: `begin` made it, and nothing refers to it any more.
        unsafe { api!(RedisModule_FreeThreadSafeContext)(detached) };
    }
    ERR
}
