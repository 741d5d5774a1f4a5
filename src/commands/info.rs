//! `DLOCK.INFO`.

use crate::ffi::{Call, Command, Context};
use crate::server;
use dlock_core::{Mode, Refusal, View, request, session_id};

pub struct Info;

impl Command for Info {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let count = request::count(call.after_key())?;
        server::read(call.context, call.key(), |view| {
            reply(call.context, view, count);
            Ok(())
        })
    }
}

fn reply(context: &Context, view: &View<'_>, count: usize) {
    let (holders, waiters, now) = (view.holder_count(), view.waiter_count(), view.now());
    if holders + waiters == 0 {
        return context.reply_null();
    }
    context.reply_map(5);
    context.reply_text_field("mode", view.mode().map_or("free", Mode::as_str));
    context.reply_number_field("holder_count", holders as u64);
    context.reply_number_field("waiter_count", waiters as u64);

    context.reply_bytes("holders");
    context.reply_array(holders.min(count));
    for (owner, hold) in view.holders().take(count) {
        context.reply_map(7);
        context.reply_text_field("owner", owner);
        context.reply_number_field("token", hold.token);
        context.reply_number_field("depth", hold.depth.into());
        context.reply_number_field("ttl_ms", hold.ms_left(now));
        context.reply_number_field("held_ms", now.ms_since(hold.granted_at));
        context.reply_number_field("weight", hold.weight);
        context.reply_number_field("revoked", hold.is_revoked().into());
    }

    context.reply_bytes("waiters");
    context.reply_array(waiters.min(count));
    for waiter in view.waiters().take(count) {
        let client = waiter.listener.as_ref().map(|listener| match waiter.ticket() {
            Some(ticket) => ("session_id", session_id(ticket.session)),
            None => ("client_id", listener.client),
        });
        context.reply_map(4 + usize::from(client.is_some()));
        context.reply_text_field("owner", &waiter.owner);
        context.reply_text_field("mode", waiter.terms.mode.as_str());
        context.reply_number_field("waited_ms", now.ms_since(waiter.since));
        context.reply_number_field("weight", waiter.terms.weight);
        client.inspect(|&(field, id)| context.reply_number_field(field, id));
    }
}
