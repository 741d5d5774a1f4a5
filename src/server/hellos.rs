//! Hearing the hello messages that each Sentinel publishes on the servers that it watches.

use super::clock;
use super::state::state;
use crate::ffi::{CommandWatcher, Context, server_info};
use dlock_core::{Millis, Time};
use std::sync::{Mutex, MutexGuard, PoisonError};

const CHANNEL: &[u8] = b"__sentinel__:hello";
/// For one tick of the server's cron.
const MOST_HELLOS: usize = 256;
const LONGEST_HELLO: usize = 1_024;
/// Between counts of the channel's subscribers, each of which shows in `MONITOR`.
const COUNT_REST: Millis = 1_000;

struct Hellos {
    unchecked: Vec<(Time, Vec<u8>)>,
    /// How many `PUBLISH` commands the server had refused at the last look.
    refusals: u64,
    count_due: Time,
}

static HELLOS: Mutex<Hellos> =
    Mutex::new(Hellos { unchecked: Vec::new(), refusals: 0, count_due: Time::AT_ONCE });

fn hellos() -> MutexGuard<'static, Hellos> {
    HELLOS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CommandWatcher for Hellos {
    const WORDS: u8 = 3;

    fn on_command<'a>(word: impl Fn(u8) -> &'a [u8]) {
        if word(1) == CHANNEL && word(0).eq_ignore_ascii_case(b"publish") {
            let unchecked = &mut hellos().unchecked;
            if unchecked.len() < MOST_HELLOS && word(2).len() <= LONGEST_HELLO {
                unchecked.push((clock::time(), word(2).into()));
            }
        }
    }
}

pub fn on_cron(context: &Context, now: Time) {
    let flags = context.flags();
    if !flags.is_cluster() && state().engine.is_in_group() && hellos().count_due <= now {
        let has_channels = server_info(c"stats", c"pubsub_channels").is_some_and(|it| it != "0");
        let watchers = has_channels.then(|| context.subscribers(CHANNEL)).flatten();
        hellos().count_due = now.plus_ms(if has_channels { COUNT_REST } else { 0 });
        state().engine.watched_by(watchers.unwrap_or(0), now);
    }
    let is_watched = flags.is_primary() && state().engine.has_sentinels();
    context.watch_commands::<Hellos>(is_watched);

    let unchecked = std::mem::take(&mut hellos().unchecked);
    // A watcher sees a command before its sender is authenticated.
    if !unchecked.is_empty() && !any_was_refused() {
        unchecked.iter().for_each(|(at, text)| state().engine.hello(text, *at));
    }
}

fn any_was_refused() -> bool {
    let stats = server_info(c"commandstats", c"cmdstat_publish").unwrap_or_default();
    let refusals = stats.split(',').find_map(|it| it.strip_prefix("rejected_calls=")?.parse().ok());
    refusals.is_none_or(|refusals| std::mem::replace(&mut hellos().refusals, refusals) != refusals)
}
