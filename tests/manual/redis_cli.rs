//! The blocks that a reader types into redis-cli. Each gets a new server.

use super::pages::{Block, aimed_at};
use super::plan::{Kind, blocks};
use super::process::{limited, output};
use dlock_harness::{Flavor, Server};
use std::collections::BTreeMap;
use std::fs::{self, File};

/// What redis-cli shows in a terminal, without the time that it adds after a slow command.
fn type_in(server: &Server, line: &str) -> Vec<String> {
    let input = server.dir().join("typed");
    fs::write(&input, format!("{line}\n")).unwrap();
    let mut cli = limited("redis-cli");
    cli.args(["--no-raw", "-p", &server.port().to_string()]).stdin(File::open(input).unwrap());
    let is_time = |line: &str| line.starts_with('(') && line.ends_with("s)") && !line.contains(' ');
    output(line, &mut cli).lines().filter(|line| !is_time(line)).map(Into::into).collect()
}

fn token(word: &str) -> Option<u64> {
    word.parse().ok().filter(|_| word.len() == 16 && word.starts_with('1'))
}

fn follow(transcript: &Block) {
    let server = Server::start();
    let text = format!("\n{}", transcript.text.trim_start_matches("$ redis-cli\n"));
    // For each token on the page, the one that the server gave in its place.
    let mut tokens = BTreeMap::<u64, u64>::new();
    let with_real = |tokens: &BTreeMap<u64, u64>, line: &str| {
        let swap = |line: String, (shown, real): (&u64, &u64)| {
            line.replace(&shown.to_string(), &real.to_string())
        };
        tokens.iter().fold(line.to_string(), swap)
    };
    for step in text.split("\n> ").skip(1) {
        let (command, shown) = step.split_once('\n').expect("a command has a reply");
        let reply = type_in(&server, &with_real(&tokens, &aimed_at(&server, command))).join("\n");
        for (shown, real) in shown.split_whitespace().zip(reply.split_whitespace()) {
            if let (Some(shown), Some(real)) = (token(shown), token(real)) {
                tokens.entry(shown).or_insert(real);
            }
        }
        let shown = with_real(&tokens, shown.trim_end());
        let has_times = ["SESSION", "POLL", "REVOKE"].iter().any(|word| command.contains(word));
        let varies = |line: &str| {
            let (start, number) = line.rsplit_once(' ')?;
            (has_times && token(number).is_none() && number.parse::<u64>().ok()? > 1)
                .then(|| start.to_owned())
        };
        let fits = |(shown, real): (&str, &str)| {
            varies(shown).map_or(shown == real, |start| real.starts_with(&start))
        };
        let is_same = shown.lines().count() == reply.lines().count()
            && shown.lines().zip(reply.lines()).all(fits);
        assert!(is_same, "{transcript}: {command} replied\n{reply}");
    }
    let in_order = tokens.values().is_sorted_by(|earlier, later| earlier < later);
    assert!(in_order, "{transcript} shows its tokens in the wrong order");
}

#[test]
fn transcripts_get_the_replies_that_they_show() {
    blocks(Kind::Transcript).iter().for_each(follow);
}

#[test]
fn commands_with_no_reply_shown_succeed() {
    for block in blocks(Kind::Commands) {
        let server = Server::start();
        let has_category = match server.flavor() {
            Flavor::Redis(major, minor) => (major, minor) >= (7, 4),
            Flavor::Valkey(major, _) => major >= 8,
        };
        let (mut conn, mut token) = (server.conn(), 0);
        for command in block.commands() {
            let reply =
                conn.call(&aimed_at(&server, &command).replace("<token>", &token.to_string()));
            let succeeded = reply.code().is_none() && !reply.is_null();
            let should = has_category || !command.contains("@dlock");
            assert_eq!(succeeded, should, "{block}: {command}: {reply:?}");
            if command.split(' ').next().is_some_and(|name| name.ends_with("ACQUIRE")) {
                token = reply.int();
            }
            if succeeded && command.starts_with("ACL SETUSER app ") {
                conn.ok("AUTH app secret");
                conn.call("DLOCK.ACQUIRE lock:a me 30000").int();
                assert_eq!(conn.call("DLOCK.RELEASE lock:a me").int(), 0);
                assert_eq!(conn.call("DLOCK.ACQUIRE other me 30000").code(), Some("NOPERM"));
            }
        }
    }
}
