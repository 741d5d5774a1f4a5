//! The native type. Its values are numbers dressed as pointers, so the server can free or move
//! them on any thread without touching our memory.

use super::guard::guard;
use super::{Loader, Str};
use redis_module::raw::{
    self, RedisModuleDigest, RedisModuleIO, RedisModuleKeyOptCtx, RedisModuleString,
    RedisModuleType,
};
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

static REGISTERED: AtomicPtr<RedisModuleType> = AtomicPtr::new(null_mut());

pub(super) fn registered_type() -> *mut RedisModuleType {
    REGISTERED.load(Relaxed)
}

#[derive(Clone, Copy)]
pub struct Handle(pub usize);

impl Handle {
    pub(super) fn from_value(value: *const c_void) -> Option<Self> {
        value.addr().checked_sub(1).map(Self)
    }

    pub(super) fn into_value(self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.0 + 1)
    }
}

/// It has no copy callback, so the server refuses `COPY`.
pub trait DataType {
    /// Exactly nine characters.
    const NAME: &'static CStr;
    const ENCODING_VERSION: c_int;
    /// The command that an AOF rewrite emits, with the key and a record.
    const REWRITE_COMMAND: &'static CStr;

    fn load(db: u32, key: &[u8], record: &[u8], encoding_version: c_int) -> Option<Handle>;
    fn save(handle: Handle, write: impl FnOnce(&[u8]));
    fn rewrite(handle: Handle, emit: impl FnMut(&[u8]));
    fn digest(handle: Handle, digest: &Digest);
    fn memory_usage(handle: Handle) -> usize;
    /// Always on the main thread. Flushes skip it.
    fn unlinked(handle: Handle, db: u32, key: &[u8]);
    /// On any thread, once for each handle.
    fn freed(handle: Handle);
}

pub struct Digest(*mut RedisModuleDigest);

impl Digest {
    /// The order of entries makes no difference to the digest.
    pub fn add_entry(&self, bytes: &[u8], numbers: &[u64]) {
        // SAFETY: the digest is live, and the server only reads the bytes.
        unsafe {
            api!(RedisModule_DigestAddStringBuffer)(self.0, bytes.as_ptr().cast(), bytes.len());
            for number in numbers {
                api!(RedisModule_DigestAddLongLong)(self.0, number.cast_signed());
            }
            api!(RedisModule_DigestEndSequence)(self.0);
        }
    }
}

impl Loader<'_> {
    pub fn add_data_type<T: DataType>(&self) -> Result<(), String> {
        // No aux data: it would keep an RDB without locks from loading without the module.
        let mut methods = raw::RedisModuleTypeMethods {
            version: 4,
            rdb_load: Some(load::<T>),
            rdb_save: Some(save::<T>),
            aof_rewrite: Some(rewrite::<T>),
            mem_usage: Some(memory_usage::<T>),
            digest: Some(digest::<T>),
            free: Some(free::<T>),
            unlink2: Some(unlink::<T>),
            // SAFETY: the other fields are numbers and optional functions, for which zero is valid.
            ..unsafe { std::mem::zeroed() }
        };
        // SAFETY: the context is live, and the server copies the name and the methods.
        let created = unsafe {
            api!(RedisModule_CreateDataType)(
                self.context.0,
                T::NAME.as_ptr(),
                T::ENCODING_VERSION,
                &raw mut methods,
            )
        };
        REGISTERED.store(created, Relaxed);
        if created.is_null() {
            Err("another module has the name of the data type".into())
        } else {
            Ok(())
        }
    }
}

/// Skips a value that [`super::WriteKey::delete`] has emptied.
#[inline]
fn with_handle<R>(value: *const c_void, work: impl FnOnce(Handle) -> R) -> Option<R> {
    let handle = Handle::from_value(value)?;
    guard(|| work(handle))
}

unsafe extern "C" fn load<T: DataType>(
    io: *mut RedisModuleIO,
    encoding_version: c_int,
) -> *mut c_void {
    // SAFETY: `io` and its key name are live during the callback. The buffer is ours until freed.
    let handle = guard(|| unsafe {
        let mut length = 0;
        let buffer = api!(RedisModule_LoadStringBuffer)(io, &raw mut length);
        if buffer.is_null() {
            return None;
        }
        let name = api!(RedisModule_GetKeyNameFromIO)(io);
        let key = if name.is_null() { &[] } else { Str::new(name).bytes() };
        let db = api!(RedisModule_GetDbIdFromIO)(io).try_into().unwrap_or(0);
        let handle =
            T::load(db, key, std::slice::from_raw_parts(buffer.cast(), length), encoding_version);
        api!(RedisModule_Free)(buffer.cast());
        handle
    });
    handle.flatten().map_or(null_mut(), Handle::into_value)
}

unsafe extern "C" fn save<T: DataType>(io: *mut RedisModuleIO, value: *mut c_void) {
    // SAFETY: `io` is live during the callback, and the server only reads the bytes.
    let write = |record: &[u8]| unsafe {
        api!(RedisModule_SaveStringBuffer)(io, record.as_ptr().cast(), record.len())
    };
    with_handle(value, |handle| T::save(handle, write));
}

unsafe extern "C" fn rewrite<T: DataType>(
    io: *mut RedisModuleIO,
    key: *mut RedisModuleString,
    value: *mut c_void,
) {
    let command = T::REWRITE_COMMAND.as_ptr();
    // SAFETY: `io` and the key are live. "sb" takes a string, then a pointer and a length.
    let emit = |record: &[u8]| unsafe {
        api!(RedisModule_EmitAOF)(io, command, c"sb".as_ptr(), key, record.as_ptr(), record.len())
    };
    with_handle(value, |handle| T::rewrite(handle, emit));
}

extern "C" fn digest<T: DataType>(digest: *mut RedisModuleDigest, value: *mut c_void) {
    with_handle(value, |handle| T::digest(handle, &Digest(digest)));
}

extern "C" fn memory_usage<T: DataType>(value: *const c_void) -> usize {
    with_handle(value, T::memory_usage).unwrap_or(0)
}

unsafe extern "C" fn unlink<T: DataType>(options: *mut RedisModuleKeyOptCtx, value: *const c_void) {
    // SAFETY: the options and their key name are live during the callback.
    with_handle(value, |handle| unsafe {
        let key = Str::new(api!(RedisModule_GetKeyNameFromOptCtx)(options));
        T::unlinked(
            handle,
            api!(RedisModule_GetDbIdFromOptCtx)(options).cast_unsigned(),
            key.bytes(),
        );
    });
}

extern "C" fn free<T: DataType>(value: *mut c_void) {
    with_handle(value, T::freed);
}
