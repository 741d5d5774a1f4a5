//! The copyable helpers, at their libraries' default settings, on a network that loses things.

use super::program::Program;
use super::{calls, end_grace, server_in_grace};
use crate::support::Checks;
use dlock_harness::{Proxy, Reply, Server, wait_until};

/// redis-py is here twice, as `Redis(…)` resends and `Redis.from_url(…)` does not.
const CLIENTS: [&str; 4] = ["redis-py", "redis-py-from-url", "ioredis", "node-redis"];
const KEY: &[u8] = b"the key";
const PATIENT: &str = r#"{"leaseMs": 600000, "waitMs": 600000}"#;

/// A connected client that acquires [`KEY`] on its first line of input.
fn holder(client: &str, port: u16, settings: &str) -> Program {
    eprintln!("with {client}");
    let path = if client.starts_with("redis-py") { "tests/holder.py" } else { "tests/holder.js" };
    let mut program = Program::start(path, &[client, &port.to_string(), settings]);
    assert_eq!(program.hear(), "ready");
    program
}

/// A client that has joined the queue.
fn waiter(client: &str, server: &Server, port: u16, settings: &str) -> Program {
    let before = waiters(server);
    let mut program = holder(client, port, settings);
    program.say("acquire");
    wait_until("the client to queue", || waiters(server) > before);
    program
}

fn waiters(server: &Server) -> i64 {
    server.conn().stat("waiters")
}

fn info(server: &Server) -> Reply {
    server.conn().call_args(&[b"DLOCK.INFO", KEY])
}

fn block(server: &Server) {
    assert!(server.conn().call_args(&[b"DLOCK.ACQUIRE", KEY, b"blocker", b"600000"]).int() > 0);
}

fn unblock(server: &Server) {
    assert_eq!(server.conn().call_args(&[b"DLOCK.RELEASE", KEY, b"blocker"]), 0);
}

/// Checks that the client's report is of the server's one hold, at depth 1.
#[track_caller]
fn assert_holds(server: &Server, report: &str) {
    let info = info(server);
    let [hold] = info.field("holders").items() else { panic!("{report}, but {info:?}") };
    let (token, owner) = (hold.field("token").int(), hold.field("owner").text());
    assert_eq!(report, format!("held {token} {owner}"));
    assert_eq!(*hold.field("depth"), 1);
}

#[test]
fn lost_replies_change_nothing() {
    for client in CLIENTS {
        let server = Server::start();
        let proxy = Proxy::to(server.port());
        let mut program = holder(client, proxy.port(), PATIENT);
        proxy.drop_next_reply();
        assert_holds(&server, &program.ask("acquire"));
        proxy.drop_next_reply();
        assert_eq!(program.ask("900000"), "left 900000");
        proxy.drop_next_reply();
        assert_eq!(program.ask("release"), "released");
        for command in ["dlock.acquire", "dlock.renew", "dlock.release"] {
            assert_eq!(calls(&server, command), 2, "{command}");
        }
        assert_eq!(server.conn().stat("grants"), 1);
        assert!(info(&server).is_null());
    }
}

#[test]
fn a_wait_longer_than_the_socket_timeout_keeps_its_place() {
    let server = Server::start();
    block(&server);
    let programs = CLIENTS.map(|client| waiter(client, &server, server.port(), PATIENT));
    let mut last = server.conn();
    last.try_send_args([&b"DLOCK.ACQUIRE"[..], KEY, b"last", b"600000", b"WAIT", b"600000"])
        .unwrap();
    wait_until("the last in line to have waited past every default timeout", || {
        let info = info(&server);
        let mut queue = info.field("waiters").items().iter();
        queue.any(|place| *place.field("owner") == "last" && place.field("waited_ms").int() > 6000)
    });
    unblock(&server);
    for mut program in programs {
        assert_holds(&server, &program.hear());
        assert_eq!(program.ask("release"), "released");
    }
    assert!(last.recv().int() > 0);
}

/// For the Node helpers the grant is a `QUEUE` message, and for redis-py the reply to `WAIT`.
#[test]
fn a_lost_grant_is_found() {
    for client in CLIENTS {
        let server = Server::start();
        let proxy = Proxy::to(server.port());
        block(&server);
        let mut program = waiter(client, &server, proxy.port(), PATIENT);
        proxy.mute();
        unblock(&server);
        assert_eq!(waiters(&server), 0);
        proxy.heal();
        assert_holds(&server, &program.hear());
        assert_eq!(server.conn().stat("grants"), 2);
    }
}

#[test]
fn a_lost_place_is_taken_again() {
    for client in CLIENTS {
        let server = Server::start();
        block(&server);
        let mut program = waiter(client, &server, server.port(), PATIENT);
        assert!(server.conn().call("CLIENT KILL TYPE normal").int() > 0);
        wait_until("the client to queue again", || waiters(&server) == 1);
        unblock(&server);
        assert_holds(&server, &program.hear());
    }
}

#[test]
fn a_grant_wakes_the_waiter_without_polling() {
    let no_timer = r#"{"leaseMs": 600000, "waitMs": 600000, "recheckMs": 600000}"#;
    for client in CLIENTS {
        let server = server_in_grace();
        let mut program = waiter(client, &server, server.port(), no_timer);
        end_grace(&server);
        assert_holds(&server, &program.hear());
        assert!(calls(&server, "dlock.acquire") <= 3);
    }
}

#[test]
fn giving_up_leaves_nothing_behind() {
    let (taken, in_grace) = (Server::start(), server_in_grace());
    block(&taken);
    for client in CLIENTS {
        for (server, wait_ms) in [(&taken, 100), (&in_grace, 0)] {
            let settings = format!(r#"{{"leaseMs": 600000, "waitMs": {wait_ms}}}"#);
            let mut program = holder(client, server.port(), &settings);
            assert_eq!(program.ask("acquire"), "busy");
            assert_eq!(waiters(server), 0);
        }
    }
    unblock(&taken);
    assert!(info(&taken).is_null());
}

#[test]
fn failed_work_releases_its_own_hold_only() {
    let shared = r#"{"leaseMs": 600000, "waitMs": 0, "options": ["SHARED"]}"#;
    let server = Server::start();
    server.conn().call_args(&[b"DLOCK.ACQUIRE", KEY, b"blocker", b"600000", b"SHARED"]).int();
    for client in CLIENTS {
        let mut program = holder(client, server.port(), shared);
        assert!(program.ask("acquire").starts_with("held"));
        assert_eq!(program.ask("fail"), "the work failed");
    }
    unblock(&server);
    assert!(info(&server).is_null());
}

#[test]
fn an_overrun_is_reported_and_spares_the_next_holder() {
    let server = Server::start();
    for client in CLIENTS {
        let mut program = holder(client, server.port(), r#"{"leaseMs": 20, "waitMs": 0}"#);
        assert!(program.ask("acquire").starts_with("held"));
        wait_until("the lease to end", || info(&server).is_null());
        block(&server);
        let outcome = program.ask("release");
        assert!(outcome.starts_with("NOTHELD"), "{outcome}");
        unblock(&server);
    }
}
