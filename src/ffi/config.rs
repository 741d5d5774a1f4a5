//! Settings for redis.conf and `CONFIG`.

use super::guard::guard;
use super::load::require;
use super::{ERR, Loader, OK};
use redis_module::raw::{REDISMODULE_CONFIG_DEFAULT, RedisModuleString};
use std::ffi::{CStr, c_char, c_int, c_longlong, c_void};

/// An integer from `least` to `most`. The server parses it and checks the range.
pub struct NumericSetting {
    pub name: &'static CStr,
    pub least: i64,
    pub most: i64,
    /// Its answer while the module loads is the default.
    pub get: fn() -> u64,
    pub set: fn(u64),
}

impl Loader<'_> {
    pub fn add_settings(&self, settings: &'static [NumericSetting]) -> Result<(), String> {
        for setting in settings {
            let (name, default) = (setting.name.as_ptr(), (setting.get)().cast_signed());
            let data = std::ptr::from_ref(setting).cast_mut().cast();
            // SAFETY: the context is live, and the callbacks only read `data`, which is static.
            let status = unsafe {
                api!(RedisModule_RegisterNumericConfig)(
                    self.context.0,
                    name,
                    default,
                    REDISMODULE_CONFIG_DEFAULT,
                    setting.least,
                    setting.most,
                    Some(get),
                    Some(set),
                    None,
                    data,
                )
            };
            require(status, "the server refused a setting's name")?;
        }
        // SAFETY: the context is live.
        require(
            unsafe { api!(RedisModule_LoadConfigs)(self.context.0) },
            "a dlock.* setting has a bad value",
        )
    }
}

unsafe extern "C" fn get(_: *const c_char, setting: *mut c_void) -> c_longlong {
    // SAFETY: this is the static setting that was registered with the callback.
    let setting = unsafe { &*setting.cast::<NumericSetting>() };
    guard(setting.get).unwrap_or(0).cast_signed()
}

unsafe extern "C" fn set(
    _: *const c_char,
    value: c_longlong,
    setting: *mut c_void,
    _: *mut *mut RedisModuleString,
) -> c_int {
    // SAFETY: this is the static setting that was registered with the callback.
    let setting = unsafe { &*setting.cast::<NumericSetting>() };
    guard(|| (setting.set)(value.unsigned_abs())).map_or(ERR, |()| OK)
}
