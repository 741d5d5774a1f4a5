//! The stored format: whatever is accepted must be written in a form that reads back the same.

#![no_main]

use dlock_core::codec::{self, Elapsed};
use dlock_core::{Effects, Engine, Name, Now, OpenKey, Origin, Time};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let now = Now { time: Time(5_000_000), date_micros: 1_800_000_000_000_000 };
    let name = Name { db: 0, key: b"key" };
    // The trailer is added too, so that the fuzzer need not find it for every length.
    for record in [input, &[input, b"\xd1LCK"].concat()] {
        for origin in [Origin::Rdb, Origin::Aof, Origin::Replication, Origin::Client] {
            let mut engine = Engine::new(Time(0));
            let id = engine.load(name, record, origin, now).ok();
            if let Some(lock) = id.and_then(|id| engine.lock(id)) {
                let mut copy = Engine::new(Time(0));
                let id = copy
                    .load(name, &codec::record_of(lock.mode(), lock.holds(), now), origin, now)
                    .expect("our own record");
                let live = |lock: &dlock_core::Lock| {
                    let holds = lock.holds().filter(|(_, hold)| now.time < hold.ends_at);
                    holds
                        .map(|(owner, hold)| {
                            (
                                owner.to_vec(),
                                hold.token,
                                hold.depth,
                                hold.ends_at,
                                hold.weight,
                                hold.minimum,
                            )
                        })
                        .collect::<Vec<_>>()
                };
                assert_eq!(live(copy.lock(id).expect("just loaded")), live(lock));
            }
            let replayed = engine
                .transaction(0, &mut [OpenKey::new(name.key, id)], now, &mut Effects::default())
                .replay(0, record, Elapsed::ByWallClock);
            assert!(replayed.is_ok() || id.is_none());
        }
    }
});
