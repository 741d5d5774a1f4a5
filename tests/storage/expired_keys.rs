//! A grant over a key whose TTL has just run out. The server logs that key's `DEL` and the grant as
//! one transaction, which Redis 7 and Valkey drop from the AOF if the default user may not run it.

use super::effects::{DEFAULT_USER_OFF, log_in, with_own_user};
use crate::support::{Checks, excuse_errors};
use dlock_harness::{Conn, Server, wait_until};

/// Its keys expire only when something uses them.
fn start() -> (Server, Conn) {
    let server = with_own_user().config(DEFAULT_USER_OFF).start();
    let mut conn = log_in(&server);
    conn.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    wait_until("the module to notice", || server.log().contains("default user"));
    (server, conn)
}

fn crash(server: &mut Server) -> Conn {
    server.restart();
    let conn = log_in(server);
    excuse_errors(server, &["NOPERM"]);
    conn
}

#[test]
fn a_grant_over_an_expired_string_survives_kill_9() {
    for (command, keys) in [("ACQUIRE k", &["k"][..]), ("MACQUIRE 3 j k l", &["j", "k", "l"])] {
        let (mut server, mut conn) = start();
        conn.expect("SET k old PX 1\nSET l old PX 1\nDEBUG SLEEP 0.005");
        let token = conn.token(&format!("DLOCK.{command} a 600000"));
        let mut conn = crash(&mut server);
        for key in keys {
            conn.expect(&format!("DLOCK.CHECK {key} a TOKEN {token} => 500000..600000"));
        }
    }
}

#[test]
fn a_grant_from_the_queue_over_an_expired_key_survives_kill_9() {
    let (mut server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE gate first 600000 => token");
    let mut waiter = log_in(&server);
    waiter.send("DLOCK.MACQUIRE 2 gate k a 600000 WAIT 600000");
    wait_until("the wait", || conn.stat("waiters") == 1);
    // Only the timer opens `k`.
    conn.expect("SET k old PX 1\nDEBUG SLEEP 0.005\nDLOCK.RELEASE gate first => 0");
    let token = waiter.expect_reply("token").int();
    let mut conn = crash(&mut server);
    for key in ["gate", "k"] {
        conn.expect(&format!("DLOCK.CHECK {key} a TOKEN {token} => 500000..600000"));
    }
}

#[test]
fn a_grant_over_a_lock_that_expire_has_ended_survives_kill_9() {
    let (mut server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k first 600000 => token\nPEXPIRE k 1 => 1\nDEBUG SLEEP 0.005");
    let token = conn.token("DLOCK.ACQUIRE k a 600000");
    crash(&mut server).expect(&format!("DLOCK.CHECK k a TOKEN {token} => 500000..600000"));
}
