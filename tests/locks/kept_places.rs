//! `KEEP`: a place in the queue that needs no connection.

use crate::support::{Checks, Messages, blocked, start};
use dlock_harness::{Conn, wait_until};
use std::time::{Duration, Instant};

#[test]
fn a_place_outlasts_every_way_of_not_being_granted() {
    let (server, mut conn) = start();
    let mut messages = Messages::on(&server, "mine");
    for command in ["DLOCK.ACQUIRE k", "DLOCK.MACQUIRE 2 free k"] {
        println!("{command}");
        let ask = |owner: &str| format!("{command} {owner} 600000 KEEP 300000");
        conn.expect("FLUSHALL\nDLOCK.ACQUIRE k first 600000 => token");
        conn.expect(&format!("{} => null\n{} WAIT 1 => null", ask("try"), ask("wait")));
        conn.expect(&format!("{} QUEUE 1 mine => null", ask("queue")));
        assert!(messages.recv().starts_with("0 timeout queue "));
        assert!(conn.multi(&[&ask("multi")])[0].is_null());
        assert!(conn.script(&[&format!("{} WAIT 600000", ask("script"))])[0].is_null());
        drop(blocked(&server, &format!("{} WAIT 600000", ask("closed"))));
        wait_until("the close", || conn.info_int("clients", "blocked_clients") == 0);

        let owners = ["try", "wait", "queue", "multi", "script", "closed"];
        conn.expect("DLOCK.RELEASE k first => 0");
        for (turn, owner) in owners.iter().enumerate() {
            // Those behind try in vain, and nobody is granted anything while absent.
            for later in owners[turn + 1..].iter().rev() {
                conn.expect(&format!("{} => null", ask(later)));
            }
            conn.expect("DLOCK.ACQUIRE k stranger 1000 => null");
            conn.expect_lock("k", &[], &owners[turn..]);
            server.conn().token(&ask(owner));
            conn.expect(&format!("DLOCK.MRELEASE 2 k free {owner}"));
        }
        assert_eq!(conn.stat("waiters"), 0);
    }
}

#[test]
fn a_wait_takes_the_place_up_and_a_plain_try_without_keep_ends_it() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k first 600000 => token");
    for owner in ["a", "b", "c", "d"] {
        conn.expect(&format!("DLOCK.ACQUIRE k {owner} 1000 KEEP 300000 => null"));
    }
    let mut waiter = blocked(&server, "DLOCK.ACQUIRE k a 900000 WAIT 600000");
    conn.expect("DLOCK.ACQUIRE k b 1000 => null\nDLOCK.CANCEL k c => 1\nDLOCK.CANCEL k c => 0");
    conn.expect_lock("k", &["first"], &["a", "d"]);
    conn.expect("DLOCK.RELEASE k first => 0");
    waiter.expect_reply("token");
    conn.expect(
        "DLOCK.CHECK k a => 800000..900000
         DLOCK.RELEASE k a => 0
         DLOCK.ACQUIRE k d 1000 => token",
    );
}

#[test]
fn cancel_ends_a_wait_for_good_and_a_grant_keeps_no_place() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000 KEEP 300000 => token");
    let mut waiter = blocked(&server, "DLOCK.ACQUIRE k b 1000 WAIT 600000 KEEP 300000");
    conn.expect("DLOCK.CANCEL k b => 1");
    waiter.expect_reply("null");
    conn.expect_lock("k", &["a"], &[]);
}

#[test]
fn the_lock_waits_for_an_absent_waiter_until_keep_after_its_wait() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000 => token");
    let start = Instant::now();
    conn.expect(
        "DLOCK.ACQUIRE k absent 600000 WAIT 300 KEEP 300 => null
         DLOCK.RELEASE k a => 0
         DLOCK.ACQUIRE k live 600000 WAIT 600000 => token",
    );
    assert!(start.elapsed() >= Duration::from_millis(600));
    assert_eq!(conn.stat("grants"), 2);
}

#[test]
fn a_thousand_dead_waiters_cost_one_keep() {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k first 600000 => token");
    // Ten to a connection, to stay within the usual limit on open files.
    let queue = |group: usize| -> Conn {
        let mut conn = server.conn();
        let wait = |n| format!("DLOCK.ACQUIRE k dead{group}.{n} 600000 KEEP 1000 QUEUE 600000 ch");
        conn.pipeline((0..9).map(wait));
        conn.send(&format!("DLOCK.ACQUIRE k dead{group} 600000 KEEP 1000 WAIT 600000"));
        conn
    };
    let dying: Vec<_> = (0..100).map(queue).collect();
    conn.wait_for_waiters("k", 1_000);
    let mut live = blocked(&server, "DLOCK.ACQUIRE k live 600000 WAIT 600000");
    let start = Instant::now();
    drop(dying);
    wait_until("the closes", || conn.info_int("clients", "connected_clients") == 2);
    conn.expect("DLOCK.RELEASE k first => 0");
    // One after the other they would take 1,000 s, which is far beyond the harness's patience.
    live.expect_reply("token");
    println!("served after {:?}", start.elapsed());
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!((conn.stat("grants"), conn.stat("waiters")), (2, 0));
}
