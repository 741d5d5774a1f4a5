//! The commands that no ordinary client may send.

use super::source::Source;
use crate::ffi::{Call, Command, log_warning};
use crate::server::{self, Answer, Response};
use dlock_core::codec::Elapsed;
use dlock_core::request::forbid;
use dlock_core::{Refusal, Transaction, shown};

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
        let (pairs, rest) = call.argv[1..].as_chunks();
        forbid(!rest.is_empty(), "each key needs a record")?;
        if elapsed == Elapsed::ByWallClock {
            pairs.iter().for_each(|[key, _]| server::make_way(call.context, *key));
        }
        let rule = |it: &mut Transaction<'_, '_>| {
            for (index, [key, record]) in pairs.iter().enumerate() {
                if let Err(damage) = it.replay(index, record.bytes(), elapsed) {
                    // Nobody reads the reply.
                    log_warning(&format!(
                        "the lock '{}' cannot be read, so nobody is granted it until you DEL it: {damage}",
                        shown(key.bytes()),
                    ));
                }
            }
            Ok(Response::Reply(Answer::Ok))
        };
        match pairs {
            [[key, _]] => server::write(call.context, *key, rule),
            _ => {
                server::write_all(call.context, &Vec::from_iter(pairs.iter().map(|it| it[0])), rule)
            }
        }
    }
}

pub struct Heartbeat;

impl Command for Heartbeat {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let flags = call.context.flags();
        forbid(Source::of(call.context, flags) != Source::Stream || flags.is_primary(), INTERNAL)?;
        server::heard(call.context, call.argv[1].bytes());
        call.context.reply_status("OK");
        Ok(())
    }
}

pub struct Probe;

impl Command for Probe {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        forbid(!server::is_probing(), INTERNAL)?;
        call.context.reply_status("OK");
        Ok(())
    }
}
