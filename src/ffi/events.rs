//! What the server tells us of its own life.

use super::guard::guard;
use super::load::require;
use super::{Context, Loader, OK, Str};
use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString};
use std::ffi::{c_char, c_int, c_void};

/// The two servers number this event differently, and use the other's number for another.
const REDIS_SLOT_MIGRATION: u64 = 18;
const VALKEY_SLOT_MIGRATION: u64 = 19;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoadSource {
    Rdb,
    Aof,
    Primary,
}

pub enum ServerEvent<'a> {
    Promoted,
    Demoted,
    LoadingStarted(LoadSource),
    /// A key of any type has come from a snapshot, and not from a command.
    KeyLoaded,
    LoadingEnded {
        succeeded: bool,
    },
    /// One database, or all.
    Flushed(Option<u32>),
    /// `SWAPDB`, or a step of an atomic slot migration.
    KeysMoved,
    /// A key of any type, after its value has been freed.
    Evicted {
        db: u32,
        key: &'a [u8],
    },
    ClientClosed(u64),
    ConfigChanged,
    Cron,
}

pub trait EventHandler {
    /// Writing to the keyspace is not safe here.
    fn on_event(event: ServerEvent<'_>);
}

impl Loader<'_> {
    pub fn subscribe<H: EventHandler>(&self) -> Result<(), String> {
        let subscribe = |id| {
            let event = RedisModuleEvent { id, dataver: 1 };
            // SAFETY: the context is live.
            unsafe {
                api!(RedisModule_SubscribeToServerEvent)(
                    self.context.0,
                    event,
                    Some(on_server_event::<H>),
                )
            }
        };
        for id in [
            raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
            raw::REDISMODULE_EVENT_LOADING,
            raw::REDISMODULE_EVENT_FLUSHDB,
            raw::REDISMODULE_EVENT_SWAPDB,
            raw::REDISMODULE_EVENT_CLIENT_CHANGE,
            raw::REDISMODULE_EVENT_CONFIG,
            raw::REDISMODULE_EVENT_CRON_LOOP,
        ] {
            require(subscribe(id), "the server refused an event subscription")?;
        }
        // A server without atomic migration refuses this, and has no need of it.
        subscribe(if self.is_valkey() { VALKEY_SLOT_MIGRATION } else { REDIS_SLOT_MIGRATION });
        // Never the generic class: on Valkey 9.1 that makes MOVE of any key corrupt replicas.
        let class = raw::REDISMODULE_NOTIFY_EVICTED | raw::REDISMODULE_NOTIFY_LOADED;
        // SAFETY: the context is live.
        let status = unsafe {
            api!(RedisModule_SubscribeToKeyspaceEvents)(
                self.context.0,
                class,
                Some(on_key_event::<H>),
            )
        };
        require(status, "the server refused a keyspace subscription")
    }
}

unsafe extern "C" fn on_server_event<H: EventHandler>(
    _: *mut RedisModuleCtx,
    event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    let event = match (event.id, subevent) {
        (raw::REDISMODULE_EVENT_CRON_LOOP, _) => ServerEvent::Cron,
        (raw::REDISMODULE_EVENT_CONFIG, _) => ServerEvent::ConfigChanged,
        (
            raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
            raw::REDISMODULE_EVENT_REPLROLECHANGED_NOW_MASTER,
        ) => ServerEvent::Promoted,
        (
            raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
            raw::REDISMODULE_EVENT_REPLROLECHANGED_NOW_REPLICA,
        ) => ServerEvent::Demoted,
        (raw::REDISMODULE_EVENT_LOADING, _) => match subevent {
            raw::REDISMODULE_SUBEVENT_LOADING_RDB_START => {
                ServerEvent::LoadingStarted(LoadSource::Rdb)
            }
            raw::REDISMODULE_SUBEVENT_LOADING_AOF_START => {
                ServerEvent::LoadingStarted(LoadSource::Aof)
            }
            raw::REDISMODULE_SUBEVENT_LOADING_REPL_START => {
                ServerEvent::LoadingStarted(LoadSource::Primary)
            }
            raw::REDISMODULE_SUBEVENT_LOADING_ENDED => {
                ServerEvent::LoadingEnded { succeeded: true }
            }
            raw::REDISMODULE_SUBEVENT_LOADING_FAILED => {
                ServerEvent::LoadingEnded { succeeded: false }
            }
            _ => return,
        },
        (raw::REDISMODULE_EVENT_FLUSHDB, raw::REDISMODULE_SUBEVENT_FLUSHDB_END) => {
            // SAFETY: the data of this event is this structure.
            ServerEvent::Flushed(
                unsafe { (*data.cast::<raw::RedisModuleFlushInfo>()).dbnum }.try_into().ok(),
            )
        }
        (
            raw::REDISMODULE_EVENT_CLIENT_CHANGE,
            raw::REDISMODULE_SUBEVENT_CLIENT_CHANGE_DISCONNECTED,
        ) => {
            // SAFETY: the data of this event is this structure.
            ServerEvent::ClientClosed(unsafe { (*data.cast::<raw::RedisModuleClientInfo>()).id })
        }
        (raw::REDISMODULE_EVENT_SWAPDB | REDIS_SLOT_MIGRATION | VALKEY_SLOT_MIGRATION, _) => {
            ServerEvent::KeysMoved
        }
        _ => return,
    };
    guard(|| H::on_event(event));
}

unsafe extern "C" fn on_key_event<H: EventHandler>(
    context: *mut RedisModuleCtx,
    class: c_int,
    _: *const c_char,
    key: *mut RedisModuleString,
) -> c_int {
    // SAFETY: the name is live during the callback.
    let key = unsafe { Str::new(key) };
    guard(|| {
        H::on_event(match class {
            raw::REDISMODULE_NOTIFY_LOADED => ServerEvent::KeyLoaded,
            _ => ServerEvent::Evicted { db: Context(context).db(), key: key.bytes() },
        })
    });
    OK
}
