//! The runbook of docs/operations.md, as its operator, among a million keys and 2,000 locks.

use super::files::{code_lines, line, read};
use super::host::Host;
use dlock_harness::{Conn, Server, wait_until};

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
    assert_in_order(&host.run(&breaking), &["NOPERM"]);
    assert_eq!(Host::new(&server.url()).run(&breaking), "1\n");
    assert!(first.recv().int() > token);
}
