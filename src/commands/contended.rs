//! `DLOCK.CONTENDED`.

use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Contended;

impl Command for Contended {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let (context, count) = (call.context, request::count(call.words_from(1))?);
        server::inspect(|engine, now| {
            let locks = engine.contended(now).take(count);
            context.reply_array(locks.len());
            for view in locks {
                context.reply_map(5);
                context.reply_text_field("key", view.name().key);
                context.reply_number_field("db", view.name().db.into());
                context.reply_number_field("waiter_count", view.waiter_count() as u64);
                context.reply_number_field("waited_ms", view.longest_wait());
                context.reply_number_field("holder_count", view.holder_count() as u64);
            }
        });
        Ok(())
    }
}
