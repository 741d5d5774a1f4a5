//! Command arguments: a line for each command, split at tabs. What parses is run, in turn, and each
//! of its records must read back.

#![no_main]

use dlock_core::{Effects, Engine, Now, OpenKey, Replication, Time, codec, request};

const KEYS: [&[u8]; 3] = [b"a", b"b", b"c"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut engine, mut ids) = (Engine::new(Time(0)), [None; KEYS.len()]);
    for (step, line) in (0..).zip(input.split(|&byte| byte == b'\n')) {
        let Some((&[command, subset], line)) = line.split_first_chunk() else { continue };
        let args = line.split(|&byte| byte == b'\t');
        let now = Now { time: Time(0).plus_ms(step), date_micros: 1 };
        let chosen: Vec<_> =
            (0..KEYS.len()).filter(|key| (subset % 7 + 1) >> key & 1 == 1).collect();
        let mut keys: Vec<_> =
            chosen.iter().map(|&key| OpenKey::new(KEYS[key], ids[key])).collect();
        let mut effects = Effects::default();
        let mut rules = engine.transaction(0, &mut keys, now, &mut effects);
        let caller = request::Caller {
            client: step,
            number: None,
            can_wait: command < 128,
            lacks_memory: false,
        };
        let result = match command % 13 {
            0 | 1 => request::acquire(args).and_then(|it| rules.acquire(&it, caller)).map(drop),
            2 => request::reenter(args).and_then(|it| rules.reenter(&it, caller)).map(drop),
            3 => request::renew(args).and_then(|it| rules.renew(&it, caller)).map(drop),
            4 => request::release(args).and_then(|it| rules.release(&it)).map(drop),
            5 => request::release(args).and_then(|it| rules.release_all(&it)).map(drop),
            6 => request::owner(args).map(|owner| rules.cancel(owner)).map(drop),
            7 => request::claim(args).and_then(|it| rules.downgrade(it.0, caller)).map(drop),
            8 => request::key_count(line, subset.into()).map(drop),
            9 => request::owner(args).map(|owner| rules.abandon(owner)).map(drop),
            10 => request::revoke(args).and_then(|it| rules.revoke(it, caller)).map(drop),
            11 => request::poll(args).map(drop),
            _ => request::count(args.clone()).or(request::log_count(args)).map(drop),
        };
        for (open, key) in keys.iter_mut().zip(chosen) {
            ids[key] = open.created().or(ids[key].filter(|_| !open.deleted()));
            if let Some(Replication::Record(record)) = open.finish() {
                codec::read(record, now).expect("our own record");
            }
        }
        let locks = ids.iter().flatten().map(|&id| engine.lock(id).expect("a key's lock"));
        assert_eq!(locks.map(|lock| lock.hold_count()).sum::<usize>(), engine.hold_count());
        if let Err(refusal) = result {
            let error = refusal.to_string();
            assert!(
                error.len() < 256 && error.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
                "{error:?}"
            );
        }
    }
});
