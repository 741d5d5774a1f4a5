//! A bug in the module must not take the server down.

use crate::support::{Checks, Messages};
use dlock_harness::{Server, built_library};

#[test]
fn a_panic_is_logged_and_leaves_the_server_and_its_locks_in_order() {
    let module = built_library("debug", "dlock");
    let primary = Server::builder()
        .without_module()
        .config(&format!("loadmodule {module:?}\nnotify-keyspace-events KEd"))
        .start();
    let replica = Server::builder().start_replica_of(primary.port());
    let (mut conn, mut events) = (primary.conn(), Messages::events(&primary));

    let reply = conn.call("DLOCK.ACQUIRE panic o 2000");
    assert!(reply.error().starts_with("ERR internal error"), "{reply:?}");
    // The expiry panics too, in the timer, which must go on to the next lock.
    events.expect_next(&["acquired panic", "expired panic", "free panic"]);
    conn.expect("DLOCK.ACQUIRE other o 1 => token");
    events.expect(&["acquired other", "expired other", "free other"]);
    replica.catch_up_with(&primary);
    assert_eq!(replica.conn().call("DBSIZE"), 0);
    assert_eq!(conn.stat("holds"), 0);

    let log = primary.log();
    assert_eq!(log.matches("<dlock> panic at src/server/apply.rs").count(), 2, "{log}");
    assert!(log.contains("injected") && log.contains("dlock::commands::acquire"), "{log}");
    // The harness fails any test whose log shows a panic.
    std::fs::write(primary.dir().join("log"), "").unwrap();
}
