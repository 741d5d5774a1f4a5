//! `DLOCK.GRACE`.

use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{GraceCause, Refusal};

pub struct Get;

impl Command for Get {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let (left, cause) =
            server::inspect(|engine, now| (engine.grace_ms_left(now), engine.grace_cause(now)));
        call.context.reply_map(2);
        call.context.reply_number_field("left_ms", left);
        call.context.reply_text_field(
            "cause",
            match cause {
                Some(GraceCause::Failover) => "failover",
                Some(GraceCause::Restart) => "restart",
                None => "none",
            },
        );
        Ok(())
    }
}

pub struct End;

impl Command for End {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        call.context.reply_integer(server::end_grace());
        Ok(())
    }
}
