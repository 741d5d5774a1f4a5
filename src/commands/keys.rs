//! What lets one command serve in both of its forms: with a key, and with `numkeys key…`.

use crate::ffi::{Call, Command, Context, Str};
use crate::server::{self, Response};
use dlock_core::{Refusal, Transaction, request};
use std::marker::PhantomData;

pub trait Keys {
    fn write(
        &self,
        context: &Context,
        rule: impl FnOnce(&mut Transaction<'_, '_>) -> Result<Response, Refusal>,
    ) -> Result<(), Refusal>;
}

impl Keys for Str<'_> {
    #[inline]
    fn write(
        &self,
        context: &Context,
        rule: impl FnOnce(&mut Transaction<'_, '_>) -> Result<Response, Refusal>,
    ) -> Result<(), Refusal> {
        server::write(context, *self, rule)
    }
}

impl Keys for [Str<'_>] {
    fn write(
        &self,
        context: &Context,
        rule: impl FnOnce(&mut Transaction<'_, '_>) -> Result<Response, Refusal>,
    ) -> Result<(), Refusal> {
        server::write_all(context, &request::distinct_keys(self, Str::bytes), rule)
    }
}

/// A command that starts with `numkeys key…`.
pub trait CountedCommand {
    /// `args` are those after the keys.
    fn run<'a>(
        context: &Context,
        keys: &[Str<'a>],
        args: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Refusal>;
}

pub struct Counted<C>(PhantomData<C>);

impl<C: CountedCommand> Command for Counted<C> {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        const FIRST_KEY: usize = 2;
        // The server may ask for the keys before it has checked the arity.
        let numkeys = call.argv.get(1).map_or(&[][..], |word| word.bytes());
        let count = request::key_count(numkeys, call.argv.len().saturating_sub(FIRST_KEY));
        if call.answer_key_request(FIRST_KEY..FIRST_KEY + count.clone().unwrap_or(0)) {
            return Ok(());
        }
        let end = FIRST_KEY + count?;
        C::run(call.context, &call.argv[FIRST_KEY..end], call.words_from(end))
    }
}
