//! `DLOCK.LOG`.

use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{Refusal, request};

pub struct Get;

impl Command for Get {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let (context, count) = (call.context, request::log_count(call.words_from(2))?);
        server::with_log(|log| {
            let incidents = log.newest_first().take(count);
            context.reply_array(incidents.len());
            for incident in incidents {
                let [key, owner] = incident.key_and_owner();
                context.reply_map(8);
                context.reply_number_field("id", incident.id);
                context.reply_number_field("time", incident.unix_ms);
                context.reply_text_field("kind", incident.cause.kind());
                context.reply_number_field("db", incident.db.into());
                context.reply_text_field("key", key);
                context.reply_text_field("owner", owner);
                context.reply_number_field("ms", incident.ms);
                context.reply_text_field("detail", incident.detail());
            }
        });
        Ok(())
    }
}

pub struct Len;

impl Command for Len {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        call.context.reply_integer(server::with_log(|log| log.newest_first().len()) as u64);
        Ok(())
    }
}

pub struct Reset;

impl Command for Reset {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        server::with_log(|log| log.reset());
        call.context.reply_status("OK");
        Ok(())
    }
}
