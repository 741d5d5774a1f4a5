//! Every `unsafe` in the module, behind small safe types. No lock rules live here.
//!
//! It uses the raw bindings of `redis-module`. The crate's safe layer is too slow for the hot
//! path, does not load on 7.0 with command metadata, and aborts on some key types and bytes.

/// A function of the module API that every supported server has.
macro_rules! api {
    ($name:ident) => {
        optional_api!($name).expect(stringify!($name))
    };
}

/// A function of the module API, if this server has it. The pointers are set once, while the
/// module loads, so any thread may read them afterwards.
macro_rules! optional_api {
    ($name:ident) => {{ redis_module::raw::$name }};
}

mod acl;
mod block;
mod bus;
mod call;
mod clock;
mod command;
mod config;
mod context;
mod data_type;
mod events;
mod filter;
mod guard;
mod info;
mod key;
mod load;
mod replication;
mod reply;
mod scan;
mod string;
mod timer;

pub use acl::default_user_may;
pub use block::{BlockHandler, Blocked, blocking_stalls_pipelines};
pub use call::CallError;
pub use clock::{monotonic_micros, wall_micros};
pub use command::{Arg, ArgKind, Call, Command, CommandSpec, Keys, Runner};
pub use config::{NumericSetting, TextSetting};
pub use context::{Context, Flags, log_notice, log_warning};
pub use data_type::{DataType, Digest, Handle};
pub use events::{EventHandler, LoadSource, RoleChange, ServerEvent};
pub use filter::CommandWatcher;
pub use guard::{INTERNAL_ERROR, guard};
pub use info::{InfoSection, InfoSource, ServerInfo, server_info};
pub use key::{Content, WriteKey};
pub use load::{Loader, on_main_thread, server_version};
pub use scan::Cursor;
pub use string::{OwnedStr, Str};
pub use timer::{TimerContext, TimerKind, add_timer, run_on_main_thread, set_alarm};

use std::ffi::c_int;

const OK: c_int = 0;
const ERR: c_int = 1;
