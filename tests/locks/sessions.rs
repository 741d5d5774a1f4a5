//! `SESSION` and `DLOCK.POLL`.

use crate::support::{Checks, assert_reply, blocked, close, start, start_for_bulk};
use dlock_harness::{Conn, Reply, Server, wait_until};

const ID: &str = "1..9007199254740991";

/// Sends a request that must be left pending, and returns the session's id.
#[track_caller]
fn pending(conn: &mut Conn, line: &str) -> i64 {
    conn.expect(&format!("{line} => [{ID},PENDING,0,0,0]")).items()[0].int()
}

/// Waits for outcomes and acknowledges them.
#[track_caller]
fn hear(conn: &mut Conn, count: usize) -> Vec<Reply> {
    let (mut cursor, mut outcomes) = (0, Vec::new());
    while outcomes.len() < count {
        let reply = conn.call(&format!("DLOCK.POLL k s {cursor} 30000"));
        assert!(!reply.items()[1].items().is_empty(), "only {outcomes:?}");
        outcomes.extend_from_slice(reply.items()[1].items());
        cursor = reply.items()[0].int();
    }
    assert_eq!(conn.call(&format!("DLOCK.POLL k s {cursor} 0")).items()[1].items().len(), 0);
    assert_eq!(outcomes.len(), count, "{outcomes:?}");
    outcomes
}

/// The number of the next outcome, and the first word of its status.
#[track_caller]
fn hear_code(conn: &mut Conn) -> String {
    let outcome = hear(conn, 1).remove(0);
    let status = outcome.items()[1].text();
    format!("{} {}", outcome.items()[0].int(), status.split(' ').next().unwrap())
}

/// The first promise of a server waits for its state file.
fn warm() -> (Server, Conn) {
    let (server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE warm a 30000\nDLOCK.RELEASE warm a");
    (server, conn)
}

#[test]
fn every_command_that_promises_replies_with_its_time() {
    let (_server, mut conn) = warm();
    conn.expect(&format!(
        "DLOCK.ACQUIRE k a 20000 session s 1 => [{ID},OK,token,0,20000]
         DLOCK.ACQUIRE k a 20000 SESSION s 3 => -HELD
         DLOCK.ACQUIRE k a 1000 IDEMPOTENT SESSION s 4 => [{ID},OK,token,0,1000]
         DLOCK.RENEW k a 25000 SESSION s 5 => [{ID},OK,25000,0,25000]
         DLOCK.REENTER k a LEASE 30000 SESSION s 6 => [{ID},OK,2,0,30000]
         DLOCK.CHECK k a SESSION s 7 => [{ID},OK,1..30000,0,1..30000]
         DLOCK.DOWNGRADE k a SESSION s 8 => [{ID},OK,1..30000,0,1..30000]
         DLOCK.MACQUIRE 2 x y a 20000 MAXHOLD 25000 SESSION s 9 => [{ID},OK,token,0,20000]
         DLOCK.MRENEW 2 x y a 30000 SESSION s 10 => [{ID},OK,1..25000,0,1..25000]"
    ));
    assert_eq!((conn.stat("sessions"), conn.stat("outcomes")), (1, 0));
}

#[test]
fn places_outlive_their_connection_and_are_served_in_order() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k holder 30000");
    let mut poller = blocked(&server, "DLOCK.POLL k s 0 30000");
    for number in 1..=3 {
        let mut other = server.conn();
        let id = pending(
            &mut other,
            &format!("DLOCK.ACQUIRE k {number} 30000 WAIT 60000 SESSION s {number}"),
        );
        close(&server, other);
        let info = conn.call("DLOCK.INFO k");
        assert_eq!(*info.field("waiters").items()[number - 1].field("session_id"), id);
    }
    conn.expect("DLOCK.RELEASE k holder");
    assert_reply(
        &poller.recv().items()[1].items()[0],
        "[1,OK,token,0..60000,1..30000]",
        "the poll",
    );
    for number in 1..=3 {
        assert_eq!(hear_code(&mut poller), format!("{number} OK"));
        conn.expect(&format!("DLOCK.RELEASE k {number} => 0"));
    }
}

#[test]
fn an_outcome_is_sent_until_it_is_acknowledged_with_the_time_that_is_left_then() {
    let (_server, mut conn) = start();
    let id = pending(&mut conn, "DLOCK.ACQUIRE k a 600000 SESSION s 1");
    let mut poll = |cursor| conn.call(&format!("DLOCK.POLL k s {cursor} 30000"));
    let times = |reply: Reply| {
        let fields = reply.items()[1].items()[0].items();
        assert!((599_998..=600_000).contains(&(fields[3].int() + fields[4].int())), "{reply:?}");
        fields[4].int()
    };
    let first = times(poll(id));
    wait_until("less time to be left", || times(poll(id)) < first);
    for cursor in [id - 1, id + 2] {
        assert_eq!(poll(cursor).code(), Some("NOSESSION"));
    }
    conn.expect("DEL k");
    let outcomes = hear(&mut conn, 2);
    assert_reply(&outcomes[0], "[1,OK,token,0,0]", "the grant of a deleted hold");
    assert!(outcomes[1].items()[1].text().starts_with("NOTHELD "));
    assert_eq!(conn.stat("outcomes"), 0);
}

#[test]
fn a_wait_with_no_grant_says_why() {
    let (_server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k holder 600000");
    for (wait, then, outcome) in [
        (20, "PING", "1 TIMEOUT"),
        (60_000, "DLOCK.CANCEL k a", "1 CANCELLED"),
        (60_000, "DLOCK.ACQUIRE k a 1000 WAIT 1", "1 TRYAGAIN"),
        (60_000, "SET k text", "1 WRONGTYPE"),
    ] {
        // A resend takes its own place, with no outcome.
        pending(&mut conn, "DLOCK.ACQUIRE k a 1000 WAIT 60000 SESSION s 1");
        pending(&mut conn, &format!("DLOCK.ACQUIRE k a 1000 WAIT {wait} SESSION s 1"));
        conn.expect(then);
        assert_eq!(hear_code(&mut conn), outcome);
    }
    conn.ok("CONFIG SET dlock.restart-grace-ms 600000");
    pending(&mut conn, "DLOCK.ACQUIRE free a 1000 WAIT 20 SESSION s 2");
    assert_eq!(hear_code(&mut conn), "2 GRACE");
}

#[test]
fn a_busy_lock_names_its_holder_in_plain_characters() {
    let (_server, mut conn) = warm();
    let owner = format!("web-1#job\x1b[2J{}", "x".repeat(900));
    conn.call_args(&[b"DLOCK.ACQUIRE", b"k", owner.as_bytes(), b"30000"]).int();
    let tried = conn.call("DLOCK.MACQUIRE 2 free k a 1000 SESSION s 1");
    pending(&mut conn, "DLOCK.ACQUIRE k a 1000 WAIT 20 SESSION s 2");
    for outcome in [tried, hear(&mut conn, 1).remove(0)] {
        let status = outcome.items()[1].text();
        assert!(status.starts_with(r"TIMEOUT the lock is held by web-1#job\x1b[2Jxx"), "{status}");
        assert!(status.len() < 300, "{status}");
    }
}

#[test]
fn a_holder_hears_once_of_each_kind_of_loss_and_not_of_its_release() {
    let (_server, mut conn) = start_for_bulk();
    conn.expect("DLOCK.ACQUIRE warm a 600000");
    for loss in [
        "DEL x y",
        "DLOCK.REVOKE y",
        "SET x text",
        "RENAME x z",
        "FLUSHALL",
        "FLUSHALL ASYNC",
        "SWAPDB 0 1\nSELECT 1\nDLOCK.RENEW x a 1\nSELECT 0",
    ] {
        conn.expect(
            "DLOCK.MACQUIRE 2 x y a 600000 SESSION s 1\nDLOCK.MRENEW 2 x y a 1 SESSION s 3",
        );
        // It has come late, so it does not become the latest.
        conn.expect("DLOCK.MRENEW 2 x y a 1 SESSION s 2");
        conn.expect(loss);
        assert_eq!(hear_code(&mut conn), "3 NOTHELD", "{loss}");
        conn.expect("FLUSHALL SYNC");
        wait_until("the holds to go", || conn.stat("holds") == 0);
        let left = conn.stat("outcomes") as usize;
        hear(&mut conn, left);
    }
    conn.expect(
        "DLOCK.ACQUIRE x a 600000 SESSION s 4\nDLOCK.RELEASE x a\nDLOCK.ACQUIRE x a 50 SESSION s 5",
    );
    assert_eq!(hear_code(&mut conn), "5 NOTHELD");
}

#[test]
fn a_silent_session_loses_its_places_and_unsent_grants_but_not_its_holds() {
    let (_server, mut conn) = start();
    conn.expect("DLOCK.ACQUIRE busy holder 600000\nDLOCK.ACQUIRE freed holder 600000");
    let id = pending(&mut conn, "DLOCK.ACQUIRE told a 600000 SESSION s 1");
    hear(&mut conn, 1);
    pending(&mut conn, "DLOCK.ACQUIRE busy a 600000 WAIT 600000 SESSION s 2");
    pending(&mut conn, "DLOCK.ACQUIRE freed a 30000 WAIT 600000 MINHOLD 600000 SESSION s 3");
    conn.expect("DLOCK.RELEASE freed holder");
    conn.expect_lock("freed", &["a"], &[]);
    conn.wait_until_gone("freed");
    conn.expect_lock("busy", &["holder"], &[]);
    conn.expect_lock("told", &["a"], &[]);
    assert_eq!((conn.stat("sessions"), conn.stat("outcomes")), (0, 0));
    pending(&mut conn, "DLOCK.ACQUIRE busy a 600000 WAIT 600000 SESSION s 4");
    conn.expect(&format!("DLOCK.POLL k s {id} 0 => -NOSESSION"));
}

#[test]
fn a_blocked_poll_keeps_its_session_and_gives_way_to_the_next() {
    let (server, mut conn) = start();
    conn.token("DLOCK.ACQUIRE k holder 600000");
    let mut first = blocked(&server, "DLOCK.POLL k s 0 30000");
    let id = pending(&mut conn, "DLOCK.ACQUIRE k a 1000 WAIT 600000 SESSION s 1");
    let reply = conn.call(&format!("DLOCK.POLL k s {id} 6000"));
    for reply in [first.recv(), reply] {
        assert_eq!((reply.items()[0].int(), reply.items()[1].items().len()), (id, 0));
    }
    conn.expect_lock("k", &["holder"], &["a"]);
}

#[test]
fn a_user_needs_only_the_commands_and_cannot_touch_the_session_of_another() {
    let rights = "on >secret ~k +dlock.acquire +dlock.poll";
    let server = Server::builder().config(&format!("user ann {rights}\nuser eve {rights}")).start();
    let [mut ann, mut eve] = ["ann", "eve"].map(|user| {
        let mut conn = server.conn();
        conn.ok(&format!("AUTH {user} secret"));
        conn
    });
    let id = pending(&mut ann, "DLOCK.ACQUIRE k a 600000 SESSION s 1");
    eve.expect(&format!("DLOCK.POLL k s {id} 0 => -NOSESSION\nDLOCK.POLL other s 0 0 => -NOPERM"));
    assert_ne!(pending(&mut eve, "DLOCK.ACQUIRE k e 1000 WAIT 20 SESSION s 1"), id);
    assert_eq!(hear_code(&mut eve), "1 TIMEOUT");
    assert_eq!(hear_code(&mut ann), "1 OK");
}

#[test]
fn a_pipeline_of_long_or_confirmed_requests_does_not_wait_for_a_frozen_replica() {
    let builder =
        Server::builder().config("dlock.confirm-replicas 1\ndlock.confirm-timeout-ms 60000");
    let primary = builder.clone().start();
    let replica = builder.start_replica_of(primary.port());
    let mut conn = primary.conn();
    wait_until("the replica to join", || conn.stat("confirmers") == 1);
    replica.freeze();
    let lines = (0..500).map(|n| format!("DLOCK.ACQUIRE k{n} a {} SESSION s {n}", 30_000 + n % 2));
    assert!(conn.pipeline(lines).iter().all(|reply| reply.items()[1] == "PENDING"));
    assert_eq!(conn.call("DLOCK.POLL k s 0 0").items()[1].items().len(), 0);
    replica.thaw();
    assert!(hear(&mut conn, 500).iter().all(|outcome| outcome.items()[1] == "OK"));

    conn.ok("CONFIG SET dlock.confirm-timeout-ms 50");
    replica.freeze();
    pending(&mut conn, "DLOCK.ACQUIRE k a 30000 SESSION s 1");
    let reply = conn.call("DLOCK.POLL k s 0 30000");
    assert!(reply.items()[1].items()[0].items()[1].text().starts_with("NOREPLICAS "));
    conn.wait_until_gone("k");
}

#[test]
fn a_demotion_ends_every_session() {
    let (server, mut conn) = start();
    let other = Server::start();
    conn.expect("DLOCK.ACQUIRE k a 600000\nDLOCK.ACQUIRE k b 1000 WAIT 600000 SESSION s 1");
    let mut poller = blocked(&server, "DLOCK.POLL k s 0 30000");
    conn.ok(&format!("REPLICAOF 127.0.0.1 {}", other.port()));
    assert!(matches!(poller.recv().code(), Some("UNBLOCKED" | "NOSESSION")));
    wait_until("the session to end", || conn.stat("sessions") + conn.stat("waiters") == 0);
    conn.expect("DLOCK.POLL k s 0 0 => -READONLY");
}

#[test]
fn bad_requests_open_no_session() {
    let (_server, mut conn) = start();
    let long = "n".repeat(129);
    conn.expect(&format!(
        "DLOCK.ACQUIRE k a 1000 SESSION s => -ERR
         DLOCK.ACQUIRE k a 1000 SESSION s -1 => -ERR
         DLOCK.ACQUIRE k a 1000 SESSION {long} 1 => -ERR
         DLOCK.ACQUIRE k * 1000 SESSION s 1 => -ERR
         DLOCK.ACQUIRE k a 1000 KEEP 10 SESSION s 1 => -ERR
         DLOCK.ACQUIRE k a 1000 QUEUE 10 channel SESSION s 1 => -ERR
         DLOCK.ACQUIRE k a 1000 MAXHOLD 2000 AUTORENEW SESSION s 1 => -ERR
         DLOCK.RENEW k a 1000 AUTORENEW SESSION s 1 => -ERR
         DLOCK.POLL k s 0 30001 => -ERR
         DLOCK.POLL k s next 0 => -ERR
         DLOCK.POLL k s 7 0 => -NOSESSION"
    ));
    let lines =
        ["DLOCK.ACQUIRE k a 1000 SESSION s 1", "DLOCK.CHECK k a SESSION s 1", "DLOCK.POLL k s 0 0"];
    for reply in [conn.multi(&lines), conn.script(&lines)].concat() {
        assert_eq!(reply.code(), Some("ERR"));
    }
    assert_eq!((conn.stat("sessions"), conn.stat("holds")), (0, 0));
}

#[test]
fn a_small_maxmemory_lowers_the_limits() {
    let server = Server::builder().config("maxmemory 8mb").start();
    let mut conn = server.conn();
    let replies = conn.pipeline((0..5_000).map(|n| format!("DLOCK.POLL k s{n} 0 0")));
    assert_eq!(replies[0].code(), None);
    assert!(replies.contains(&Reply::Error(
        "TOOMANY the server keeps at most 4096 sessions: try again later".into()
    )));
}
