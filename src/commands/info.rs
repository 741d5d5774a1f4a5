//! `DLOCK.INFO`.

use crate::ffi::{Call, Command, Context};
use crate::server;
use dlock_core::{Mode, Refusal, View, request};

pub struct Info;

impl Command for Info {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let count = request::info(call.after_key())?;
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
    let text = |name: &str, value: &[u8]| {
        context.reply_bytes(name);
        context.reply_bytes(value);
    };
    let number = |name: &str, value: u64| {
        context.reply_bytes(name);
        context.reply_integer(value);
    };
    context.reply_map(5);
    text("mode", view.mode().map_or("free", Mode::as_str).as_bytes());
    number("holder_count", holders as u64);
    number("waiter_count", waiters as u64);

    context.reply_bytes("holders");
    context.reply_array(holders.min(count));
    for (owner, hold) in view.holders().take(count) {
        context.reply_map(5);
        text("owner", owner);
        number("token", hold.token);
        number("depth", hold.depth.into());
        number("ttl_ms", hold.ms_left(now));
        number("held_ms", now.ms_since(hold.granted_at));
    }

    context.reply_bytes("waiters");
    context.reply_array(waiters.min(count));
    for waiter in view.waiters().take(count) {
        context.reply_map(3);
        text("owner", &waiter.owner);
        text("mode", waiter.terms.mode.as_str().as_bytes());
        number("waited_ms", now.ms_since(waiter.since));
    }
}
