//! Messages between the nodes of a cluster. Outside one, these do nothing.

use super::call::Reply;
use super::events::{EventHandler, ServerEvent};
use super::guard::guard;
use super::{Context, Loader, OwnedStr};
use redis_module::raw::RedisModuleCtx;
use std::ffi::{CStr, CString, c_char};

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
    /// With no target, it goes to every node.
    pub fn tell_cluster(&self, target: Option<&[u8; 40]>, message: &[u8]) {
        let id = target.and_then(|id| CString::new(*id).ok());
        let target = id.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
        let (start, length) = (message.as_ptr().cast(), message.len() as u32);
        // SAFETY: the context is live, the id ends in NUL, and the server copies the message.
        unsafe {
            api!(RedisModule_SendClusterMessage)(self.0, target, MESSAGE_TYPE, start, length)
        };
    }

    pub fn cluster_size(&self) -> usize {
        // SAFETY: it takes no arguments, and a live context means that we may call the server.
        unsafe { api!(RedisModule_GetClusterSize)() }
    }

    /// The text of `CLUSTER NODES`.
    pub fn cluster_nodes(&self) -> String {
        let reply = Reply::of(self, c"cluster", &[OwnedStr::new(b"nodes").get()]);
        reply.map(|it| String::from_utf8_lossy(it.get().bytes()).into_owned()).unwrap_or_default()
    }
}

unsafe extern "C" fn on_message<H: EventHandler>(
    context: *mut RedisModuleCtx,
    sender: *const c_char,
    _: u8,
    start: *const u8,
    length: u32,
) {
    // SAFETY: the server passes an id of 40 bytes and a message of that length, which live during
    // the callback.
    let (sender, message) =
        unsafe { (&*sender.cast(), std::slice::from_raw_parts(start, length as usize)) };
    guard(|| H::on_event(&Context(context), ServerEvent::ClusterMessage { sender, message }));
}
