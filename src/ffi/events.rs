//! What the server tells us of its own life.

use super::guard::guard;
use super::load::{is_valkey, require};
use super::{Context, Loader, OK, Str};
use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString};
use std::ffi::{c_char, c_int, c_void};
use std::sync::Once;

/// The two servers number this event differently, and use the other's number for another.
const REDIS_SLOT_MIGRATION: u64 = 18;
const VALKEY_SLOT_MIGRATION: u64 = 19;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoadSource {
    Rdb,
    Aof,
    Primary,
}

/// The server's replication ids, and how many bytes it has of each stream.
pub struct RoleChange {
    pub history: [u8; 40],
    pub offset: u64,
    pub old_history: [u8; 40],
    pub old_offset: u64,
}

pub enum ServerEvent<'a> {
    Promoted(RoleChange),
    Demoted(RoleChange),
    /// One of this server's replicas has come online, or gone.
    ReplicaChanged,
    /// This replica has synced from its primary, in full or in part.
    LinkUp,
    ClusterMessage {
        sender: &'a [u8; 40],
        message: &'a [u8],
    },
    BeforeSleep,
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
    /// A key of any type whose TTL has run out.
    Expired {
        db: u32,
        key: &'a [u8],
    },
    ClientClosed(u64),
    ConfigChanged,
    Cron,
    Shutdown,
}

pub trait EventHandler {
    /// Writing to the keyspace is not safe here.
    fn on_event(context: &Context, event: ServerEvent<'_>);
}

impl Context {
    fn subscribe<H: EventHandler>(&self, id: u64) -> c_int {
        let event = RedisModuleEvent { id, dataver: 1 };
        // SAFETY: the context is live.
        unsafe {
            api!(RedisModule_SubscribeToServerEvent)(self.0, event, Some(on_server_event::<H>))
        }
    }

    fn subscribe_to_keys<H: EventHandler>(&self, class: c_int) -> c_int {
        // SAFETY: the context is live.
        unsafe {
            api!(RedisModule_SubscribeToKeyspaceEvents)(self.0, class, Some(on_key_event::<H>))
        }
    }

    /// It costs each key that expires a little, so it waits until it is needed.
    pub fn subscribe_to_expiry<H: EventHandler>(&self) {
        static SUBSCRIBED: Once = Once::new();
        SUBSCRIBED.call_once(|| {
            self.subscribe_to_keys::<H>(raw::REDISMODULE_NOTIFY_EXPIRED);
        });
    }

    /// It costs each pass of the event loop a little, so it waits until it is needed. It is never
    /// undone: the server would use a freed subscription if that happened during an event.
    pub fn subscribe_to_sleep<H: EventHandler>(&self) {
        self.subscribe::<H>(raw::REDISMODULE_EVENT_EVENTLOOP);
    }
}

impl Loader<'_> {
    pub fn subscribe<H: EventHandler>(&self) -> Result<(), String> {
        let subscribe = |id| self.context.subscribe::<H>(id);
        for id in [
            raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
            raw::REDISMODULE_EVENT_REPLICA_CHANGE,
            raw::REDISMODULE_EVENT_MASTER_LINK_CHANGE,
            raw::REDISMODULE_EVENT_LOADING,
            raw::REDISMODULE_EVENT_FLUSHDB,
            raw::REDISMODULE_EVENT_SWAPDB,
            raw::REDISMODULE_EVENT_CLIENT_CHANGE,
            raw::REDISMODULE_EVENT_CONFIG,
            raw::REDISMODULE_EVENT_CRON_LOOP,
            raw::REDISMODULE_EVENT_SHUTDOWN,
        ] {
            require(subscribe(id), "the server refused an event subscription")?;
        }
        // A server without atomic migration refuses this, and has no need of it.
        subscribe(if is_valkey() { VALKEY_SLOT_MIGRATION } else { REDIS_SLOT_MIGRATION });
        // Never the generic class: on Valkey 9.1 that makes MOVE of any key corrupt replicas.
        let class = raw::REDISMODULE_NOTIFY_EVICTED | raw::REDISMODULE_NOTIFY_LOADED;
        require(
            self.context.subscribe_to_keys::<H>(class),
            "the server refused a keyspace subscription",
        )
    }
}

unsafe extern "C" fn on_server_event<H: EventHandler>(
    context: *mut RedisModuleCtx,
    event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    let event = match (event.id, subevent) {
        (raw::REDISMODULE_EVENT_CRON_LOOP, _) => ServerEvent::Cron,
        (raw::REDISMODULE_EVENT_CONFIG, _) => ServerEvent::ConfigChanged,
        (raw::REDISMODULE_EVENT_EVENTLOOP, raw::REDISMODULE_SUBEVENT_EVENTLOOP_BEFORE_SLEEP) => {
            ServerEvent::BeforeSleep
        }
        (raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, _) => {
            // SAFETY: the data of this event is this structure, and each id has 40 characters.
            let change = unsafe {
                let info = &*data.cast::<raw::RedisModuleReplicationInfo>();
                RoleChange {
                    history: *info.replid1.cast(),
                    offset: info.repl1_offset,
                    old_history: *info.replid2.cast(),
                    old_offset: info.repl2_offset.wrapping_sub(1),
                }
            };
            match subevent {
                raw::REDISMODULE_EVENT_REPLROLECHANGED_NOW_MASTER => ServerEvent::Promoted(change),
                _ => ServerEvent::Demoted(change),
            }
        }
        (raw::REDISMODULE_EVENT_REPLICA_CHANGE, _) => ServerEvent::ReplicaChanged,
        (raw::REDISMODULE_EVENT_SHUTDOWN, _) => ServerEvent::Shutdown,
        (raw::REDISMODULE_EVENT_MASTER_LINK_CHANGE, raw::REDISMODULE_SUBEVENT_MASTER_LINK_UP) => {
            ServerEvent::LinkUp
        }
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
    guard(|| H::on_event(&Context(context), event));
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
        H::on_event(
            &Context(context),
            match class {
                raw::REDISMODULE_NOTIFY_LOADED => ServerEvent::KeyLoaded,
                raw::REDISMODULE_NOTIFY_EXPIRED => {
                    ServerEvent::Expired { db: Context(context).db(), key: key.bytes() }
                }
                _ => ServerEvent::Evicted { db: Context(context).db(), key: key.bytes() },
            },
        )
    });
    OK
}
