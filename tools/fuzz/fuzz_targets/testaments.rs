//! What a successor is told, by its primary, its own files or another node: whatever is accepted
//! must be written back the same, and the rules must bear it.

#![no_main]

use dlock_core::succession::{
    Found, Heartbeat, KeptHolds, Message, PeerView, Reading, Saved, StreamPosition, Wire,
};
use dlock_core::{Engine, Now, Time};

const NOW: Now = Now { time: Time(5_000_000), date_micros: 1_800_000_000_000_000 };
const CLOCKS: Reading = Reading { boot_id: b"b", time: NOW.time, wall_micros: NOW.date_micros };

fn decode<T: Wire>(bytes: &[u8]) -> Option<T> {
    T::decode(bytes).ok().inspect(|value| assert!(bytes.starts_with(&value.encode())))
}

/// Has the engine write down what it has made of that.
fn save(mut engine: Engine, now: Now) {
    let (_, saved) = engine.disk_work(Some(false), CLOCKS, now).state.expect("a stop is saved");
    assert_eq!(Saved::decode(&saved.encode()), Ok(saved));
}

fn take_in(bytes: &[u8]) {
    if let Some(heartbeat) = decode::<Heartbeat>(bytes) {
        let (mut engine, history) = (Engine::new(NOW.time), heartbeat.history);
        engine.start_as(false, false);
        engine.heard(Some(heartbeat), NOW);
        engine.promoted(StreamPosition { history, offset: 0 }, NOW);
        engine.observe(&[], NOW.time);
        save(engine, NOW);
    }
    if let Some(saved) = decode::<Saved>(bytes) {
        let (mut engine, now) =
            (Engine::new(NOW.time), Now { date_micros: saved.date(CLOCKS), ..NOW });
        engine.resume(Found::Whole(saved), Found::Nothing, CLOCKS, now);
        engine.data_loaded(true, now);
        save(engine, now);
    }
    if let Some(message) = decode::<Message>(bytes) {
        let mut engine = Engine::new(NOW.time);
        engine.start_as(true, true);
        let view = || PeerView {
            slots: vec![0..=9],
            slots_of_primary: vec![10..=19],
            is_suspected: false,
            has_vote: true,
        };
        engine.message_from([0; 40], message, view, NOW);
        save(engine, NOW);
    }
    // What was read before any damage is kept, and compacting loses no lock.
    let (mut holds, mut copy) = (KeptHolds::default(), KeptHolds::default());
    let _ = holds.read(&mut &bytes[..], NOW);
    let compact = holds.frames().collect::<Vec<_>>().concat();
    copy.read(&mut &compact[..], NOW).expect("our own journal");
    assert!(copy.frames().count() == holds.frames().count());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    take_in(input);
    // With a version, a checksum and a length, which the fuzzer would never find.
    let (checksum, length) = (crc32fast::hash(input), input.len() as u32);
    take_in(&[&[1][..], &checksum.to_le_bytes(), &length.to_le_bytes(), input].concat());
});
