//! The check that the revoked holds of stored format 3 came through whole.

use crate::support::{Checks, weights};
use dlock_harness::Conn;

pub const KEYS: [&str; 2] = ["revoked", "mixed"];

/// Checks the locks, which are `age_ms` old or up to a minute more, and changes them.
pub fn assert_whole(conn: &mut Conn, tokens: &[i64], age_ms: i64) {
    let holds = [conn.holds("revoked"), conn.holds("mixed")].concat();
    assert_eq!(Vec::from_iter(holds.iter().map(|hold| hold.token)), tokens);
    assert!(holds.iter().all(|hold| (540_000..605_000).contains(&(hold.ttl_ms + age_ms))));
    assert_eq!(weights(conn, "mixed", "holders"), [3, 1]);
    conn.expect(
        "DLOCK.RENEW revoked a 1000 => -NOTHELD
         DLOCK.ACQUIRE revoked other 1000 => null
         DLOCK.RELEASE revoked a => 1
         DLOCK.RENEW mixed a 1000 => -NOTHELD
         DLOCK.RENEW mixed b 1000 => 1000..605000
         DLOCK.RELEASE mixed a => 0",
    );
    assert_eq!(conn.holds("mixed")[0].depth, 0);
}
