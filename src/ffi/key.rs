//! An open key.

use super::data_type::registered_type;
use super::{Context, Handle, OK, Str};
use redis_module::raw::{self, RedisModuleKey};
use std::ffi::c_int;
use std::ptr::null_mut;

#[derive(Clone, Copy)]
pub enum Content {
    Empty,
    Ours(Handle),
    Other,
}

/// A key that is open for writing, whether or not it exists.
pub struct WriteKey<'a> {
    key: *mut RedisModuleKey,
    name: Str<'a>,
}

impl Context {
    #[inline]
    pub fn content_of(&self, name: Str<'_>) -> Content {
        // SAFETY: the context and the name are live. A missing key is null, which both calls accept.
        unsafe {
            let key =
                api!(RedisModule_OpenKey)(self.0, name.0, raw::REDISMODULE_READ.cast_signed());
            let content = content(key);
            api!(RedisModule_CloseKey)(key);
            content
        }
    }

    #[inline]
    pub fn open_to_write<'a>(&'a self, name: Str<'a>) -> WriteKey<'a> {
        const MODE: c_int = (raw::REDISMODULE_READ | raw::REDISMODULE_WRITE).cast_signed();
        // SAFETY: the context and the name outlive the key, which in this mode is never null.
        WriteKey { key: unsafe { api!(RedisModule_OpenKey)(self.0, name.0, MODE) }, name }
    }
}

/// # Safety
/// `key` is null or open.
#[inline]
pub(super) unsafe fn content(key: *mut RedisModuleKey) -> Content {
    // SAFETY: as the caller promises. The type stays a number, since servers keep adding types.
    unsafe {
        if api!(RedisModule_KeyType)(key) == raw::REDISMODULE_KEYTYPE_EMPTY as c_int {
            Content::Empty
        } else if api!(RedisModule_ModuleTypeGetType)(key) == registered_type() {
            Handle::from_value(api!(RedisModule_ModuleTypeGetValue)(key))
                .map_or(Content::Empty, Content::Ours)
        } else {
            Content::Other
        }
    }
}

impl<'a> WriteKey<'a> {
    #[inline]
    pub fn name(&self) -> Str<'a> {
        self.name
    }

    #[inline]
    pub fn content(&self) -> Content {
        // SAFETY: the key is open.
        unsafe { content(self.key) }
    }

    #[inline]
    pub fn store(&self, handle: Handle) {
        // SAFETY: the key is open for writing, and the server never reads through the value.
        unsafe {
            api!(RedisModule_ModuleTypeSetValue)(self.key, registered_type(), handle.into_value())
        };
    }

    pub fn delete_other_type(&self) {
        if let Content::Other = self.content() {
            // SAFETY: the key is open for writing.
            unsafe { api!(RedisModule_DeleteKey)(self.key) };
        }
    }

    /// Deletes a value of ours with no call to [`super::DataType`], which is for outside causes.
    /// Any other value stays.
    #[inline]
    pub fn delete(&self) {
        // SAFETY: the key is open, and each of our type's callbacks accepts a null value.
        unsafe {
            let replace = api!(RedisModule_ModuleTypeReplaceValue);
            if replace(self.key, registered_type(), null_mut(), null_mut()) == OK {
                api!(RedisModule_DeleteKey)(self.key);
            }
        }
    }
}

impl Drop for WriteKey<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the key is open, and is not used again.
        unsafe { api!(RedisModule_CloseKey)(self.key) }
    }
}
