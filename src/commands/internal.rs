//! `DLOCK.APPLY` and `DLOCK.PROBE`, which no ordinary client may send.

use crate::ffi::{Call, Command, log_warning};
use crate::server::{self, Source};
use dlock_core::Refusal;
use dlock_core::format::Elapsed;
use dlock_core::request::forbid;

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
        let replayed =
            server::write(
                call.context,
                flags,
                call.key(),
                |turn| Ok(turn.replay(record, elapsed)),
            )?;
        if let Err(damage) = replayed {
            // Nobody reads the reply.
            log_warning(&format!("a replayed lock was refused: {damage}"));
            return Err(Refusal::Misuse("the record is damaged or of a newer format"));
        }
        call.context.reply_ok();
        Ok(())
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
