//! Keeping clients waiting, for a lock or for replicas, and telling them the outcome.

use super::outbox::{Answer, BlockedWait, Message, Unconfirmed};
use super::state::{State, state};
use super::{clock, restart};
use crate::ffi::{BlockHandler, Blocked, Context, OwnedStr, blocking_stalls_pipelines};
use dlock_core::{ClientId, PromiseId, Refusal, WaiterId, Wake};
use uuid::Uuid;

/// The messages published in one go. The worker sends the rest.
const MESSAGES_AT_ONCE: usize = 256;

/// Blocks the calling client until its wait ends.
pub fn block(context: &Context, waiter: WaiterId, made_owner: Option<Uuid>) -> Result<(), Refusal> {
    let client = context.client_id();
    let Some(connection) = Blocked::new::<Wait>(context) else {
        state().engine.wait_abandoned(waiter, client, clock::time());
        return Err(Refusal::Misuse(
            "this server cannot block a subscribed connection: use QUEUE, or WAIT on another",
        ));
    };
    state()
        .outbox
        .blocked
        .insert(client, BlockedWait { connection, waiter, made_owner, promise: None });
    Ok(())
}

/// Blocks the calling client until a successor would know what it is promised.
#[cold]
pub fn hold_back(context: &Context, answer: Answer, promise: PromiseId) -> Result<(), Refusal> {
    let state = &mut *state();
    // The state file is seldom written, so there the whole server waits for it.
    let would_hang = blocking_stalls_pipelines() && state.engine.awaits_only_state_file(promise);
    let may_block = context.flags().may_block() && !would_hang;
    let connection = may_block.then(|| Blocked::new::<Confirmation>(context));
    if let Some(connection) = connection.flatten() {
        state.outbox.unconfirmed.insert(promise, Unconfirmed::Reply(connection, answer));
        listen_for_replicas(context, state);
        return Ok(());
    }
    // It cannot be blocked, so the whole server waits, if only the disk is needed.
    restart::save_now(state, None);
    let kept = state.engine.take_kept(clock::time());
    kept.iter().for_each(|&id| state.outbox.settle(id, Ok(())));
    if kept.contains(&promise) {
        answer.send(context);
        return Ok(());
    }
    state.engine.withdraw(promise);
    match state.engine.why_unconfirmed() {
        Refusal::Unconfirmed => Err(Refusal::Misuse(
            "this reply must wait for replicas, and this server cannot block a subscribed connection: use another",
        )),
        refusal => Err(refusal),
    }
}

pub fn listen_for_replicas(context: &Context, state: &mut State) {
    state
        .on_sleep
        .take_if(|_| state.engine.awaits_replicas())
        .inspect(|subscribe| subscribe(context));
}

pub fn deliver(context: &Context, wakes: &mut Vec<Wake>) {
    let has_messages = {
        let state = &mut *state();
        wakes.drain(..).for_each(|wake| state.outbox.post(wake));
        listen_for_replicas(context, state);
        state.outbox.has_messages()
    };
    // On 7.0 a message to the calling connection would land inside the reply to EXEC.
    if has_messages && !context.flags().in_multi() {
        publish_some(context);
    }
}

fn publish_some(context: &Context) {
    let batch: Vec<_> = {
        let messages = &mut state().outbox.messages;
        messages.drain(..messages.len().min(MESSAGES_AT_ONCE)).collect()
    };
    for Message { channel, text } in batch {
        context.publish(OwnedStr::new(&channel).get(), OwnedStr::new(&text).get());
    }
}

struct Wait;

impl BlockHandler for Wait {
    type Answer = Answer;
    const IS_INTERRUPTIBLE: bool = true;

    fn reply(context: &Context, answer: &Answer) {
        answer.send(context);
    }

    fn abandoned(client: ClientId) {
        let mut state = state();
        let Some(wait) = state.outbox.blocked.remove(&client) else { return };
        state.engine.wait_abandoned(wait.waiter, client, clock::time());
        if let Some(promise) = wait.promise {
            state.outbox.unconfirmed.remove(&promise);
            state.engine.withdraw(promise);
        }
    }
}

struct Confirmation;

impl BlockHandler for Confirmation {
    type Answer = Answer;
    const IS_INTERRUPTIBLE: bool = false;

    fn reply(context: &Context, answer: &Answer) {
        answer.send(context);
    }

    /// It is like any reply that gets lost: the hold stands, and a resend finds it.
    fn abandoned(_: ClientId) {}
}
