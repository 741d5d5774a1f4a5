//! Asking replicas what they have, and sending the replies that waited for that.

use super::state::state;
use super::{clock, waiting};
use crate::ffi::Context;
use dlock_core::Replica;

/// The length of the stream, and the replicas. `None` on a replica.
pub fn replicas(context: &Context) -> Option<(u64, Vec<Replica>)> {
    let (offset, replicas) = context.replicas()?;
    let replicas =
        replicas.into_iter().map(|it| Replica { address: it.address.into(), offset: it.offset });
    Some((offset, replicas.collect()))
}

/// Runs before the server sleeps, when all that it has done is in the stream. So all the promises
/// of one pass of the event loop share one acknowledgement.
pub fn poll(context: &Context) {
    if !state().engine.has_promises() {
        return;
    }
    let Some((offset, replicas)) = replicas(context) else { return };
    {
        let state = &mut *state();
        if state.engine.close_batch(offset) {
            context.ask_for_acks();
        }
        state.engine.confirm(&replicas).into_iter().for_each(|id| state.outbox.settle(id, true));
    }
    waiting::deliver(context, &mut Vec::new());
}

/// Says whether it wrote to the stream.
pub fn ask_old_primary(context: &Context) -> bool {
    let Some((_, replicas)) = replicas(context) else { return false };
    let asks_again = state().engine.check_hand_over(&replicas, clock::time());
    if asks_again {
        context.ask_for_acks();
    }
    asks_again
}
