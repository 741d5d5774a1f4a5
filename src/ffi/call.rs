//! Running a command, to read its reply or to learn whether the server would allow it.

use super::{Context, OwnedStr, Str};
use redis_module::raw::{self, RedisModuleCallReply};
use std::ffi::{CStr, c_int};
use std::io;
use std::marker::PhantomData;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallError {
    /// Another node of the cluster serves the key.
    Redirected,
    NoSuchCommand,
    Other,
}

pub(super) struct Reply(*mut RedisModuleCallReply);

/// A reply, or a part of one.
#[derive(Clone, Copy)]
pub(super) struct Item<'a>(*mut RedisModuleCallReply, PhantomData<&'a Reply>);

impl Reply {
    /// `None` if the command was not run, and `errno` then says why.
    pub fn of(context: &Context, command: &CStr, args: &[Str<'_>]) -> Option<Self> {
        let (command, format) = (command.as_ptr(), c"v".as_ptr());
        // SAFETY: "v" takes an array of strings and its length.
        let reply = unsafe {
            api!(RedisModule_Call)(context.0, command, format, args.as_ptr(), args.len())
        };
        (!reply.is_null()).then(|| Self(reply))
    }

    pub fn get(&self) -> Item<'_> {
        Item(self.0, PhantomData)
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: the reply is ours, and is not used again.
        unsafe { api!(RedisModule_FreeCallReply)(self.0) }
    }
}

impl<'a> Item<'a> {
    fn is(self, kind: isize) -> bool {
        // SAFETY: the reply is live.
        unsafe { api!(RedisModule_CallReplyType)(self.0) == kind as c_int }
    }

    /// `None` past the end, and for anything but an array.
    pub fn item(self, index: usize) -> Option<Self> {
        // SAFETY: the reply is live, and owns its items. The server checks the type and the index.
        let item = unsafe { api!(RedisModule_CallReplyArrayElement)(self.0, index) };
        (!item.is_null()).then_some(Self(item, PhantomData))
    }

    /// Empty for anything but a string.
    pub fn bytes(self) -> &'a [u8] {
        let mut length = 0;
        // SAFETY: the reply is live and owns the bytes, unless there are none.
        unsafe {
            let start = api!(RedisModule_CallReplyStringPtr)(self.0, &raw mut length);
            if start.is_null() { &[] } else { std::slice::from_raw_parts(start.cast(), length) }
        }
    }

    /// An integer, or a string of digits.
    pub fn number(self) -> Option<u64> {
        if self.is(raw::REDISMODULE_REPLY_INTEGER) {
            // SAFETY: the reply is live.
            return unsafe { api!(RedisModule_CallReplyInteger)(self.0) }.try_into().ok();
        }
        std::str::from_utf8(self.bytes()).ok()?.parse().ok()
    }
}

impl Context {
    /// Runs a command without arguments under the checks that a script's write gets, such as
    /// `min-replicas-to-write`, and says whether it passed.
    pub fn call_as_script(&self, command: &CStr) -> bool {
        // SAFETY: the format has only flags. "S" without "E" crashes Valkey 9.1 on a refusal.
        let reply = unsafe { api!(RedisModule_Call)(self.0, command.as_ptr(), c"SE".as_ptr()) };
        !reply.is_null() && !Reply(reply).get().is(raw::REDISMODULE_REPLY_ERROR)
    }

    /// Runs a command, and says whether the cluster let it run. Its reply is dropped.
    pub fn try_call(&self, command: &CStr, args: &[Str<'_>]) -> Result<(), CallError> {
        // EPERM and ENOENT, as the API documents them.
        Reply::of(self, command, args).map(drop).ok_or_else(|| {
            match io::Error::last_os_error().kind() {
                io::ErrorKind::PermissionDenied => CallError::Redirected,
                io::ErrorKind::NotFound => CallError::NoSuchCommand,
                _ => CallError::Other,
            }
        })
    }

    /// `None` if `PUBSUB` has been renamed.
    pub fn subscribers(&self, channel: &[u8]) -> Option<u32> {
        let words = [b"numsub", channel].map(OwnedStr::new);
        let reply = Reply::of(self, c"pubsub", &words.each_ref().map(OwnedStr::get))?;
        reply.get().item(1)?.number()?.try_into().ok()
    }

    /// One of the server's own settings. `None` if `CONFIG` has been renamed.
    pub fn config(&self, name: &str) -> Option<String> {
        let words = [b"get", name.as_bytes()].map(OwnedStr::new);
        let reply = Reply::of(self, c"config", &words.each_ref().map(OwnedStr::get))?;
        String::from_utf8(reply.get().item(1)?.bytes().into()).ok()
    }
}
