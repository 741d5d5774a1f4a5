//! `DLOCK.APPLY` and `DLOCK.PROBE`, which no ordinary client may send.

use super::source::Source;
use crate::ffi::{Call, Command, log_warning};
use crate::server::{self, Answer, Response};
use dlock_core::codec::Elapsed;
use dlock_core::request::forbid;
use dlock_core::{Refusal, shown};

const INTERNAL: &str = "this command is internal to DLOCK, and clients may not send it";

pub struct Apply;

impl Command for Apply {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let flags = call.context.flags();
        let elapsed = match Source::of(call.context, flags) {
            Source::Client => return Err(Refusal::Misuse(INTERNAL)),
            Source::Stream => Elapsed::Nothing,
            Source::Aof => Elapsed::ByWallClock,
        };
        let record = call.argv[2].bytes();
        server::write(call.context, call.key(), |it| {
            if let Err(damage) = it.replay(0, record, elapsed) {
                // Nobody reads the reply.
                log_warning(&format!(
                    "the lock '{}' cannot be read, so nobody is granted it until you DEL it: {damage}",
                    shown(call.key().bytes()),
                ));
            }
            Ok(Response::Reply(Answer::Ok))
        })
    }
}

pub struct Probe;

impl Command for Probe {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        forbid(!server::is_probing(), INTERNAL)?;
        call.context.reply_ok();
        Ok(())
    }
}
