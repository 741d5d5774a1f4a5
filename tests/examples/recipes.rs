//! The `KEEP` recipes for go-redis and Jedis, on the libraries' default pools and time-outs.

use super::program::Program;
use super::{calls, end_grace, server_in_grace};
use crate::support::Checks;
use dlock_harness::{Proxy, Server, wait_until};
use std::time::{Duration, Instant};

struct Client {
    driver: &'static str,
    pool: i64,
    crowd: i64,
    gave_up: &'static str,
}

const GO: Client = Client {
    driver: "go/driver/main.go",
    pool: 20,
    crowd: 60,
    gave_up: "context deadline exceeded",
};
const JAVA: Client =
    Client { driver: "java/Driver.java", pool: 8, crowd: 20, gave_up: "lock: busy" };
const LEASE: i64 = 600_000;
/// Longer than the recipes' `KEEP` and the libraries' read time-outs.
const PAST_TIME_OUTS: Duration = Duration::from_secs(6);

impl Client {
    fn start(&self, port: u16) -> Program {
        let mut program = Program::start(self.driver, &[&port.to_string()]);
        assert_eq!(program.hear(), "ready");
        program
    }
}

/// A request with a lease and a wait that outlast the test.
fn patient(how: &str, name: impl std::fmt::Display) -> String {
    format!("{how} {name} {LEASE} {LEASE}")
}

fn waiters(server: &Server) -> i64 {
    server.conn().stat("waiters")
}

fn block(server: &Server) {
    assert!(server.conn().call("DLOCK.ACQUIRE lock blocker 600000").int() > 0);
}

fn unblock(server: &Server) {
    assert_eq!(server.conn().call("DLOCK.RELEASE lock blocker"), 0);
}

/// Checks that the report is of the server's hold, and returns the time that it claims.
#[track_caller]
fn assert_holds(server: &Server, report: &str) -> i64 {
    let info = server.conn().call("DLOCK.INFO lock");
    let token = info.field("holders").items()[0].field("token").int();
    let left = report.strip_prefix(&format!("held a {token} "));
    left.unwrap_or_else(|| panic!("{report}, but {info:?}")).parse().unwrap()
}

#[track_caller]
fn assert_free(server: &Server) {
    let info = server.conn().call("DLOCK.INFO lock");
    assert!(info.is_null(), "{info:?}");
}

/// Has the holder release, and checks that every waiter then holds in turn and finishes.
fn drain(program: &mut Program, crowd: i64) -> Result<(), String> {
    program.say("release");
    let mut next = 0;
    for _ in 0..=2 * crowd {
        match program.hear() {
            line if line == format!("held {next}") => next += 1,
            line if line.starts_with("done") => {}
            line => return Err(format!("{line}, in the turn of {next}")),
        }
    }
    assert_eq!(next, crowd);
    Ok(())
}

fn a_crowd_finishes_in_order(client: &Client) {
    let server = Server::start();
    let mut program = client.start(server.port());
    assert_holds(&server, &program.ask(&patient("hold", "a")));
    for name in 0..client.crowd {
        program.say(&patient("pass", name));
        wait_until("the waiter to queue", || waiters(&server) > name);
    }
    wait_until("the last in line to have waited past KEEP and every default time-out", || {
        let mut conn = server.conn();
        assert_eq!(conn.info_int("clients", "blocked_clients"), 0, "a waiter keeps a connection");
        let info = conn.call("DLOCK.INFO lock");
        let last = info.field("waiters").items().last().unwrap();
        last.field("waited_ms").int() > PAST_TIME_OUTS.as_millis() as i64
    });
    assert_eq!(drain(&mut program, client.crowd), Ok(()));
    assert_eq!(server.conn().stat("grants"), client.crowd + 1);
    assert_free(&server);
}

fn a_crowd_with_raw_wait_does_not(client: &Client) {
    let server = Server::start();
    let mut program = client.start(server.port());
    assert_holds(&server, &program.ask(&patient("hold", "a")));
    let start = Instant::now();
    for name in 0..client.crowd {
        program.say(&patient("raw", name));
        // Those beyond the pool's size have no connection to ask on.
        let asked = (name + 1).min(client.pool);
        // On a slow machine the first ones time out before the pool is full.
        wait_until("the waiter to ask", || {
            waiters(&server) >= asked || start.elapsed() > PAST_TIME_OUTS
        });
    }
    let failure = drain(&mut program, client.crowd).unwrap_err();
    eprintln!("{failure}");
}

fn lost_replies_change_nothing(client: &Client) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut program = client.start(proxy.port());
    proxy.drop_next_reply();
    assert_holds(&server, &program.ask(&patient("hold", "a")));
    proxy.drop_next_reply();
    assert_eq!(program.ask("release"), "done a");
    assert_eq!([calls(&server, "dlock.acquire"), calls(&server, "dlock.release")], [2, 2]);
    assert_eq!(server.conn().stat("grants"), 1);
    assert_free(&server);
}

fn giving_up_leaves_no_place(client: &Client) {
    let server = Server::start();
    block(&server);
    let mut program = client.start(server.port());
    assert_eq!(program.ask("hold a 600000 500"), format!("failed a {}", client.gave_up));
    assert_eq!(waiters(&server), 0);
    assert_eq!(calls(&server, "dlock.abandon"), 1);
}

fn giving_up_releases_a_grant_that_was_not_heard(client: &Client) {
    let server = Server::start();
    let proxy = Proxy::to(server.port());
    let mut program = client.start(proxy.port());
    proxy.mute();
    program.say(&patient("hold", "a"));
    wait_until("the grant", || server.conn().stat("grants") == 1);
    // The resend then fails for good.
    server.conn().ok("ACL SETUSER default -dlock.acquire");
    proxy.heal();
    let report = program.hear();
    assert!(report.starts_with("failed a NOPERM"), "{report}");
    assert_free(&server);
}

fn validity_counts_from_the_successful_send(client: &Client) {
    let server = Server::start();
    let mut program = client.start(server.port());
    block(&server);
    program.say(&patient("hold", "a"));
    wait_until("many tries", || calls(&server, "dlock.acquire") > 200);
    let recently = Instant::now();
    let tries = calls(&server, "dlock.acquire");
    wait_until("a try that began later", || calls(&server, "dlock.acquire") > tries + 1);
    let pause = ["MULTI", "DLOCK.RELEASE lock blocker", "CLIENT PAUSE 600000 WRITE", "EXEC"];
    let mut conn = server.conn();
    conn.pipeline(pause);
    wait_until("a try to be held up", || conn.info_int("clients", "blocked_clients") == 1);
    let seen = Instant::now();
    wait_until("the reply to be late", || seen.elapsed().as_millis() >= 200);
    conn.ok("CLIENT UNPAUSE");
    let used = LEASE - assert_holds(&server, &program.hear());
    assert!(used >= 200, "{used} ms: counted from the reply");
    assert!(used <= recently.elapsed().as_millis() as i64 + 2, "{used} ms: from the first try");
}

fn too_few_replicas_and_a_grace_pass(client: &Client) {
    let server = server_in_grace();
    let mut program = client.start(server.port());
    let mut conn = server.conn();
    conn.ok("CONFIG SET dlock.confirm-replicas 1");
    program.say(&patient("hold", "a"));
    wait_until("more refusals than the library retries", || {
        let errors = conn.info("errorstats", "errorstat_NOREPLICAS");
        errors.is_some_and(|it| it["count=".len()..].parse::<u64>().unwrap() > 8)
    });
    conn.ok("CONFIG SET dlock.confirm-replicas 0");
    wait_until("the waiter to queue", || waiters(&server) == 1);
    end_grace(&server);
    assert_holds(&server, &program.hear());
}

fn failed_work_releases_and_a_lost_lock_is_reported(client: &Client) {
    let server = Server::start();
    let mut program = client.start(server.port());
    assert_holds(&server, &program.ask(&patient("fail", "a")));
    assert_eq!(program.ask("release"), "failed a the work failed");
    assert_free(&server);

    assert_holds(&server, &program.ask(&patient("hold", "a")));
    server.conn().call("DEL lock");
    block(&server);
    let report = program.ask("release");
    assert!(report.starts_with("failed a NOTHELD"), "{report}");
    unblock(&server);
}

macro_rules! with_each_client {
    ($($name:ident,)*) => {$(
        mod $name {
            #[test]
            fn go() {
                super::$name(&super::GO);
            }

            #[test]
            fn java() {
                super::$name(&super::JAVA);
            }
        }
    )*};
}

with_each_client! {
    a_crowd_finishes_in_order,
    a_crowd_with_raw_wait_does_not,
    lost_replies_change_nothing,
    giving_up_leaves_no_place,
    giving_up_releases_a_grant_that_was_not_heard,
    validity_counts_from_the_successful_send,
    too_few_replicas_and_a_grace_pass,
    failed_work_releases_and_a_lost_lock_is_reported,
}

#[test]
fn a_go_duration_is_a_lease_of_347_days_unless_the_server_limits_it() {
    let server = Server::start();
    let mut conn = server.conn();
    let mut program = GO.start(server.port());
    assert_eq!(program.ask("duration a 30000 600000"), "done a");
    assert_eq!(conn.call("DLOCK.CHECK lock a").int() / 86_400_000, 347);
    assert_eq!(conn.call("DLOCK.RELEASE lock a"), 0);

    conn.ok("CONFIG SET dlock.max-lease-ms 30000");
    let report = program.ask("duration a 30000 600000");
    assert!(report.starts_with("failed a ERR") && report.contains("max-lease-ms"), "{report}");
    assert_free(&server);
    assert_holds(&server, &program.ask("hold a 30000 600000"));
}
