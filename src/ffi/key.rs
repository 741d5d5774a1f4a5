//! An open key.

use super::data_type::registered_type;
use super::{Context, Handle, Str};
use redis_module::raw::{self, RedisModuleKey};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;

#[derive(Clone, Copy)]
pub enum Content {
    Empty,
    Ours(Handle),
    Other,
}

/// Null for a missing key that was opened to read, which the API accepts everywhere it is used.
pub struct Key<'a>(*mut RedisModuleKey, PhantomData<&'a Context>);

impl Context {
    #[inline]
    pub fn open_to_read<'a>(&'a self, name: Str<'a>) -> Key<'a> {
        self.open(name, raw::REDISMODULE_READ)
    }

    #[inline]
    pub fn open_to_write<'a>(&'a self, name: Str<'a>) -> Key<'a> {
        self.open(name, raw::REDISMODULE_READ | raw::REDISMODULE_WRITE)
    }

    #[inline]
    fn open<'a>(&'a self, name: Str<'a>, mode: u32) -> Key<'a> {
        // SAFETY: the context and the name outlive the key.
        Key(unsafe { api!(RedisModule_OpenKey)(self.0, name.0, mode.cast_signed()) }, PhantomData)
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

impl Key<'_> {
    #[inline]
    pub fn content(&self) -> Content {
        // SAFETY: the key is null or open.
        unsafe { content(self.0) }
    }

    #[inline]
    pub fn store(&self, handle: Handle) {
        // SAFETY: the key is open, and the server never reads through the value.
        unsafe {
            api!(RedisModule_ModuleTypeSetValue)(self.0, registered_type(), handle.into_value())
        };
    }

    /// Deletes a value of ours with no call to [`super::DataType`], which is for outside causes.
    #[inline]
    pub fn delete(&self) {
        // SAFETY: the key is open, and each of our type's callbacks accepts a null value.
        unsafe {
            api!(RedisModule_ModuleTypeReplaceValue)(
                self.0,
                registered_type(),
                null_mut(),
                null_mut(),
            );
            api!(RedisModule_DeleteKey)(self.0);
        }
    }
}

impl Drop for Key<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the key is null or open, and is not used again.
        unsafe { api!(RedisModule_CloseKey)(self.0) }
    }
}
