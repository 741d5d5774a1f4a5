//! A few locks that use every stored field, and the check that they came through whole.

use crate::support::Checks;
use dlock_harness::Conn;

const COMMANDS: &str = include_str!("../fixtures/v1/commands.txt");
const YEAR_MS: i64 = 365 * 86_400_000;

pub const KEYS: [&str; 3] = ["plain", "nested", "readers"];

/// The key, owner, depth, last lease and cap of each hold that the commands leave.
const HOLDS: [(&str, &str, i64, i64, Option<i64>); 4] = [
    ("plain", "a", 1, 600_000, None),
    ("nested", "a", 3, 700_000, Some(900_000)),
    ("readers", "a", 1, 400_000, None),
    ("readers", "b", 2, 800_000, Some(1_200_000)),
];

/// Takes the locks and returns their tokens.
#[track_caller]
pub fn create(conn: &mut Conn) -> Vec<i64> {
    conn.expect(COMMANDS);
    tokens(conn)
}

fn tokens(conn: &mut Conn) -> Vec<i64> {
    KEYS.iter().flat_map(|key| conn.holds(key)).map(|hold| hold.token).collect()
}

/// Checks the locks, which are `age_ms` old or up to a minute more, by using them up.
#[track_caller]
pub fn assert_whole(conn: &mut Conn, expected_tokens: &[i64], age_ms: i64) {
    assert_eq!(tokens(conn), expected_tokens);
    assert_eq!(conn.stat("holds"), HOLDS.len() as i64);
    conn.expect(
        "DLOCK.ACQUIRE plain a 600000 SHARED => -WRONGMODE
         DLOCK.ACQUIRE nested a 600000 SHARED => -WRONGMODE
         DLOCK.ACQUIRE readers a 600000 => -WRONGMODE",
    );
    // A hold may gain a moment in transit, as it must never end sooner than on its source.
    let about = |ms: i64| format!("{}..{}", ms - 60_000, ms + 5_000);
    for (key, owner, depth, lease, cap) in HOLDS {
        let held_ms = conn.holds(key)[0].held_ms;
        assert!((age_ms - 5_000..age_ms + 60_000).contains(&held_ms), "{key}: held {held_ms} ms");
        conn.expect(&format!(
            "DLOCK.CHECK {key} {owner} => {}
             DLOCK.REENTER {key} {owner} => {}
             DLOCK.CHECK {key} {owner} => {}
             DLOCK.RENEW {key} {owner} {YEAR_MS} => {}",
            about(lease - age_ms),
            depth + 1,
            about(lease),
            about(cap.map_or(YEAR_MS, |cap| cap - age_ms)),
        ));
        for left in (0..=depth).rev() {
            conn.expect(&format!("DLOCK.RELEASE {key} {owner} => {left}"));
        }
    }
    conn.expect("DBSIZE => 0");
}
