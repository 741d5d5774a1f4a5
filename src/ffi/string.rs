//! The server's strings, which are bytes.

use redis_module::raw::RedisModuleString;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;

/// Laid out as the pointer itself, so that `argv` is a slice of these.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Str<'a>(pub(super) *mut RedisModuleString, PhantomData<&'a [u8]>);

impl<'a> Str<'a> {
    /// # Safety
    /// `raw` is a string that lives, unchanged, for `'a`.
    pub(super) unsafe fn new(raw: *const RedisModuleString) -> Self {
        Self(raw.cast_mut(), PhantomData)
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        let mut length = 0;
        // SAFETY: the string lives for 'a, and the server says how long its buffer is.
        unsafe {
            let start = api!(RedisModule_StringPtrLen)(self.0, &raw mut length);
            std::slice::from_raw_parts(start.cast(), length)
        }
    }
}

pub struct OwnedStr(*mut RedisModuleString);

impl OwnedStr {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the server copies the bytes, and needs no context for a string that we free.
        Self(unsafe {
            api!(RedisModule_CreateString)(null_mut(), bytes.as_ptr().cast(), bytes.len())
        })
    }

    /// Null gives an empty string.
    ///
    /// # Safety
    /// `raw` is null, or a string that nothing else will free.
    pub(super) unsafe fn adopt(raw: *mut RedisModuleString) -> Self {
        if raw.is_null() { Self::new(b"") } else { Self(raw) }
    }

    pub fn get(&self) -> Str<'_> {
        Str(self.0, PhantomData)
    }
}

impl Drop for OwnedStr {
    fn drop(&mut self) {
        // SAFETY: this gives up our one reference. The server counts its own.
        unsafe { api!(RedisModule_FreeString)(null_mut(), self.0) }
    }
}

/// # Safety
/// `argv` points to `argc` strings that live for `'a`, unless there are none.
#[inline]
pub(super) unsafe fn arguments<'a>(
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> &'a [Str<'a>] {
    // SAFETY: as the caller promises, and a `Str` is laid out as the pointer.
    if argc > 0 { unsafe { std::slice::from_raw_parts(argv.cast(), argc as usize) } } else { &[] }
}
