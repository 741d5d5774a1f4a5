//! The four calls of the module API that this needs, with the types of `redismodule.h`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

type Ptr = *mut c_void;
type Text = *const c_char;
type GetApi = unsafe extern "C" fn(Text, Ptr) -> c_int;
type SetAttribs = unsafe extern "C" fn(Ptr, Text, c_int, c_int);
type OnEvent = unsafe extern "C" fn(Ptr, c_int, Text, Ptr) -> c_int;
type Subscribe = unsafe extern "C" fn(Ptr, c_int, OnEvent) -> c_int;
type Call = unsafe extern "C" fn(Ptr, Text, Text, ...) -> Ptr;
type FreeReply = unsafe extern "C" fn(Ptr);

const NOTIFY_MODULE: c_int = 1 << 13;

static CALLS: OnceLock<(Call, FreeReply)> = OnceLock::new();

/// # Safety
/// `context` must be the server's, and `F` the type of the function `name`.
unsafe fn api<F>(context: Ptr, name: &CStr) -> F {
    let mut function = None::<F>;
    // SAFETY: a context starts with `GetApi`, which writes one function pointer.
    unsafe { (*context.cast::<GetApi>())(name.as_ptr(), (&raw mut function).cast()) };
    function.expect("a function of the module API")
}

unsafe extern "C" fn on_event(context: Ptr, _class: c_int, event: Text, key: Ptr) -> c_int {
    let (call, free) = CALLS.get().expect("set before subscribing");
    // SAFETY: the server's arguments live through the callback, and "!sc" describes ours.
    unsafe {
        if CStr::from_ptr(event) == c"dlock.expired" {
            let (command, owner) = (c"DLOCK.RELEASE".as_ptr(), c"victim".as_ptr());
            let reply = call(context, command, c"!sc".as_ptr(), key, owner);
            if !reply.is_null() {
                free(reply);
            }
        }
    }
    0
}

#[unsafe(export_name = "RedisModule_OnLoad")]
unsafe extern "C" fn on_load(context: Ptr, _args: Ptr, _count: c_int) -> c_int {
    // SAFETY: the server passes its context, and each type is that of the function named.
    unsafe {
        let set_attribs: SetAttribs = api(context, c"RedisModule_SetModuleAttribs");
        set_attribs(context, c"neighbour".as_ptr(), 1, 1);
        CALLS.get_or_init(|| {
            (api(context, c"RedisModule_Call"), api(context, c"RedisModule_FreeCallReply"))
        });
        let subscribe: Subscribe = api(context, c"RedisModule_SubscribeToKeyspaceEvents");
        subscribe(context, NOTIFY_MODULE, on_event)
    }
}
