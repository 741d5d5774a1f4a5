//! Another module that runs our commands from our events.

use crate::support::Checks;
use dlock_harness::{Server, built_library};

#[test]
fn a_wait_gets_the_grant_that_its_own_event_brings_about() {
    let neighbour = built_library("neighbour");
    let server = Server::builder().config(&format!("loadmodule {neighbour:?}")).start();
    let mut conn = server.conn();
    conn.token("DLOCK.ACQUIRE k victim 600000 SHARED");
    // In one write, so that the last command and not the timer finds the lease run out.
    let replies = conn.pipeline([
        "DLOCK.ACQUIRE k short 1 SHARED",
        "DEBUG SLEEP 0.01",
        "DLOCK.ACQUIRE k writer 600000 WAIT 600000",
    ]);
    conn.expect_lock("k", &["writer"], &[]);
    assert_eq!(replies[2], conn.holds("k")[0].token);
}
