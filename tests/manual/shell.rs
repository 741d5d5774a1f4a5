//! The command lines, and the output that the pages show for them.

use super::pages::aimed_at;
use super::plan::{Kind, blocks};
use super::process::{dlock, limited, output};
use dlock_harness::{Server, project_root, wait_until};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, fs};

/// A shell in which `dlock` and `redis-cli` use this server by default.
fn shell(server: &Server, line: &str) -> Command {
    let path = format!("{}:{}", dlock().parent().unwrap().display(), env::var("PATH").unwrap());
    let cli = format!("redis-cli() {{ command redis-cli -e -p {} \"$@\"; }}", server.port());
    let mut bash = limited("bash");
    bash.args(["-euo", "pipefail", "-c", &format!("{cli}\n{}", aimed_at(server, line))]);
    bash.env("PATH", path).env("DLOCK_URL", server.url()).current_dir(server.dir());
    bash
}

#[test]
fn command_lines_succeed_and_leave_no_lock() {
    // The doctor finds nothing unsafe in this.
    let server = Server::builder().config("appendonly yes\nappendfsync always").start();
    for block in blocks(Kind::Shell) {
        for line in block.commands() {
            output(format!("{block}: {line}"), &mut shell(&server, &line));
        }
        assert_eq!(server.conn().info_int("dlock", "dlock_holds"), 0, "{block}");
    }
}

fn samples(are_tables: bool) -> Vec<String> {
    let texts = blocks(Kind::Output).into_iter().map(|block| block.text);
    let found: Vec<_> = texts.filter(|text| text.starts_with("KEY ") == are_tables).collect();
    assert!(!found.is_empty());
    found
}

/// The words of each line. Those with a digit differ from run to run, so they become `#`.
fn shape(text: &str) -> Vec<Vec<&str>> {
    let mask = |word| if str::contains(word, char::is_numeric) { "#" } else { word };
    text.lines().map(|line| line.split_whitespace().map(mask).collect()).collect()
}

#[test]
fn status_prints_the_tables_that_are_shown() {
    let server = Server::start();
    let run = |line| output(line, &mut shell(&server, line));
    let plain = run("dlock run backup -- dlock status");
    server.conn().call("DLOCK.ACQUIRE backup ann 59000").int();
    let mut bob = server.conn();
    bob.send("DLOCK.ACQUIRE backup bob 30000 WAIT 60000");
    wait_until("a waiter", || server.conn().info_int("dlock", "dlock_waiters") == 1);
    let waiting = run("dlock status --waiting");
    for sample in samples(true) {
        let real = if sample.contains("STATE") { &waiting } else { &plain };
        assert_eq!(shape(real), shape(&sample));
    }
}

#[test]
fn watch_prints_the_events_that_are_shown() {
    for line in blocks(Kind::Watch).iter().flat_map(|block| block.commands()) {
        let server = Server::start();
        let mut conn = server.conn();
        // `head` would leave it running, so the shell's own input tells it when to stop.
        let mut watch = shell(&server, &format!("{line} & read -r _ || kill $!; wait"));
        let mut watch = watch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        wait_until("the subscription", || conn.call("PUBSUB NUMPAT").int() > 0);
        conn.call("DLOCK.ACQUIRE backup ann 30000").int();
        conn.call("DLOCK.RELEASE backup ann").int();
        let mut events = BufReader::new(watch.stdout.take().unwrap());
        let mut printed = String::new();
        for _ in 0..3 {
            events.read_line(&mut printed).unwrap();
        }
        watch.wait().unwrap();
        for sample in samples(false) {
            assert_eq!(shape(&printed), shape(&sample), "{line}");
        }
    }
}

#[test]
fn make_has_the_targets_that_are_named() {
    for block in blocks(Kind::Make) {
        for line in block.commands() {
            let words: Vec<_> = line.split_whitespace().collect();
            let (folder, target) = match words[..] {
                ["make", "-C", folder, target, ..] => (folder, target),
                ["make", target, ..] => (".", target),
                _ => panic!("{block}: {line} has no target"),
            };
            let makefile = fs::read_to_string(project_root().join(folder).join("Makefile"));
            assert!(makefile.unwrap().contains(&format!("\n{target}:")), "{block}: {line}");
        }
    }
}
