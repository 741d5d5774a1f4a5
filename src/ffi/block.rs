//! Blocked clients.

use super::guard::guard;
use super::load::{is_valkey, server_version};
use super::{Context, OK};
use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

/// Valkey 9.0 and 9.1 leave the rest of a long pipeline unread after a command of it has blocked.
pub fn blocking_stalls_pipelines() -> bool {
    is_valkey() && ([9, 0, 0]..[9, 2, 0]).contains(&server_version())
}

pub trait BlockHandler {
    type Answer: Send;
    /// Whether `CLIENT UNBLOCK` may end the block, with a null reply.
    const IS_INTERRUPTIBLE: bool;

    fn reply(context: &Context, answer: &Self::Answer);

    /// The server ended the block by itself, perhaps after we did. Writing is not safe here.
    fn abandoned(client: u64);
}

/// The server frees its side when this is unblocked or dropped, which happens exactly once.
pub struct Blocked<Answer>(*mut RedisModuleBlockedClient, PhantomData<fn(Answer)>);

// SAFETY: the API allows unblocking from any thread, and that is all that a handle is used for.
unsafe impl<Answer: Send> Send for Blocked<Answer> {}

impl<Answer> Blocked<Answer> {
    /// Blocks the calling client with no time-out. The server's own follows the wall clock, and
    /// can race an unblock and lose the reply. `None` if the server will not block this client.
    pub fn new<H: BlockHandler<Answer = Answer>>(context: &Context) -> Option<Self> {
        // The callback allows CLIENT UNBLOCK, after which older servers may send no reply at all.
        let on_unblock = (H::IS_INTERRUPTIBLE && server_version() >= [7, 4, 0])
            .then_some(unblocked_by_operator::<H> as _);
        // SAFETY: the context is live, and the callbacks agree on the type of the private data.
        unsafe {
            let block = api!(RedisModule_BlockClient);
            let handle = block(context.0, Some(reply::<H>), on_unblock, Some(free::<H>), 0);
            if handle.is_null() {
                return None;
            }
            api!(RedisModule_SetDisconnectCallback)(handle, Some(disconnected::<H>));
            Some(Self(handle, PhantomData))
        }
    }

    pub fn unblock(self, answer: Answer) {
        let handle = std::mem::ManuallyDrop::new(self).0;
        // SAFETY: this is the handle's only unblock, and `free` takes the box back.
        unsafe { api!(RedisModule_UnblockClient)(handle, Box::into_raw(Box::new(answer)).cast()) };
    }
}

impl<Answer> Drop for Blocked<Answer> {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only unblock, and `reply` accepts null data.
        unsafe { api!(RedisModule_UnblockClient)(self.0, null_mut()) };
    }
}

extern "C" fn reply<H: BlockHandler>(
    context: *mut RedisModuleCtx,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    guard(|| {
        // SAFETY: the data is null or the box from `unblock`, which `free` has not yet taken.
        match unsafe {
            api!(RedisModule_GetBlockedClientPrivateData)(context).cast::<H::Answer>().as_ref()
        } {
            Some(answer) => H::reply(&Context(context), answer),
            None => Context(context).reply_null(),
        }
    });
    OK
}

/// An answer that is on its way still counts, so a client never gets null for a lock that it holds.
extern "C" fn unblocked_by_operator<H: BlockHandler>(
    context: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    guard(|| H::abandoned(Context(context).client_id()));
    reply::<H>(context, argv, argc)
}

unsafe extern "C" fn free<H: BlockHandler>(_: *mut RedisModuleCtx, answer: *mut c_void) {
    // SAFETY: the server calls this once, and only for the box from `unblock`.
    guard(|| drop(unsafe { Box::from_raw(answer.cast::<H::Answer>()) }));
}

extern "C" fn disconnected<H: BlockHandler>(
    context: *mut RedisModuleCtx,
    _: *mut RedisModuleBlockedClient,
) {
    guard(|| H::abandoned(Context(context).client_id()));
}
