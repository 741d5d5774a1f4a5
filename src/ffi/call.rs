//! Running a command to learn whether the server would allow it.

use super::{Context, Str};
use redis_module::raw::{self, RedisModuleCallReply};
use std::ffi::{CStr, c_int};
use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallError {
    /// Another node of the cluster serves the key.
    Redirected,
    NoSuchCommand,
    Other,
}

impl Context {
    /// Runs a command without arguments under the checks that a script's write gets, such as
    /// `min-replicas-to-write`, and says whether it passed.
    pub fn call_as_script(&self, command: &CStr) -> bool {
        // SAFETY: the format has only flags. "S" without "E" crashes Valkey 9.1 on a refusal.
        unsafe {
            let reply = api!(RedisModule_Call)(self.0, command.as_ptr(), c"SE".as_ptr());
            let passed = !reply.is_null()
                && api!(RedisModule_CallReplyType)(reply) != raw::REDISMODULE_REPLY_ERROR as c_int;
            free(reply);
            passed
        }
    }

    /// Runs `command key args…`, and says whether the cluster let it run. Its reply is dropped.
    pub fn call_on_key(
        &self,
        command: &CStr,
        key: Str<'_>,
        args: &[Str<'_>],
    ) -> Result<(), CallError> {
        // SAFETY: "sv" takes a string, then an array of strings and its length.
        let reply = unsafe {
            api!(RedisModule_Call)(
                self.0,
                command.as_ptr(),
                c"sv".as_ptr(),
                key.0,
                args.as_ptr(),
                args.len(),
            )
        };
        if reply.is_null() {
            // EPERM and ENOENT, as the API documents them.
            return Err(match io::Error::last_os_error().kind() {
                io::ErrorKind::PermissionDenied => CallError::Redirected,
                io::ErrorKind::NotFound => CallError::NoSuchCommand,
                _ => CallError::Other,
            });
        }
        // SAFETY: the reply is ours, and is not used again.
        unsafe { free(reply) };
        Ok(())
    }
}

/// # Safety
/// `reply` is null, or came from `RedisModule_Call` and is not used again.
unsafe fn free(reply: *mut RedisModuleCallReply) {
    if !reply.is_null() {
        // SAFETY: as the caller promises.
        unsafe { api!(RedisModule_FreeCallReply)(reply) }
    }
}
