//! Messages between the nodes of a cluster. Outside one, these do nothing.

use super::events::{EventHandler, ServerEvent};
use super::guard::guard;
use super::{Context, Loader};
use redis_module::raw::RedisModuleCtx;
use std::ffi::c_char;

const MESSAGE_TYPE: u8 = 1;

impl Loader<'_> {
    pub fn listen_to_cluster<H: EventHandler>(&self) {
        // SAFETY: the context is live.
        unsafe {
            api!(RedisModule_RegisterClusterMessageReceiver)(
                self.context.0,
                MESSAGE_TYPE,
                Some(on_message::<H>),
            )
        };
    }
}

impl Context {
    pub fn tell_cluster(&self, message: &[u8]) {
        let (start, length) = (message.as_ptr().cast(), message.len() as u32);
        // SAFETY: the context is live, a null target means every node, and the server copies the bytes.
        unsafe {
            api!(RedisModule_SendClusterMessage)(
                self.0,
                std::ptr::null(),
                MESSAGE_TYPE,
                start,
                length,
            )
        };
    }
}

unsafe extern "C" fn on_message<H: EventHandler>(
    context: *mut RedisModuleCtx,
    _: *const c_char,
    _: u8,
    start: *const u8,
    length: u32,
) {
    // SAFETY: the server passes that many bytes, which live during the callback.
    let message = unsafe { std::slice::from_raw_parts(start, length as usize) };
    guard(|| H::on_event(&Context(context), ServerEvent::ClusterMessage(message)));
}
