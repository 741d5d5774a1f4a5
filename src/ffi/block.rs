//! Blocked clients.

use super::guard::guard;
use super::{Context, OK};
use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

pub trait BlockHandler {
    type Answer;

    fn reply(context: &Context, answer: &Self::Answer);

    /// The server ended the block by itself, perhaps after we did. Writing is not safe here.
    fn disconnected(client: u64);
}

/// The server frees its side when this is unblocked or dropped, which happens exactly once.
pub struct Blocked<H: BlockHandler>(*mut RedisModuleBlockedClient, PhantomData<fn(H)>);

// SAFETY: the API allows unblocking from any thread, and that is all that a handle is used for.
unsafe impl<H: BlockHandler> Send for Blocked<H> {}

impl<H: BlockHandler> Blocked<H> {
    /// Blocks the calling client with no time-out. The server's own follows the wall clock, and
    /// can race an unblock and lose the reply. `None` if the server will not block this client.
    pub fn new(context: &Context) -> Option<Self> {
        // SAFETY: the context is live, and the callbacks agree on the type of the private data.
        unsafe {
            let handle = api!(RedisModule_BlockClient)(
                context.0,
                Some(reply::<H>),
                None,
                Some(free::<H>),
                0,
            );
            if handle.is_null() {
                return None;
            }
            api!(RedisModule_SetDisconnectCallback)(handle, Some(disconnected::<H>));
            Some(Self(handle, PhantomData))
        }
    }

    pub fn unblock(self, answer: H::Answer) {
        let handle = std::mem::ManuallyDrop::new(self).0;
        // SAFETY: this is the handle's only unblock, and `free` takes the box back.
        unsafe { api!(RedisModule_UnblockClient)(handle, Box::into_raw(Box::new(answer)).cast()) };
    }
}

impl<H: BlockHandler> Drop for Blocked<H> {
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

unsafe extern "C" fn free<H: BlockHandler>(_: *mut RedisModuleCtx, answer: *mut c_void) {
    // SAFETY: the server calls this once, and only for the box from `unblock`.
    guard(|| drop(unsafe { Box::from_raw(answer.cast::<H::Answer>()) }));
}

extern "C" fn disconnected<H: BlockHandler>(
    context: *mut RedisModuleCtx,
    _: *mut RedisModuleBlockedClient,
) {
    guard(|| H::disconnected(Context(context).client_id()));
}
