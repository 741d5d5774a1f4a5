//! A primary's view of its replicas, and what it can send them beside its writes.

use super::call::Reply;
use super::{Context, OwnedStr};
use std::ffi::CStr;

pub struct OnlineReplica {
    /// `host:port`.
    pub address: Vec<u8>,
    /// How much of the stream it has acknowledged.
    pub offset: u64,
}

impl Context {
    /// The length of this primary's stream, and its replicas in the order of their arrival.
    /// `None` on a replica.
    pub fn replicas(&self) -> Option<(u64, Vec<OnlineReplica>)> {
        let reply = Reply::of(self, c"role", &[])?;
        let role = reply.get();
        let replicas =
            role.item(2).filter(|_| role.item(0).is_some_and(|it| it.bytes() == b"master"))?;
        let replicas = (0..).map_while(|index| {
            let replica = replicas.item(index)?;
            let address = [replica.item(0)?.bytes(), b":", replica.item(1)?.bytes()].concat();
            Some(OnlineReplica { address, offset: replica.item(2)?.number()? })
        });
        Some((role.item(1)?.number()?, replicas.collect()))
    }

    /// Has each replica say how far it has got, as `WAIT` does. In a pause it does nothing, and
    /// they say so once a second anyway.
    pub fn ask_for_acks(&self) {
        if !self.writes_are_paused() {
            let (command, format) = (c"REPLCONF".as_ptr(), c"Acc".as_ptr());
            clear_stack();
            // SAFETY: "cc" takes two C strings. "A" keeps the command out of the AOF.
            unsafe {
                api!(RedisModule_Replicate)(
                    self.0,
                    command,
                    format,
                    c"GETACK".as_ptr(),
                    c"*".as_ptr(),
                )
            };
        }
    }

    /// Has this replica tell its primary how much it had before the command that is running.
    pub fn acknowledge(&self) {
        let words = [&b"getack"[..], b"*"].map(OwnedStr::new);
        Reply::of(self, c"replconf", &words.each_ref().map(OwnedStr::get));
    }

    /// Sends a command to the replicas, and not to the AOF.
    pub fn tell_replicas(&self, command: &CStr, argument: &[u8]) {
        let (start, length) = (argument.as_ptr(), argument.len());
        clear_stack();
        // SAFETY: "b" takes a pointer and a length, which the server copies.
        unsafe {
            api!(RedisModule_Replicate)(self.0, command.as_ptr(), c"Ab".as_ptr(), start, length)
        };
    }
}

/// For a command with no key, Valkey 9.1's `Replicate` reads a flag that it has not set. If the
/// stack happens to say "cross-slot" there, it fails every slot migration from this node.
#[inline(never)]
fn clear_stack() {
    std::hint::black_box(&mut [0_u8; 1_024]);
}
