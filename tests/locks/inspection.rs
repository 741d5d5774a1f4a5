//! What `DLOCK.INFO` and `INFO dlock` show.

use crate::support::{Checks, Messages, assert_reply, blocked, close, start};
use dlock_harness::{Conn, Reply, wait_until};

#[test]
fn info_describes_holders_and_waiters_in_both_protocols() {
    let (server, mut conn) = start();
    let token = conn.token("DLOCK.ACQUIRE k a 600000");
    conn.expect("DLOCK.REENTER k a\nDLOCK.ACQUIRE k z 600000 SHARED QUEUE 600000 ch");
    let _waiter = blocked(&server, "DLOCK.ACQUIRE k b 600000 WAIT 600000");
    conn.expect("DEBUG SLEEP 0.03");

    for protocol in [2, 3] {
        let info = conn.expect(&format!("HELLO {protocol}\nDLOCK.INFO k"));
        let (holders, waiters) = (info.field("holders").items(), info.field("waiters").items());
        assert_eq!((holders.len(), waiters.len()), (1, 2));
        for (map, fields) in [
            (&info, "mode=exclusive holder_count=1 waiter_count=2"),
            (&holders[0], &format!("owner=a token={token} depth=2")),
            (&holders[0], "ttl_ms=540000..599975 held_ms=25..60000"),
            (&waiters[0], "owner=z mode=shared waited_ms=25..60000"),
            (&waiters[1], "owner=b mode=exclusive waited_ms=25..60000"),
        ] {
            assert_eq!(matches!(map, Reply::Map(_)), protocol == 3, "{map:?}");
            for (name, pattern) in fields.split(' ').filter_map(|field| field.split_once('=')) {
                assert_reply(map.field(name), pattern, name);
            }
        }
        conn.expect("DLOCK.INFO free => null\nDLOCK.ACQUIRE k c 600000 => null");
    }
}

#[test]
fn the_time_held_counts_from_the_grant_and_not_from_a_renewal() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000\nDEBUG SLEEP 0.03\nDLOCK.RENEW k a 700000");
    assert!(conn.holds("k")[0].held_ms >= 30);
}

#[test]
fn each_list_stops_at_count() {
    let (_server, mut conn) = start();
    conn.pipeline((0..120).map(|n| format!("DLOCK.ACQUIRE k r{n} 600000 SHARED")));
    conn.pipeline((0..110).map(|n| format!("DLOCK.ACQUIRE k w{n} 600000 QUEUE 600000 ch")));
    for (option, holders, waiters) in
        [("", 100, 100), ("COUNT 1", 1, 1), ("COUNT 115", 115, 110), ("COUNT 1000", 120, 110)]
    {
        let info = conn.call(&format!("DLOCK.INFO k {option}"));
        assert_eq!(*info.field("mode"), "shared");
        assert_eq!(
            (info.field("holder_count").int(), info.field("waiter_count").int()),
            (120, 110)
        );
        assert_eq!(info.field("holders").items().len(), holders, "{option}");
        let listed = info.field("waiters").items().iter().map(|entry| entry.field("owner").text());
        assert!(listed.eq((0..waiters).map(|n| format!("w{n}"))), "{option}");
    }
}

#[test]
fn a_lock_with_waiters_and_no_holder_is_free() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k b 600000 QUEUE 600000 ch");
    let info = &conn.multi(&["DEL k", "DLOCK.INFO k"])[1];
    assert_eq!(*info.field("mode"), "free");
    assert_eq!((info.field("holder_count").int(), info.field("waiter_count").int()), (0, 1));
}

/// Holds, waiters, grants, contended grants, releases, expiries, time-outs and overrides.
fn counters(conn: &mut Conn) -> [i64; 8] {
    let names = "holds waiters grants contended_grants releases expiries timeouts overrides";
    let mut names = names.split(' ');
    std::array::from_fn(|_| conn.stat(names.next().unwrap()))
}

#[test]
fn the_info_section_counts_what_happens() {
    let (server, mut conn) = start();
    let mut outcomes = Messages::on(&server, "ch");
    assert_eq!(counters(&mut conn), [0; 8]);
    assert_eq!(conn.stat("grace_left_ms"), 0);

    conn.expect(
        "DLOCK.ACQUIRE k a 600000
         DLOCK.ACQUIRE k a 600000 IDEMPOTENT
         DLOCK.REENTER k a
         DLOCK.RELEASE k a
         DLOCK.ACQUIRE k x 600000 => null
         DLOCK.ACQUIRE k b 600000 SHARED QUEUE 600000 ch
         DLOCK.ACQUIRE k c 600000 SHARED QUEUE 600000 ch",
    );
    assert_eq!(counters(&mut conn), [1, 2, 1, 0, 0, 0, 0, 0]);
    conn.expect("DEBUG SLEEP 0.05\nDLOCK.RELEASE k a => 0");
    assert_eq!(counters(&mut conn), [2, 0, 3, 2, 1, 0, 0, 0]);
    assert!((100..120_000).contains(&conn.stat("wait_time_ms")));
    assert!((50..60_000).contains(&conn.stat("hold_time_ms")));

    assert!([outcomes.recv(), outcomes.recv()].iter().all(|it| it.contains(" granted ")));
    conn.expect("DLOCK.ACQUIRE k d 600000 WAIT 1 => null\nDLOCK.ACQUIRE k d 600000 QUEUE 1 ch");
    outcomes.expect(&["0 timeout d k"]);
    conn.token("DLOCK.ACQUIRE short a 1");
    conn.wait_until_gone("short");
    assert_eq!(counters(&mut conn), [2, 0, 4, 2, 1, 1, 2, 0]);

    conn.expect("DLOCK.RELEASE k b\nDEL k");
    wait_until("the override to count", || counters(&mut conn) == [0, 0, 4, 2, 2, 1, 2, 1]);
}

#[test]
fn the_gauges_follow_overrides_reloads_and_lost_connections() {
    let (server, mut conn) = start();
    for (change, holds) in [
        ("DEBUG RELOAD", 3),
        ("RENAME shared new", 3),
        ("RENAME shared k", 2),
        ("MOVE shared 1", 3),
        ("SWAPDB 0 1", 3),
        ("UNLINK shared", 1),
        ("SET k text", 2),
        ("FLUSHDB ASYNC", 0),
        ("FLUSHALL", 0),
    ] {
        conn.expect(&format!(
            "FLUSHALL
             DLOCK.ACQUIRE k a 600000
             DLOCK.ACQUIRE shared a 600000 SHARED
             DLOCK.ACQUIRE shared b 600000 SHARED
             {change}"
        ));
        wait_until(&format!("{holds} holds after {change}"), || conn.stat("holds") == holds);
    }

    let mut leaver = server.conn();
    leaver.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k b 600000 QUEUE 600000 ch");
    assert_eq!(conn.stat("waiters"), 1);
    close(&server, leaver);
    wait_until("the waiter to leave", || conn.stat("waiters") == 0);
}

#[test]
fn every_field_of_the_info_section_has_the_prefix() {
    let (_server, mut conn) = start();
    let section = conn.call("INFO dlock").text();
    let fields: Vec<_> = section.lines().filter(|line| line.contains(':')).collect();
    assert!(fields.len() >= 11 && fields.iter().all(|f| f.starts_with("dlock_")), "{section}");
    assert!(conn.call("INFO everything").text().contains("dlock_holds:0"));
}

#[test]
fn the_oldest_hold_is_found_among_many_and_forgotten_when_it_ends() {
    let (_server, mut conn) = crate::support::start_for_bulk();
    assert_eq!(conn.stat("oldest_hold_ms"), 0);
    conn.pipeline((0..300).map(|n| format!("DLOCK.ACQUIRE early{n} a 600000 MINHOLD 600000")));
    conn.token("DLOCK.ACQUIRE shared first 600000 SHARED");
    dlock_harness::wait_until("the holds to age", || conn.stat("oldest_hold_ms") > 300);
    conn.pipeline((0..300).map(|n| format!("DLOCK.ACQUIRE shared {n} 600000 SHARED")));
    conn.pipeline((0..300).map(|n| format!("DLOCK.RELEASE early{n} a")));
    for oldest in ["first", "0"] {
        let held = |conn: &mut dlock_harness::Conn| {
            conn.holds("shared").into_iter().find(|it| it.owner == oldest).unwrap().held_ms
        };
        let (before, gauge) = (held(&mut conn), conn.stat("oldest_hold_ms"));
        assert!((before..=held(&mut conn)).contains(&gauge), "{gauge} for {oldest}");
        conn.expect(&format!("DLOCK.RELEASE shared {oldest} => 0"));
    }
    conn.expect("DEL shared");
    assert_eq!(conn.stat("oldest_hold_ms"), 0);
}

#[test]
fn a_leader_and_its_standbys_are_no_incident_and_raise_no_gauge() {
    let (server, mut conn) = start();
    conn.ok("CONFIG SET dlock.log-slower-than-ms 0");
    conn.token("DLOCK.ACQUIRE k a#leader:a 600000");
    let mut standby = blocked(&server, "DLOCK.ACQUIRE k b#leader:b 600000 WAIT 600000");
    conn.expect("DLOCK.ACQUIRE k c#leader:c 1000 WAIT 50 => null");
    assert_eq!((conn.stat("oldest_hold_ms"), conn.stat("longest_wait_ms")), (0, 0));
    conn.expect("DLOCK.RELEASE k a#leader:a => 0");
    standby.expect_reply("token");
    conn.expect("DLOCK.LOG LEN => 0");

    conn.token("DLOCK.ACQUIRE other leader:a#job#leader: 600000");
    let _waiter = blocked(&server, "DLOCK.ACQUIRE other b 1000 WAIT 600000");
    dlock_harness::wait_until("an ordinary lock to count", || {
        conn.stat("oldest_hold_ms") > 0 && conn.stat("longest_wait_ms") > 0
    });
}
