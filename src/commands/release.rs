//! `DLOCK.RELEASE` and `DLOCK.MRELEASE`.

use super::keys::CountedCommand;
use super::source::{Source, require_primary};
use crate::ffi::{Call, Command, Context, Str};
use crate::server::{self, Answer, Response};
use dlock_core::{Refusal, request};
use std::collections::BTreeMap;

pub struct Release;

impl Command for Release {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let mut request = request::release(call.after_key())?;
        let flags = call.context.flags();
        // To write the four words of these options to an AOF costs more than to make a record.
        request.prefers_record =
            flags.has_aof() && request.claim.token.and(request.depth).is_some();
        let is_replay = Source::of(call.context, flags) != Source::Client;
        if !is_replay {
            require_primary(flags)?;
        }
        server::write(call.context, call.key(), |it| {
            if is_replay {
                it.replay_release(request.claim.owner);
                return Ok(Response::integer(0_u32));
            }
            it.release(&request).map(Response::integer)
        })
    }
}

impl CountedCommand for Release {
    fn run<'a>(
        context: &Context,
        keys: &[Str<'a>],
        args: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Refusal> {
        let request = request::release(args)?;
        require_primary(context.flags())?;
        // A key that has been overwritten is not held, and must not keep the others from their release.
        let mut usable = keys.to_vec();
        usable.retain(|&key| !server::is_other_type(context, key));
        let distinct = request::distinct_keys(&usable, Str::bytes);
        let answer = |depths: Vec<Option<u32>>| {
            let by_key: BTreeMap<_, _> =
                distinct.iter().map(|key| key.bytes()).zip(depths).collect();
            Answer::Depths(keys.iter().map(|key| *by_key.get(key.bytes())?).collect())
        };
        if distinct.is_empty() {
            answer(Vec::new()).send(context);
            return Ok(());
        }
        server::write_all(context, &distinct, |it| {
            Ok(Response::Reply(answer(it.release_all(&request)?)))
        })
    }
}
