//! Walking a database for values of our type.

use super::guard::guard;
use super::key::content;
use super::{Content, Context, Handle, Str};
use redis_module::raw::{RedisModuleCtx, RedisModuleKey, RedisModuleScanCursor, RedisModuleString};
use std::ffi::c_void;

pub struct Cursor(*mut RedisModuleScanCursor);

// SAFETY: a cursor is plain data that belongs to no thread.
unsafe impl Send for Cursor {}

type Visitor<'a> = &'a mut dyn FnMut(&[u8], Handle);

impl Cursor {
    pub fn new() -> Self {
        // SAFETY: it only allocates.
        Self(unsafe { api!(RedisModule_ScanCursorCreate)() })
    }

    /// Visits a few keys of the selected database, and says whether more are left.
    pub fn advance(&mut self, context: &Context, mut visit: Visitor<'_>) -> bool {
        // SAFETY: the cursor and the context are live, and `visit` outlives the call.
        unsafe {
            api!(RedisModule_Scan)(context.0, self.0, Some(on_key), (&raw mut visit).cast()) != 0
        }
    }
}

unsafe extern "C" fn on_key(
    _: *mut RedisModuleCtx,
    name: *mut RedisModuleString,
    key: *mut RedisModuleKey,
    visit: *mut c_void,
) {
    // SAFETY: the name and key are live during the callback, and `visit` is what `advance` passed.
    guard(|| unsafe {
        if let Content::Ours(handle) = content(key) {
            (*visit.cast::<Visitor<'_>>())(Str::new(name).bytes(), handle);
        }
    });
}

impl Drop for Cursor {
    fn drop(&mut self) {
        // SAFETY: the cursor is ours, and is not used again.
        unsafe { api!(RedisModule_ScanCursorDestroy)(self.0) }
    }
}
