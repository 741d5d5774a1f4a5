//! A bug in the module must not take the server down.

use crate::support::{Checks, Messages, blocked};
use dlock_harness::{Server, faulty_module_path};

fn server_with_a_bug() -> Server {
    let module = faulty_module_path();
    Server::builder()
        .without_module()
        .config(&format!("loadmodule {module:?}\nnotify-keyspace-events KEd"))
        .start()
}

/// Empties the log, since the harness fails any test whose log shows a panic.
fn take_log(server: &Server) -> String {
    let log = server.log();
    std::fs::write(server.dir().join("log"), "").unwrap();
    log
}

#[test]
fn a_panic_while_saving_leaves_a_file_that_loads() {
    let server = server_with_a_bug();
    server.conn().expect(
        "SET data kept => OK
         DLOCK.ACQUIRE other o 600000 => token
         DLOCK.ACQUIRE panic o 600000 => -ERR
         DEBUG RELOAD => OK
         GET data => kept
         DLOCK.CHECK other o => 1..600000",
    );
    server.conn().wait_until_gone("panic");
    assert!(take_log(&server).contains("injected"));
}

#[test]
fn a_panic_is_logged_and_leaves_the_server_and_its_locks_in_order() {
    let primary = server_with_a_bug();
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

    let log = take_log(&primary);
    assert_eq!(log.matches("<dlock> panic at src/server/mod.rs").count(), 2, "{log}");
    assert!(log.contains("injected") && log.contains("dlock::commands::acquire"), "{log}");
}

#[test]
fn a_panic_in_the_middle_of_a_hand_over_strands_no_waiter_and_no_replica() {
    let primary = server_with_a_bug();
    let replica = Server::builder().start_replica_of(primary.port());
    let mut conn = primary.conn();
    // On this key, every transaction panics before its second change to a hold.
    conn.token("DLOCK.ACQUIRE panic-after:1 writer 600000");
    let readers = ["a", "b", "c"].map(|owner| {
        blocked(&primary, &format!("DLOCK.ACQUIRE panic-after:1 {owner} 600000 SHARED WAIT 600000"))
    });

    let reply = conn.call("DLOCK.RELEASE panic-after:1 writer");
    assert!(reply.error().starts_with("ERR internal error"), "{reply:?}");
    let tokens = readers.map(|mut reader| reader.expect_reply("token").int());
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    conn.expect_lock("panic-after:1", &["a", "b", "c"], &[]);
    replica.catch_up_with(&primary);
    assert_eq!(replica.conn().call("DEBUG DIGEST"), conn.call("DEBUG DIGEST"));
    assert!(take_log(&primary).contains("<dlock> panic"));
}
