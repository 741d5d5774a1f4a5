//! Replies. The server picks RESP2 or RESP3.

use super::Context;
use std::ffi::{CString, c_long};
use std::fmt::Display;

impl Context {
    #[inline]
    pub fn reply_integer(&self, value: u64) {
        // SAFETY: the context is live.
        unsafe {
            api!(RedisModule_ReplyWithLongLong)(self.0, value.try_into().unwrap_or(i64::MAX))
        };
    }

    pub fn reply_null(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithNull)(self.0) };
    }

    /// `line` has no line end in it.
    pub fn reply_status(&self, line: &str) {
        let line = CString::new(line).unwrap_or_default();
        // SAFETY: the context is live, and the string ends in NUL.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.0, line.as_ptr()) };
    }

    pub fn reply_bytes(&self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        // SAFETY: the context is live, and the server copies the bytes.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer)(self.0, bytes.as_ptr().cast(), bytes.len())
        };
    }

    /// `error` is one line that starts with its code.
    #[cold]
    pub fn reply_error(&self, error: impl Display) {
        let error = CString::new(error.to_string()).unwrap_or_else(|_| c"ERR".into());
        // SAFETY: the context is live, and the string ends in NUL.
        unsafe { api!(RedisModule_ReplyWithError)(self.0, error.as_ptr()) };
    }

    /// The next `length` replies are its items.
    pub fn reply_array(&self, length: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithArray)(self.0, length as c_long) };
    }

    pub fn reply_text_field(&self, name: &str, value: impl AsRef<[u8]>) {
        self.reply_bytes(name);
        self.reply_bytes(value);
    }

    pub fn reply_number_field(&self, name: &str, value: u64) {
        self.reply_bytes(name);
        self.reply_integer(value);
    }

    /// The next replies are its keys and values, in turn.
    pub fn reply_map(&self, pairs: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithMap)(self.0, pairs as c_long) };
    }
}
