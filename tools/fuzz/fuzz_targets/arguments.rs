//! Command arguments: a line for each command, split at tabs. What parses is run, in turn.

#![no_main]

use dlock_core::{Engine, Journal, Name, Now, Time, request};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut engine, mut id) = (Engine::new(Time(0)), None);
    let name = Name { db: 0, key: b"key" };
    for (step, line) in (0..).zip(input.split(|&byte| byte == b'\n')) {
        let Some((command, line)) = line.split_first() else { continue };
        let args = line.split(|&byte| byte == b'\t');
        let now = Now { time: Time(0).plus_ms(step), wall_micros: 1 };
        let mut journal = Journal::default();
        let mut turn = engine.turn(name, id, now, &mut journal);
        let result = match command % 7 {
            0 => request::acquire(args).and_then(|it| turn.acquire(&it, step)).map(drop),
            1 => request::reenter(args).and_then(|it| turn.reenter(&it)).map(drop),
            2 => request::renew(args).and_then(|it| turn.renew(&it, step)).map(drop),
            3 => request::release(args).and_then(|it| turn.release(&it)).map(drop),
            4 => request::cancel(args).map(|owner| turn.cancel(owner)).map(drop),
            5 => request::check(args).map(drop),
            _ => request::info(args).map(drop),
        };
        id = journal.created.or(id.filter(|_| !journal.deleted));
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
