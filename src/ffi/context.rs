//! What the server lets a callback see and do.

use super::Str;
use redis_module::raw::{self, RedisModuleCtx};
use std::ffi::{CStr, CString, c_int};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// A context that belongs to no callback. Good for the log, flags and timers, not for keys.
pub(super) static DETACHED: AtomicPtr<RedisModuleCtx> = AtomicPtr::new(std::ptr::null_mut());

/// Callbacks lend it out, so it cannot outlive them.
pub struct Context(pub(super) *mut RedisModuleCtx);

impl Context {
    pub(super) fn detached() -> Self {
        Self(DETACHED.load(Relaxed))
    }

    #[inline]
    pub fn flags(&self) -> Flags {
        // SAFETY: the context is live.
        Flags(unsafe { api!(RedisModule_GetContextFlags)(self.0) }.cast_unsigned())
    }

    #[inline]
    pub fn client_id(&self) -> u64 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetClientId)(self.0) }
    }

    #[inline]
    pub fn db(&self) -> u32 {
        // SAFETY: the context is live and has a client.
        unsafe { api!(RedisModule_GetSelectedDb)(self.0) }.cast_unsigned()
    }

    pub fn db_is_empty(&self) -> bool {
        // SAFETY: the context is live and has a client.
        unsafe { api!(RedisModule_DbSize)(self.0) == 0 }
    }

    /// True in `CLIENT PAUSE`, `FAILOVER` and the like, when replicating would crash the server.
    pub fn writes_are_paused(&self) -> bool {
        // SAFETY: it takes no arguments, and a live context means that we may call the server.
        unsafe { api!(RedisModule_AvoidReplicaTraffic)() != 0 }
    }

    #[inline]
    pub fn replicate(&self, command: &CStr, key: Str<'_>, payload: &[u8]) {
        // SAFETY: "sb" takes a string, then a pointer and a length, which the server copies.
        unsafe {
            api!(RedisModule_Replicate)(
                self.0,
                command.as_ptr(),
                c"sb".as_ptr(),
                key.0,
                payload.as_ptr(),
                payload.len(),
            )
        };
    }

    pub fn replicate_words(&self, command: &CStr, words: &[Str<'_>]) {
        let (start, count) = (words.as_ptr(), words.len());
        // SAFETY: "v" takes an array of strings and its length.
        unsafe {
            api!(RedisModule_Replicate)(self.0, command.as_ptr(), c"v".as_ptr(), start, count)
        };
    }

    #[inline]
    pub fn replicate_verbatim(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.0) };
    }

    #[inline]
    pub fn signal_modified(&self, key: Str<'_>) {
        // SAFETY: the context and the string are live.
        unsafe { api!(RedisModule_SignalModifiedKey)(self.0, key.0) };
    }

    /// Sends a keyspace notification of class `d`. Other modules hear it at once, and may call us.
    #[inline]
    pub fn notify(&self, event: &CStr, key: Str<'_>) {
        // SAFETY: the context and both strings are live.
        unsafe {
            api!(RedisModule_NotifyKeyspaceEvent)(
                self.0,
                raw::REDISMODULE_NOTIFY_MODULE,
                event.as_ptr(),
                key.0,
            )
        };
    }

    pub fn notifications_are_on(&self) -> bool {
        const CHANNELS: c_int = raw::REDISMODULE_NOTIFY_KEYSPACE | raw::REDISMODULE_NOTIFY_KEYEVENT;
        // SAFETY: it takes no arguments, and a live context means that we may call the server.
        let classes = unsafe { api!(RedisModule_GetNotifyKeyspaceEvents)() };
        classes & raw::REDISMODULE_NOTIFY_MODULE != 0 && classes & CHANNELS != 0
    }

    pub fn publish(&self, channel: Str<'_>, message: Str<'_>) {
        // SAFETY: the context and both strings are live.
        unsafe { api!(RedisModule_PublishMessage)(self.0, channel.0, message.0) };
    }
}

#[derive(Clone, Copy)]
pub struct Flags(u32);

impl Flags {
    /// The flags that concern the server and no client.
    pub fn of_server() -> Self {
        Context::detached().flags()
    }

    fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }

    pub fn is_primary(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_MASTER)
    }

    pub fn is_loading(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING)
    }

    pub fn is_cluster(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
    }

    pub fn is_over_max_memory(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_OOM)
    }

    pub fn has_aof(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_AOF)
    }

    /// The command came from the primary, or from the source of a slot migration.
    pub fn is_replicated(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_REPLICATED)
    }

    pub fn in_multi(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_MULTI)
    }

    pub fn in_script(self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_LUA)
    }

    pub fn may_block(self) -> bool {
        !self.has(raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING) && !self.in_multi() && !self.in_script()
    }
}

pub fn log_warning(message: &str) {
    log(c"warning", message);
}

pub fn log_notice(message: &str) {
    log(c"notice", message);
}

fn log(level: &CStr, message: &str) {
    let message = CString::new(message).unwrap_or_default();
    // SAFETY: "%s" takes one C string, and the context may be null.
    unsafe {
        api!(RedisModule_Log)(
            Context::detached().0,
            level.as_ptr(),
            c"%s".as_ptr(),
            message.as_ptr(),
        )
    }
}
