//! A few locks that use every field of stored format 2, and the check that they came through whole.

use crate::support::{Checks, weights};
use dlock_harness::Conn;

const COMMANDS: &str = include_str!("../fixtures/v2/commands.txt");

pub const KEYS: [&str; 4] = ["left", "right", "permits", "downgraded"];

/// Takes the locks and returns their tokens.
#[track_caller]
pub fn create(conn: &mut Conn) -> Vec<i64> {
    conn.expect(COMMANDS);
    tokens(conn)
}

/// `right` has the token of `left`.
fn tokens(conn: &mut Conn) -> Vec<i64> {
    let holds = ["left", "permits", "downgraded"].into_iter().flat_map(|key| conn.holds(key));
    holds.map(|hold| hold.token).collect()
}

/// Checks the locks, which are `age_ms` old or up to a minute more, and changes them.
pub fn assert_whole(conn: &mut Conn, expected_tokens: &[i64], age_ms: i64) {
    assert_eq!(tokens(conn), expected_tokens);
    assert_eq!(conn.holds("right")[0].token, expected_tokens[0]);
    assert_eq!(weights(conn, "permits", "holders"), [3, 1, 2]);
    // A hold may gain a moment in transit, as it must never end sooner than on its source.
    let about = |ms: i64| (ms - age_ms - 60_000, ms - age_ms + 5_000);
    let ((low, high), (least, most)) = (about(700_000), about(900_000));
    conn.expect(&format!(
        "DBSIZE => 4
         DLOCK.CHECK left a => {low}..{high}
         DLOCK.CHECK right a => -NOTHELD
         DLOCK.ACQUIRE right other 1000 SHARED => null
         DLOCK.CHECK permits c => -NOTHELD
         DLOCK.ACQUIRE permits other 600000 SHARED LIMIT 8 WEIGHT 3 => null
         DLOCK.ACQUIRE permits other 600000 SHARED LIMIT 8 WEIGHT 2 => token
         DLOCK.MRELEASE 2 left permits a => [0,0]
         DLOCK.RELEASE permits b => 0
         DLOCK.RELEASE permits other => 0
         DLOCK.ACQUIRE downgraded a 1000 => -WRONGMODE
         DLOCK.RENEW downgraded a 2000000 => {least}..{most}
         DLOCK.RELEASE downgraded a => 1
         DLOCK.RELEASE downgraded a => 0"
    ));
    for (key, minimum) in KEYS.into_iter().zip([500_000, 500_000, 400_000, 300_000]) {
        let (holds, (low, high)) = (conn.holds(key), about(minimum));
        let [hold] = &holds[..] else { panic!("{key}: {holds:?}") };
        assert!(hold.depth == 0 && (low..=high).contains(&hold.ttl_ms), "{key}: {hold:?}");
    }
}
