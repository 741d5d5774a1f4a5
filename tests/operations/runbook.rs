//! The runbook of docs/operations.md, as its operator, among a million keys and 2,000 locks.

use super::files::{code_lines, line, read};
use super::host::Host;
use dlock_faults::history::{Call, History, Mode, Op, Outcome, Place, Request, Waiting};
use dlock_faults::{Rule, check};
use dlock_harness::{Conn, PATIENCE, Server, wait_until};
use std::thread;
use std::time::{Duration, Instant};

const PAGE: &str = "docs/operations.md";

/// The one command under a heading.
fn command(heading: &str) -> String {
    let page = read(PAGE);
    let section = page.split_once(&format!("# {heading}\n")).expect(heading).1;
    let commands = code_lines(section.split("\n#").next().unwrap(), "sh");
    assert_eq!(commands.len(), 1, "{heading}");
    commands[0].into()
}

fn wait_in_line(server: &Server, key: &str, owner: &str) -> Conn {
    let waiters = || server.conn().info_int("dlock", "dlock_waiters");
    let (mut conn, before) = (server.conn(), waiters());
    conn.send(&format!("DLOCK.ACQUIRE {key} {owner} 600000 WAIT 600000"));
    wait_until(owner, || waiters() > before);
    conn
}

#[track_caller]
fn assert_in_order(answer: &str, words: &[&str]) {
    let places: Option<Vec<_>> = words.iter().map(|word| answer.find(word)).collect();
    assert!(places.is_some_and(|it| it.is_sorted()), "expected {words:?} in:\n{answer}");
}

/// The answer must stand out, so it may not mention the locks that are well.
#[track_caller]
fn ask(host: &Host, question: &str, expected: &[&str]) -> String {
    let answer = host.run(&command(question));
    assert_in_order(&answer, expected);
    assert!(!answer.contains("healthy") && answer.lines().count() < 20, "{answer}");
    println!("{question}\n{answer}");
    answer
}

fn crowded_server() -> Server {
    // The grace makes the leases ordinary, so that they pipeline.
    let server = Server::builder().config("dlock.failover-grace-ms 900000").start();
    let mut conn = server.conn();
    conn.ok("DEBUG POPULATE 1000000");
    let locks = (0..2_000).map(|n| format!("DLOCK.ACQUIRE lock:healthy:{n} worker{n} 600000"));
    assert!(conn.pipeline(locks).iter().all(|token| token.int() > 0));
    server
}

#[test]
fn one_command_answers_each_question() {
    let server = crowded_server();
    let mut conn = server.conn();
    conn.ok(line(&read(PAGE), "ACL SETUSER oncall"));
    let host = Host::new(&format!("redis://oncall:secret@127.0.0.1:{}", server.port()));

    conn.call("DLOCK.ACQUIRE lock:report hung-holder 600000").int();
    let mut first = wait_in_line(&server, "lock:report", "web2");
    let _second = wait_in_line(&server, "lock:report", "web1");
    let token = conn.call("DLOCK.ACQUIRE lock:account payer 600000").int();
    let cycle = format!("DLOCK.ACQUIRE lock:account nested 1000 WAIT 1000 HOLDING 1 {token}");
    assert_eq!(conn.call(&cycle).code(), Some("DEADLOCK"));
    conn.call("DLOCK.ACQUIRE lock:import crashed-holder 1").int();
    wait_until("a long wait", || conn.info_int("dlock", "dlock_longest_wait_ms") > 2_000);
    let _recent = wait_in_line(&server, "lock:account", "payee");
    // Newer incidents must not hide the answers.
    conn.pipeline((0..50).map(|n| format!("DLOCK.ACQUIRE lock:healthy:{n} impatient 1 WAIT 1")));

    ask(&host, "Which lock is stuck?", &["lock:report", "lock:account"]);

    let held_s = |conn: &mut Conn| {
        let info = conn.call("DLOCK.INFO lock:report");
        info.field("holders").items()[0].field("held_ms").int() / 1_000
    };
    let before = held_s(&mut conn);
    let answer = ask(&host, "Who holds it, and since when?", &["HELD", "hung-holder"]);
    let column = answer.find("HELD").unwrap();
    let held = answer.lines().nth(1).unwrap()[column..].split('s').next().unwrap();
    assert!((before..=held_s(&mut conn)).contains(&held.parse().unwrap()), "{answer}");

    let oldest = host.run(&command("Which hold is the oldest?"));
    assert_eq!(oldest.matches("healthy").count(), 10, "{oldest}");

    let answer = ask(&host, "Who waits?", &["web2", "web1"]);
    assert!(!answer.contains("payee"), "{answer}");
    let answer = ask(&host, "Was there a deadlock?", &["lock:account", "nested"]);
    assert!(!answer.contains("crashed-holder"), "{answer}");
    let answer = ask(&host, "Whose lease ran out?", &["lock:import", "crashed-holder"]);
    assert!(!answer.contains("nested"), "{answer}");

    ask(&host, "Is this deployment safe?", &[]);
    conn.ok("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru");
    let mut doctor = host.start(&command("Is this deployment safe?"));
    assert_eq!(doctor.wait(), 1);
    assert_in_order(&doctor.output(), &["maxmemory-policy"]);

    let breaking = command("Finding and breaking a lock");
    let mut refused = host.start(&breaking);
    assert_eq!(refused.wait(), 69);
    assert_in_order(&refused.output(), &["hung-holder", "NOPERM"]);
    let mut breaker = Host::new(&server.url()).start(&breaking);
    wait_until("the countdown", || breaker.output().contains("Waiting for its release"));
    assert_eq!(conn.call("DLOCK.RELEASE lock:report hung-holder"), 0);
    assert_eq!(breaker.wait(), 0);
    assert!(first.recv().int() > token);
}

/// Breaks a lock whose holder renews until it is refused and never releases, with one waiter.
/// Returns the rules that the checker finds broken.
fn rules_broken_by(line: &str) -> Vec<Rule> {
    const LEASE: Duration = Duration::from_secs(8);
    let (server, start) = (Server::start(), Instant::now());
    let record = |owner, call, conn: &mut Conn, line: &str| {
        let (sent, reply) = (start.elapsed(), conn.call(line));
        let outcome = match (call, reply.code()) {
            (Call::Acquire(_), None) => Outcome::Granted(reply.int().cast_unsigned()),
            (_, None) => Outcome::Number(reply.int().cast_unsigned()),
            // A hung holder does not act on the refusal.
            _ => Outcome::NoAnswer,
        };
        let (place, answered) = (Place::Server(server.port()), start.elapsed());
        Op { lock: "lock:report".into(), owner, place, sent, answered, call, outcome }
    };
    let acquire = |lease, waiting| Call::Acquire(Request::plain(Mode::Exclusive, lease, waiting));
    let mut holder = server.conn();
    let mut ops = vec![record(
        1,
        acquire(LEASE, Waiting::Try),
        &mut holder,
        "DLOCK.ACQUIRE lock:report 1 8000",
    )];
    let host = Host::new(&server.url());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            let call = acquire(10 * PATIENCE, Waiting::Wait(PATIENCE));
            record(2, call, &mut server.conn(), "DLOCK.ACQUIRE lock:report 2 600000 WAIT 60000")
        });
        wait_until("the waiter", || holder.info_int("dlock", "dlock_waiters") == 1);
        let mut breaker = host.start(line);
        wait_until("the lock to change hands", || {
            let renew = Call::Renew { lease: LEASE, autorenew: false };
            ops.push(record(1, renew, &mut holder, "DLOCK.RENEW lock:report 1 8000"));
            waiter.is_finished()
        });
        assert_eq!(breaker.wait(), 0);
        ops.push(waiter.join().unwrap());
    });
    ops.sort_by_key(|op| op.sent);
    check(&History { ops, outages: Vec::new() }).iter().map(|it| it.rule).collect()
}

#[test]
fn a_broken_lock_has_no_second_holder_unless_the_operator_will_not_wait() {
    let breaking = command("Finding and breaking a lock");
    assert_eq!(rules_broken_by(&breaking), []);
    assert_eq!(rules_broken_by(&(breaking + " --now")), [Rule::Overlap]);
}
