//! A client's driver program, and its answers. tests/clients/scenarios/README.md has the protocol.

use crate::{PATIENCE, built_program, make, project_root};
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;
use std::{fs, thread};

/// A language and a variant, such as `java_jedis`.
#[derive(Clone, Copy)]
pub struct Client(pub &'static str);

impl Client {
    pub const NAMES: [&str; 9] = [
        "go_redis",
        "java_lettuce",
        "java_jedis",
        "python_sync",
        "python_asyncio",
        "node_ioredis",
        "node_redis",
        "rust_blocking",
        "rust_tokio",
    ];

    pub fn at(self, port: u16) -> Driver {
        self.start(&format!("port={port}"))
    }

    /// Returns the path of its driver.
    pub fn build(self) -> PathBuf {
        match self.0.split_once('_').expect("a language and a variant").0 {
            "rust" => built_program("examples/driver"),
            language => {
                make(&format!("client-{language}"));
                project_root().join("clients").join(language).join("driver")
            }
        }
    }

    pub fn start(self, settings: &str) -> Driver {
        let (program, (_, variant)) = (self.build(), self.0.split_once('_').unwrap());
        let mut command = Command::new(&program);
        command.arg(variant).args(settings.split_whitespace());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            command.spawn().unwrap_or_else(|error| panic!("{}: {error}", program.display()));
        let (sender, lines) = channel();
        let out = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let err = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        thread::spawn(move || out.for_each(|line| drop(sender.send(line))));
        thread::spawn(move || err.for_each(|line| eprintln!("driver: {line}")));
        assert_eq!(lines.recv_timeout(PATIENCE).as_deref(), Ok("ready"));
        Driver { child, lines, unread: VecDeque::new() }
    }

    /// Whether a wait takes none of the caller's threads.
    pub fn is_asynchronous(self) -> bool {
        matches!(
            self.0,
            "python_asyncio" | "node_ioredis" | "node_redis" | "rust_tokio" | "go_redis"
        )
    }
}

/// Killed on drop.
pub struct Driver {
    child: Child,
    lines: Receiver<String>,
    unread: VecDeque<String>,
}

impl Driver {
    pub fn say(&mut self, request: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    /// The next answer to `id`. A notice of loss is left for [`Self::await_loss`].
    #[track_caller]
    pub fn hear(&mut self, id: &str) -> Answer {
        let is_answer = |line: &str| {
            line.split_once(' ').is_some_and(|(to, answer)| to == id && answer != "lost")
        };
        Answer(self.take(&format!("an answer to {id}"), is_answer)[id.len() + 1..].into())
    }

    #[track_caller]
    pub fn ask(&mut self, request: &str) -> Answer {
        self.say(request);
        self.hear(request.split(' ').next().unwrap())
    }

    #[track_caller]
    pub fn release(&mut self, id: &str) {
        self.ask(&format!("{id} release")).is("released");
    }

    /// Takes and releases another lock, so that the client has made its connections.
    #[track_caller]
    pub fn warm_up(&mut self) {
        self.ask("warm acquire keys=warm wait=60000").held();
        self.release("warm");
    }

    #[track_caller]
    pub fn await_loss(&mut self, id: &str) {
        let notice = format!("{id} lost");
        self.take(&notice, |line| line == notice);
    }

    /// Drops what has been put aside, such as notices of loss.
    pub fn forget_unread(&mut self) {
        self.unread.clear();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn threads(&self) -> usize {
        fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().count()
    }

    #[track_caller]
    fn take(&mut self, what: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        if let Some(index) = self.unread.iter().position(|line| is_wanted(line)) {
            return self.unread.remove(index).unwrap();
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) if is_wanted(&line) => return line,
                Ok(line) => self.unread.push_back(line),
                Err(error) => panic!("expected {what}: {error}. Unread: {:?}", self.unread),
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
#[must_use]
pub struct Answer(pub String);

#[derive(Debug, PartialEq)]
pub struct Hold {
    pub token: i64,
    pub owner: String,
}

impl Answer {
    #[track_caller]
    pub fn is(&self, expected: &str) {
        assert_eq!(self.0, expected);
    }

    #[track_caller]
    pub fn held(&self) -> Hold {
        match self.words()[..] {
            ["held", token, owner] => Hold { token: token.parse().unwrap(), owner: owner.into() },
            _ => panic!("expected a hold, got {self:?}"),
        }
    }

    #[track_caller]
    pub fn left_ms(&self) -> i64 {
        match self.words()[..] {
            ["left", ms] => ms.parse().unwrap(),
            _ => panic!("expected the time left, got {self:?}"),
        }
    }

    /// The kind of the error, if this is one.
    pub fn error(&self) -> Option<&str> {
        self.0.strip_prefix("error ")?.split(' ').next()
    }

    #[track_caller]
    pub fn fails(&self, kind: &str) {
        assert_eq!(self.error(), Some(kind), "{self:?}");
    }

    fn words(&self) -> Vec<&str> {
        self.0.split(' ').collect()
    }
}
