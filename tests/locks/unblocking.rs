//! `CLIENT UNBLOCK` on a connection that waits for a lock.

use crate::support::{Checks, block, start, start_for_bulk};
use dlock_harness::{Conn, Flavor, Server};

fn waiter(server: &Server, owner: &str) -> (Conn, i64) {
    let mut conn = server.conn();
    let id = conn.call("CLIENT ID").int();
    (block(server, conn, &format!("DLOCK.ACQUIRE k {owner} 600000 WAIT 600000")), id)
}

#[test]
fn it_ends_a_wait_on_servers_where_that_cannot_lose_a_grant() {
    for (form, reply) in [("", "null"), ("ERROR", "-UNBLOCKED")] {
        let (server, mut conn) = start();
        conn.token("DLOCK.ACQUIRE k a 600000");
        let ((mut first, id), (mut second, _)) = (waiter(&server, "b"), waiter(&server, "c"));
        let unblocked = conn.call(&format!("CLIENT UNBLOCK {id} {form}"));
        if server.flavor() < Flavor::Redis(7, 4) {
            assert_eq!(unblocked, 0);
            conn.expect_lock("k", &["a"], &["b", "c"]);
            conn.expect("DLOCK.RELEASE k a => 0");
            first.expect_reply("token");
        } else {
            assert_eq!(unblocked, 1);
            first.expect_reply(reply);
            conn.expect_lock("k", &["a"], &["c"]);
            conn.expect("DLOCK.RELEASE k a => 0");
            second.expect_reply("token");
        }
        first.expect("PING => PONG");
    }
}

#[test]
fn it_does_not_take_away_a_grant_that_is_on_its_way() {
    // A long lease would still be waiting for the disk.
    let (server, mut conn) = start_for_bulk();
    conn.token("DLOCK.ACQUIRE k a 600000");
    let (mut waiter, id) = waiter(&server, "b");
    conn.pipeline(["DLOCK.RELEASE k a".into(), format!("CLIENT UNBLOCK {id}")]);
    let token = waiter.expect_reply("token").int();
    waiter.expect(&format!("DLOCK.RELEASE k b TOKEN {token} => 0"));
}

#[test]
fn it_ends_a_wait_for_several_keys_on_all_of_them() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE y a 600000");
    let mut waiter = server.conn();
    let id = waiter.call("CLIENT ID").int();
    let mut waiter = block(&server, waiter, "DLOCK.MACQUIRE 2 x y b 600000 WAIT 600000");
    let can_unblock = server.flavor() >= Flavor::Redis(7, 4);
    assert_eq!(conn.call(&format!("CLIENT UNBLOCK {id}")), i64::from(can_unblock));
    if can_unblock {
        waiter.expect_reply("null");
        conn.expect("DLOCK.ACQUIRE x c 1000 WAIT 600000 => token");
        conn.expect_lock("y", &["a"], &[]);
    } else {
        conn.expect_lock("x", &[], &["b"]);
    }
}
