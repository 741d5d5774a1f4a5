//! One request that waits in several queues.

use crate::support::{Checks, Messages, blocked, start};
use dlock_harness::{Conn, Server};

/// `a` holds `y`, `b` asks for `x y z` with `options`, and `c` blocks behind it for the free `z`.
fn contend(server: &Server, options: &str) -> (Conn, Conn) {
    let mut conn = server.conn();
    conn.expect("FLUSHALL\nDLOCK.ACQUIRE y a 600000 => token");
    let line = format!("DLOCK.MACQUIRE 3 x y z b 600000 {options}");
    if options.starts_with("WAIT") {
        conn = blocked(server, &line);
    } else {
        conn.expect(&format!("{line} => null"));
    }
    (conn, blocked(server, "DLOCK.ACQUIRE z c 600000 WAIT 600000"))
}

#[test]
fn a_waiter_holds_nothing_and_is_not_overtaken_even_on_a_free_key() {
    let (server, mut conn) = start();
    let (mut waiter, mut behind) = contend(&server, "WAIT 600000");
    conn.expect_lock("x", &[], &["b"]);
    conn.expect_lock("y", &["a"], &["b"]);
    conn.expect_lock("z", &[], &["b", "c"]);
    let mut events = Messages::events(&server);
    conn.expect(
        "EXISTS x z => 0
         DLOCK.ACQUIRE x other 1000 => null
         DLOCK.MACQUIRE 2 w x other 1000 SHARED => null
         DLOCK.RELEASE y a => 0",
    );
    let token = waiter.expect_reply("token").int();
    events.expect_next(&["released y", "free y"]);
    let mut seen = [(); 3].map(|()| events.recv());
    seen.sort();
    assert_eq!(seen, ["acquired x", "acquired y", "acquired z"]);
    waiter.expect(&format!("DLOCK.MRELEASE 3 x y z b TOKEN {token} => [0,0,0]"));
    assert!(behind.expect_reply("token").int() > token);
}

#[test]
fn it_is_granted_when_it_is_first_and_fits_everywhere() {
    let (server, mut conn) = start();
    let mut messages = Messages::on(&server, "mine");
    conn.expect(
        "DLOCK.ACQUIRE x a 600000 => token
         DLOCK.ACQUIRE y a 600000 => token
         DLOCK.ACQUIRE x early 600000 SHARED QUEUE 600000 other => null
         DLOCK.MACQUIRE 2 y x b 600000 SHARED LIMIT 2 WEIGHT 2 QUEUE 600000 mine => null
         DLOCK.MACQUIRE 2 x y c 600000 SHARED QUEUE 600000 mine => null
         DLOCK.MRELEASE 2 x y a => [0,0]",
    );
    conn.wait_for_waiters("x", 2);
    conn.expect_lock("y", &[], &["b", "c"]);
    messages.expect(&[]);
    conn.expect("DLOCK.RELEASE x early => 0");
    assert!(messages.recv().ends_with(" granted b y"));
    assert!(messages.recv().ends_with(" granted c x"));
    conn.expect_lock("y", &["b", "c"], &[]);
}

#[test]
fn the_end_of_a_lease_grants_it_with_a_generated_owner() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE x a 50\nDLOCK.ACQUIRE y a 100");
    let reply = conn.call("DLOCK.MACQUIRE 2 x y * 600000 WAIT 600000");
    conn.expect(&format!("DLOCK.MRELEASE 2 x y {} => [0,0]", reply.items()[1].text()));
}

#[test]
fn whatever_ends_the_wait_on_one_key_ends_it_on_all() {
    let (server, mut conn) = start();
    let mut messages = Messages::on(&server, "mine");
    for (line, reply, outcome) in [
        ("DLOCK.CANCEL x b => 1", "null", "cancelled"),
        ("DLOCK.CANCEL y b => 1", "null", "cancelled"),
        ("DLOCK.CANCEL z b => 1", "null", "cancelled"),
        ("SET y text", "-WRONGTYPE", "wrongtype"),
    ] {
        for options in ["WAIT 600000", "QUEUE 600000 mine"] {
            let (mut waiter, mut behind) = contend(&server, options);
            conn.expect(line);
            match options {
                "WAIT 600000" => drop(waiter.expect_reply(reply)),
                _ => messages.expect(&[&format!("0 {outcome} b x")]),
            }
            behind.expect_reply("token");
            assert_eq!(conn.stat("waiters"), 0, "{line}");
        }
    }
    for options in ["WAIT 600000", "QUEUE 600000 mine"] {
        let (waiter, mut behind) = contend(&server, options);
        drop(waiter);
        behind.expect_reply("token");
        assert_eq!(conn.stat("waiters"), 0);
    }
}

#[test]
fn a_time_out_gives_up_every_place() {
    let (server, mut conn) = start();
    let mut messages = Messages::on(&server, "mine");
    conn.expect(
        "DLOCK.ACQUIRE y a 600000 => token
         DLOCK.MACQUIRE 2 x y b 600000 WAIT 20 => null
         DLOCK.MACQUIRE 2 x y b 600000 QUEUE 100 mine => null
         DLOCK.ACQUIRE x c 600000 WAIT 600000 => token",
    );
    messages.expect(&["0 timeout b x"]);
    conn.expect_lock("y", &["a"], &[]);
}

#[test]
fn a_free_key_that_becomes_another_type_is_not_overwritten() {
    let (server, mut conn) = start();
    let (mut waiter, mut behind) = contend(&server, "WAIT 600000");
    conn.expect("SET x text\nDLOCK.RELEASE y a => 0");
    waiter.expect_reply("-WRONGTYPE");
    behind.expect_reply("token");
    conn.expect("GET x => text\nEXISTS y => 0");
}

#[test]
fn a_second_wait_takes_over_only_with_the_same_keys() {
    let (server, mut conn) = start();
    let (mut first, _behind) = contend(&server, "WAIT 600000");
    conn.expect(
        "DLOCK.MACQUIRE 2 x y b 600000 WAIT 600000 => -ERR
         DLOCK.MACQUIRE 4 w x y z b 600000 WAIT 600000 => -ERR
         DLOCK.MACQUIRE 3 w x y b 600000 QUEUE 600000 ch => -ERR
         DLOCK.ACQUIRE y b 600000 WAIT 600000 => -ERR
         DLOCK.INFO w => null",
    );
    let mut second = blocked(&server, "DLOCK.MACQUIRE 4 z y x z b 900000 WAIT 600000");
    first.expect_reply("null");
    conn.expect_lock("z", &[], &["b", "c"]);
    conn.expect("DLOCK.RELEASE y a => 0");
    second.expect_reply("token");
    conn.expect("DLOCK.MRENEW 3 x y z b 1 => 800000..900000");
}

#[test]
fn an_override_of_the_one_busy_key_grants_all() {
    let (server, mut conn) = start();
    for line in
        ["DEL y", "UNLINK y", "PEXPIRE y 1", "RENAME y new", "MOVE y 1", "FLUSHALL", "SWAPDB 0 1"]
    {
        println!("{line}");
        let (mut waiter, mut behind) = contend(&server, "WAIT 600000");
        conn.expect(line);
        waiter.expect_reply("token");
        // An override of one key leaves the others held.
        conn.expect("DEL x => 1\nDLOCK.MRENEW 3 x y z b 1000 => -NOTHELD");
        conn.expect("RENAME y renamed\nDLOCK.MRELEASE 3 x y z b => [null,null,0]");
        behind.expect_reply("token");
    }
}

#[test]
fn multi_and_scripts_do_not_wait_but_do_hand_over() {
    let (server, mut conn) = start();
    for run in [Conn::multi, Conn::script] {
        let (mut waiter, mut behind) = contend(&server, "WAIT 600000");
        let replies = run(
            &mut conn,
            &[
                "DLOCK.MACQUIRE 2 w y d 600000 WAIT 600000",
                "DLOCK.MACQUIRE 2 w y d 600000 QUEUE 600000 ch",
                "DLOCK.MACQUIRE 2 v w d 600000",
                "DLOCK.MRELEASE 1 y a",
            ],
        );
        assert!(replies[0].is_null() && replies[1].code() == Some("ERR"), "{replies:?}");
        assert!(replies[2].int() < waiter.expect_reply("token").int());
        conn.expect("DLOCK.RELEASE z b => 0");
        behind.expect_reply("token");
    }
}

#[test]
fn a_full_queue_refuses_it_with_no_place_taken() {
    let (server, mut conn) = start();
    let _waiting = contend(&server, "WAIT 600000");
    conn.expect(
        "CONFIG SET dlock.max-waiters 1
         DLOCK.MACQUIRE 2 w y d 1000 WAIT 600000 => -QUEUEFULL
         DLOCK.MACQUIRE 2 w y d 1000 KEEP 300000 => -QUEUEFULL
         DLOCK.INFO w => null",
    );
}
