//! Waiters whose keys overlap: no shape of the queues may stall the server.

use crate::failover::group::calls;
use crate::support::{Checks, Messages, aof, counted_keys, start, start_for_bulk};
use dlock_harness::{Reply, Server};

#[test]
fn ten_thousand_waiters_on_overlapping_keys_are_served_in_order() {
    const ACCOUNTS: usize = 300;
    const WAITERS: usize = 10_000;
    let keys = |n: usize| {
        let [a, b, c] = [n, n + 1, n + 2].map(|account| account % ACCOUNTS);
        format!("4 k{a} k{b} k{c} order:{n}")
    };
    let (server, mut conn) = start_for_bulk();
    let mut outcomes = Messages::on(&server, "ch");
    conn.token(&format!("DLOCK.MACQUIRE {} holder 600000", counted_keys(ACCOUNTS)));
    let ask = |n| format!("DLOCK.MACQUIRE {} {n} 600000 QUEUE 600000 ch", keys(n));
    assert!(conn.pipeline((0..WAITERS).map(ask)).iter().all(Reply::is_null));
    conn.expect("DLOCK.ACQUIRE k0 impatient 1000 WAIT 1 => null");
    assert_eq!(conn.stat("waiters"), WAITERS as i64);

    conn.expect(&format!("DLOCK.MRELEASE {} holder", counted_keys(ACCOUNTS)));
    for n in 0..WAITERS {
        let message = outcomes.recv();
        assert!(message.contains(&format!(" granted {n} ")), "{n}: {message}");
        conn.expect(&format!("DLOCK.MRELEASE {} {n} => [0,0,0,0]", keys(n)));
    }
    assert_eq!([conn.stat("holds"), conn.stat("waiters")], [0, 0]);
}

#[test]
fn a_poll_behind_a_waiter_for_many_keys_gives_the_timer_no_work() {
    const POLLS: i64 = 500;
    let (server, mut conn) = start();
    conn.expect(&format!(
        "DLOCK.ACQUIRE k500 holder 600000 => token
         DLOCK.MACQUIRE {} wide 600000 QUEUE 600000 ch => null",
        counted_keys(1_000)
    ));
    // The timer probes once in each pass in which it opens keys.
    let before = calls(&server, "dlock.probe");
    for key in ["k0", "k500", "k999"] {
        for _ in 0..POLLS {
            conn.expect(&format!("DLOCK.ACQUIRE {key} poller 1000 KEEP 300000 => null"));
        }
        assert_eq!(conn.waiters(key), ["wide", "poller"]);
    }
    let passes = calls(&server, "dlock.probe") - before;
    assert!(passes < 10, "the timer opened keys in {passes} passes");
}

#[test]
fn renewals_and_time_outs_go_on_while_the_timer_serves_a_long_queue() {
    const READERS: usize = 30_000;
    let server = Server::builder().config(aof::ALWAYS).config("appendfsync no").start();
    let (mut conn, mut outcomes) = (server.conn(), Messages::on(&server, "ch"));
    conn.token("DLOCK.ACQUIRE gate writer 600000");
    // Only the timer can grant these, as no command opens their second keys.
    let ask = |n| format!("DLOCK.MACQUIRE 2 gate own:{n} {n} 600000 SHARED QUEUE 600000 ch");
    conn.pipeline((0..READERS).map(ask));
    // The renewal and the time-out are due just after the queue starts to move.
    conn.pipeline([
        "DLOCK.ACQUIRE watched a 3000 MAXHOLD 600000 AUTORENEW",
        "DLOCK.ACQUIRE watched impatient 1000 QUEUE 1000 ch",
        "DEBUG SLEEP 0.99",
        "DLOCK.RELEASE gate writer",
    ]);

    let messages: Vec<_> = (0..=READERS).map(|_| outcomes.recv()).collect();
    let timeout = messages.iter().position(|it| it == "0 timeout impatient watched").unwrap();
    assert!(timeout < READERS / 2, "the time-out came after {timeout} grants");
    conn.expect("DLOCK.CHECK watched a => 1..3000\nCONFIG SET appendfsync always\nSET flushed 1");
    let mut writes = aof::commands(&server);
    writes.retain(|command| command[0].ends_with(b"apply"));
    let mut of_the_hold = writes.iter().enumerate().filter(|it| it.1[1] == b"watched");
    let (renewal, _) = of_the_hold.nth(1).expect("a renewal before the last grant");
    assert!(renewal < READERS / 2, "the renewal came after {renewal} writes");
}
