//! The stored format, byte for byte.

use crate::host::{EPOCH_MICROS, at, name};
use dlock_core::codec::{self, Damage, Elapsed};
use dlock_core::limits::{MAX_DEPTH, MAX_DURATION, MAX_INTEGER, MAX_TOKEN};
use dlock_core::{Change, Engine, Hold, Mode, Now, Origin, Time};

/// As docs/contributing/format.md lays it out. It must open in every later release.
const VERSION_1: &[u8] = b"\x01X\
    \x80\x04\xb7\x28\x17\x65\x06\x00\
    \x07\x00\x00\x00\x00\x00\x00\
    \x02\x00\x00\
    \x88\x13\x00\x00\x00\
    \x60\xea\x00\x00\x00\
    \x40\x42\x0f\x00\x00\x00\x00\
    \x00\x09\x3d\x00\x00\x00\
    \x02\x00me\
    \xd1LCK";

/// The same hold, shared, with a weight of 3 and a minimum time of 9 s.
const VERSION_2: &[u8] = b"\x02S\
    \x80\x04\xb7\x28\x17\x65\x06\x00\
    \x07\x00\x00\x00\x00\x00\x00\
    \x02\x00\x00\
    \x88\x13\x00\x00\x00\
    \x60\xea\x00\x00\x00\
    \x40\x42\x0f\x00\x00\x00\x00\
    \x00\x09\x3d\x00\x00\x00\
    \x02\x80me\
    \x03\x00\x00\x00\x00\x00\x00\x00\
    \x28\x23\x00\x00\x00\
    \xd1LCK";

const HOLD: Hold = Hold {
    token: 7,
    depth: 2,
    lease: 5_000,
    cap: Some(60_000),
    weight: 1,
    minimum: 0,
    granted_at: Time(1_000_000),
    ends_at: Time(6_000_000),
};

fn record(mode: Mode, holds: &[(&[u8], Hold)]) -> Vec<u8> {
    codec::record_of(mode, holds.iter().copied(), at(2_000)).to_vec()
}

fn read_changes(record: &[u8], now: Now, elapsed: Elapsed) -> Result<Vec<Change<'_>>, Damage> {
    Ok(codec::read(record, now)?.into_changes(elapsed, now.time))
}

fn load(record: &[u8], origin: Origin) -> Result<(), Damage> {
    Engine::new(Time(0)).load(name("k"), record, origin, at(2_000)).map(drop)
}

#[test]
fn version_1_is_written_and_read_as_documented() {
    assert_eq!(record(Mode::Exclusive, &[(b"me", HOLD)]), VERSION_1);
    let read = read_changes(VERSION_1, at(2_000), Elapsed::Nothing);
    assert_eq!(read, Ok(vec![Change::Put { mode: Mode::Exclusive, owner: b"me", hold: HOLD }]));
    assert_eq!(
        read_changes(b"\x01E\x02\x00me\xd1LCK", at(0), Elapsed::Nothing),
        Ok(vec![Change::End { owner: b"me" }])
    );
}

#[test]
fn version_2_is_written_and_read_as_documented() {
    let hold = Hold { weight: 3, minimum: 9_000, ..HOLD };
    assert_eq!(record(Mode::Shared, &[(b"me", hold)]), VERSION_2);
    let read = read_changes(VERSION_2, at(2_000), Elapsed::Nothing);
    assert_eq!(read, Ok(vec![Change::Put { mode: Mode::Shared, owner: b"me", hold }]));
}

#[test]
fn the_largest_values_survive_storage_and_memory() {
    let ends_at = at(2_000).time.plus_ms(MAX_DURATION);
    let hold = Hold {
        token: MAX_TOKEN,
        depth: MAX_DEPTH,
        lease: MAX_DURATION,
        cap: Some(MAX_DURATION),
        weight: MAX_INTEGER,
        minimum: MAX_DURATION,
        granted_at: at(2_000).time,
        ends_at,
    };
    let (mut engine, owner) = (Engine::new(Time(0)), [0xff; 1_024]);
    let id = engine
        .load(name("k"), &record(Mode::Shared, &[(&owner, hold)]), Origin::Rdb, at(2_000))
        .unwrap();
    assert_eq!(engine.lock(id).unwrap().holds().collect::<Vec<_>>(), [(&owner[..], hold)]);
}

#[test]
fn only_a_restart_counts_the_wall_clock_and_it_never_adds_time() {
    let left = |wall_ms: i64, elapsed| {
        let now =
            Now { time: Time(0), date_micros: EPOCH_MICROS.saturating_add_signed(wall_ms * 1_000) };
        let changes = read_changes(VERSION_1, now, elapsed).unwrap();
        let [Change::Put { hold, .. }] = changes[..] else { panic!("no hold") };
        hold.ms_left(now.time)
    };
    assert_eq!(
        [-9_000, 3_000, 9_000].map(|wall| left(wall, Elapsed::ByWallClock)),
        [4_000, 3_000, 0]
    );
    assert_eq!([-9_000, 3_000, 9_000].map(|wall| left(wall, Elapsed::Nothing)), [4_000; 3]);
}

#[test]
fn a_record_of_any_other_length_is_refused() {
    let whole = record(Mode::Shared, &[(b"one", HOLD), (b"two", Hold { weight: 2, ..HOLD })]);
    assert_eq!(load(&whole, Origin::Client), Ok(()));
    for length in 0..whole.len() {
        assert_eq!(load(&whole[..length], Origin::Client), Err(Damage::CutShort), "{length} bytes");
    }
    assert!(load(&[&whole[..], b"x"].concat(), Origin::Client).is_err());
}

#[test]
fn values_out_of_range_are_refused() {
    let one = |hold| record(Mode::Exclusive, &[(b"me", hold)]);
    let cases = [
        (one(Hold { token: 0, ..HOLD }), "token"),
        (one(Hold { token: MAX_TOKEN + 1, ..HOLD }), "token"),
        (one(Hold { depth: 0, ..HOLD }), "depth"),
        (one(Hold { depth: MAX_DEPTH + 1, ..HOLD }), "depth"),
        (one(Hold { lease: MAX_DURATION + 1, ..HOLD }), "lease"),
        (one(Hold { cap: Some(MAX_DURATION + 1), ..HOLD }), "cap"),
        (one(Hold { cap: Some(4_999), ..HOLD }), "time left"),
        (one(Hold { cap: None, ends_at: at(MAX_DURATION + 2_001).time, ..HOLD }), "time left"),
        (record(Mode::Exclusive, &[(b"", HOLD)]), "owner length"),
        (record(Mode::Exclusive, &[(&[b'o'; 1_025], HOLD)]), "owner length"),
        (record(Mode::Exclusive, &[(b"one", HOLD), (b"two", HOLD)]), "length"),
        (record(Mode::Shared, &[(b"me", HOLD), (b"me", HOLD)]), "owner, which holds twice"),
        (one(Hold { weight: 0, ..HOLD }), "weight"),
        (one(Hold { weight: MAX_INTEGER + 1, ..HOLD }), "weight"),
        (one(Hold { minimum: MAX_DURATION + 1, ..HOLD }), "minimum"),
        (one(Hold { depth: 0, weight: 2, ..HOLD }), "depth"),
        ([b"\x02", &VERSION_1[1..]].concat(), "version"),
        ([b"\x01", &VERSION_2[1..]].concat(), "version"),
        ([b"\x03", &VERSION_2[1..]].concat(), "version"),
        ([b"\x01", &one(Hold { lease: 0, ..HOLD })[1..]].concat(), "version"),
        (b"\x01E\x02\x00me\xd1LCK".to_vec(), "kind"),
    ];
    for (record, field) in cases {
        assert_eq!(load(&record, Origin::Rdb), Err(Damage::Invalid(field)));
    }
    assert_eq!(
        load(&[b"\x04", &VERSION_1[1..]].concat(), Origin::Rdb),
        Err(Damage::UnknownVersion(4))
    );
}

#[test]
fn only_a_client_is_refused_a_token_from_far_ahead() {
    let ahead = |ms| {
        record(Mode::Exclusive, &[(b"me", Hold { token: at(2_000 + ms).date_micros, ..HOLD })])
    };
    assert_eq!(load(&ahead(MAX_DURATION), Origin::Client), Ok(()));
    assert!(load(&ahead(MAX_DURATION + 1), Origin::Client).is_err());
    assert_eq!(load(&ahead(MAX_DURATION + 1), Origin::Replication), Ok(()));
}
