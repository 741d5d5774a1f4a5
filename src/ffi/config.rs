//! Settings for redis.conf and `CONFIG`.

use super::guard::{INTERNAL_ERROR, guard};
use super::load::require;
use super::{ERR, Loader, OK, OwnedStr, Str};
use redis_module::raw::{REDISMODULE_CONFIG_DEFAULT, RedisModuleString};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_longlong, c_void};
use std::mem::ManuallyDrop;

/// An integer from `least` to `most`. The server parses it and checks the range.
pub struct NumericSetting {
    pub name: &'static CStr,
    pub least: i64,
    pub most: i64,
    /// Its answer while the module loads is the default.
    pub get: fn() -> u64,
    pub set: fn(u64),
}

pub struct TextSetting {
    pub name: &'static CStr,
    pub default: &'static CStr,
    pub get: fn() -> String,
    /// The error says what the value should be.
    pub set: fn(&[u8]) -> Result<(), &'static str>,
}

impl Loader<'_> {
    pub fn add_settings(
        &self,
        numbers: &'static [NumericSetting],
        texts: &'static [TextSetting],
    ) -> Result<(), String> {
        for setting in texts {
            let data = std::ptr::from_ref(setting).cast_mut().cast();
            // SAFETY: the context is live, and the callbacks only read `data`, which is static.
            let status = unsafe {
                api!(RedisModule_RegisterStringConfig)(
                    self.context.0,
                    setting.name.as_ptr(),
                    setting.default.as_ptr(),
                    REDISMODULE_CONFIG_DEFAULT,
                    Some(get_text),
                    Some(set_text),
                    None,
                    data,
                )
            };
            require(status, "the server refused a setting's name")?;
        }
        for setting in numbers {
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

unsafe extern "C" fn get_text(_: *const c_char, setting: *mut c_void) -> *mut RedisModuleString {
    thread_local! {
        /// The server copies the string after the call, and does not free it. Nor does the end of
        /// the thread, when the server may be gone.
        static LENT: Cell<Option<ManuallyDrop<OwnedStr>>> = const { Cell::new(None) };
    }
    // SAFETY: this is the static setting that was registered with the callback.
    let setting = unsafe { &*setting.cast::<TextSetting>() };
    let text = OwnedStr::new(guard(setting.get).unwrap_or_default().as_bytes());
    let raw = text.get().0;
    drop(LENT.replace(Some(ManuallyDrop::new(text))).map(ManuallyDrop::into_inner));
    raw
}

unsafe extern "C" fn set_text(
    _: *const c_char,
    value: *mut RedisModuleString,
    setting: *mut c_void,
    error: *mut *mut RedisModuleString,
) -> c_int {
    // SAFETY: this is the static setting that was registered, and the value lives for the call.
    let (setting, value) = unsafe { (&*setting.cast::<TextSetting>(), Str::new(value)) };
    let Err(cause) = guard(|| (setting.set)(value.bytes())).unwrap_or(Err(INTERNAL_ERROR)) else {
        return OK;
    };
    // SAFETY: the server gave this place for a string, which it frees.
    unsafe { *error = ManuallyDrop::new(OwnedStr::new(cause.as_bytes())).get().0 };
    ERR
}
