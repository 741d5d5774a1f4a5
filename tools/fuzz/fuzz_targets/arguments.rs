//! Command arguments: a line for each command, split at tabs. What parses is run, in turn.

#![no_main]

use dlock_core::{Effects, Engine, Now, OpenKey, Time, request};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut engine, mut id) = (Engine::new(Time(0)), None);
    for (step, line) in (0..).zip(input.split(|&byte| byte == b'\n')) {
        let Some((command, line)) = line.split_first() else { continue };
        let args = line.split(|&byte| byte == b'\t');
        let now = Now { time: Time(0).plus_ms(step), wall_micros: 1 };
        let (mut keys, mut effects) = ([OpenKey::new(b"key", id)], Effects::default());
        let mut rules = engine.transaction(0, &mut keys, now, &mut effects);
        let result = match command % 7 {
            0 => request::acquire(args).and_then(|it| rules.acquire(&it, step)).map(drop),
            1 => request::reenter(args).and_then(|it| rules.reenter(&it)).map(drop),
            2 => request::renew(args).and_then(|it| rules.renew(&it, step)).map(drop),
            3 => request::release(args).and_then(|it| rules.release(&it)).map(drop),
            4 => request::cancel(args).map(|owner| rules.cancel(owner)).map(drop),
            5 => request::check(args).map(drop),
            _ => request::info(args).map(drop),
        };
        id = keys[0].created().or(id.filter(|_| !keys[0].deleted()));
        assert_eq!(
            id.and_then(|id| engine.lock(id)).map_or(0, |lock| lock.hold_count()),
            engine.hold_count()
        );
        if let Err(refusal) = result {
            let error = refusal.to_string();
            assert!(
                error.len() < 256 && error.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
                "{error:?}"
            );
        }
    }
});
