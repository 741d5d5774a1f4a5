//! Seeing commands before the server runs them, and before it checks who sent them.

use super::guard::guard;
use super::{Context, Str};
use redis_module::raw::{self, RedisModuleCommandFilter, RedisModuleCommandFilterCtx};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

static FILTER: AtomicPtr<RedisModuleCommandFilter> = AtomicPtr::new(null_mut());

pub trait CommandWatcher {
    /// It sees only the commands that have this many words.
    const WORDS: u8;

    /// `word` gives the command's name at 0, and then its arguments.
    fn on_command<'a>(word: impl Fn(u8) -> &'a [u8]);
}

impl Context {
    /// It slows every command, so turn it off when it is not needed. A watcher has no context,
    /// and so cannot remove itself while the server is calling it.
    pub fn watch_commands<W: CommandWatcher>(&self, on: bool) {
        let filter = FILTER.load(Relaxed);
        // SAFETY: the context is live, and a filter is unregistered once.
        unsafe {
            if on && filter.is_null() {
                let flags = raw::REDISMODULE_CMDFILTER_NOSELF.cast_signed();
                let register = api!(RedisModule_RegisterCommandFilter);
                FILTER.store(register(self.0, Some(on_command::<W>), flags), Relaxed);
            } else if !on && !filter.is_null() {
                api!(RedisModule_UnregisterCommandFilter)(self.0, FILTER.swap(null_mut(), Relaxed));
            }
        }
    }
}

extern "C" fn on_command<W: CommandWatcher>(command: *mut RedisModuleCommandFilterCtx) {
    // SAFETY: the command is live during the callback.
    if unsafe { api!(RedisModule_CommandFilterArgsCount)(command) } == W::WORDS.into() {
        let word = |index: u8| {
            assert!(index < W::WORDS);
            // SAFETY: so are its words, and the index is one of theirs.
            unsafe {
                Str::new(api!(RedisModule_CommandFilterArgGet)(command, index.into())).bytes()
            }
        };
        guard(|| W::on_command(word));
    }
}
