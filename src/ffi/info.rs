//! `INFO`: the module's section, and the server's.

use super::guard::guard;
use super::{Context, Loader, OK};
use redis_module::raw::{RedisModuleInfoCtx, RedisModuleServerInfoData};
use std::ffi::{CStr, CString, c_int};

pub trait InfoSource {
    fn fill(section: &InfoSection);
}

pub struct InfoSection(*mut RedisModuleInfoCtx);

impl InfoSection {
    /// The server puts the module's name and `_` before `name`.
    pub fn field(&self, name: &str, value: u64) {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the section is live, and the name ends in NUL.
        unsafe { api!(RedisModule_InfoAddFieldULongLong)(self.0, name.as_ptr(), value) };
    }
}

impl Loader<'_> {
    pub fn add_info<S: InfoSource>(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_RegisterInfoFunc)(self.context.0, Some(on_info::<S>)) };
    }
}

extern "C" fn on_info<S: InfoSource>(section: *mut RedisModuleInfoCtx, for_crash_report: c_int) {
    // After a crash our state may be half changed.
    if for_crash_report != 0 {
        return;
    }
    guard(|| {
        // SAFETY: the section is live during the callback. An empty name means the module's own.
        if unsafe { api!(RedisModule_InfoAddSection)(section, c"".as_ptr()) } == OK {
            S::fill(&InfoSection(section));
        }
    });
}

/// A section of the server's `INFO`. To get one may call [`InfoSource::fill`].
pub struct ServerInfo(*mut RedisModuleServerInfoData);

impl ServerInfo {
    pub fn of(section: &CStr) -> Self {
        // SAFETY: the context is live, and the name ends in NUL.
        Self(unsafe { api!(RedisModule_GetServerInfo)(Context::detached().0, section.as_ptr()) })
    }

    pub fn field(&self, name: &str) -> Option<String> {
        let name = CString::new(name).ok()?;
        // SAFETY: the data is live and owns the text, and the name ends in NUL.
        unsafe {
            let text = api!(RedisModule_ServerInfoGetFieldC)(self.0, name.as_ptr());
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }
}

impl Drop for ServerInfo {
    fn drop(&mut self) {
        // SAFETY: the data is ours, and is not used again.
        unsafe { api!(RedisModule_FreeServerInfo)(Context::detached().0, self.0) }
    }
}

pub fn server_info(section: &CStr, field: &CStr) -> Option<String> {
    ServerInfo::of(section).field(field.to_str().ok()?)
}
