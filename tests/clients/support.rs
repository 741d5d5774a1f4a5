//! What the tests share.

use dlock_client::{Client, Error, ErrorKind, Guard, Lock};
use dlock_harness::{Reply, Sentinels, Server, built_program, wait_for, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fmt::Debug;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// The key that most tests lock.
pub const KEY: &str = "job";
/// Long enough to be renewed in time on a loaded machine, and short enough to wait out.
pub const LEASE: Duration = Duration::from_secs(2);

/// The least rights with which a client can hold a lock.
pub const LOCKING: &str = "+dlock.acquire +dlock.renew +dlock.release +dlock.abandon +dlock.poll";

/// The path of the command.
pub fn program() -> &'static str {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| built_program("dlock"));
    PATH.to_str().unwrap()
}

pub fn url(port: u16, rest: &str) -> String {
    format!("redis://127.0.0.1:{port}{rest}")
}

pub fn service_url(sentinels: &Sentinels) -> String {
    let [first, second, third] = [0, 1, 2].map(|index| sentinels.nodes[index].port());
    let others = format!("addr=127.0.0.1:{second}&addr=127.0.0.1:{third}");
    url(first, &format!("?sentinel={}&{others}", Sentinels::SERVICE))
}

pub fn lock_at(url: &str) -> Lock {
    Client::open(url).unwrap().lock(KEY)
}

pub fn lock_on(server: &Server) -> Lock {
    lock_at(&server.url())
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[track_caller]
pub fn is_lost(guard: &Guard, kind: ErrorKind, words: &str) {
    fails(guard.wait_for_loss(dlock_harness::PATIENCE).map_or(Ok(()), Err), kind, words);
}

pub fn info(server: &Server) -> Reply {
    server.conn().call(&format!("DLOCK.INFO {KEY}"))
}

/// Nobody holds the lock, and nobody waits for it.
pub fn is_free(server: &Server) -> bool {
    info(server).is_null()
}

#[track_caller]
pub fn holder(server: &Server, field: &str) -> Reply {
    info(server).field("holders").items()[0].field(field).clone()
}

pub fn count(server: &Server, counter: &str) -> i64 {
    server.conn().info_int("dlock", &format!("dlock_{counter}"))
}

pub fn calls(server: &Server, command: &str) -> u32 {
    let stats = server.conn().info("commandstats", &format!("cmdstat_{command}"));
    stats.map_or(0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
}

#[track_caller]
pub fn await_waiters(server: &Server, waiters: i64) {
    wait_until("the queue's length", || count(server, "waiters") == waiters);
}

#[track_caller]
pub fn await_poll(server: &Server) {
    wait_until("a poll to block", || server.conn().info_int("clients", "blocked_clients") == 1);
}

/// Takes the lock for ten minutes, as the owner `rival`.
#[track_caller]
pub fn occupy(server: &Server) {
    server.conn().call(&format!("DLOCK.ACQUIRE {KEY} rival 600000")).int();
}

#[track_caller]
pub fn vacate(server: &Server) {
    assert_eq!(server.conn().call(&format!("DLOCK.RELEASE {KEY} rival")), 0);
}

pub fn break_lock(server: &Server) {
    assert_eq!(server.conn().call(&format!("DEL {KEY}")), 1);
}

/// Starts to acquire on a thread, and returns when that has joined the queue on `server`.
pub fn enqueue(server: &Server, lock: Lock) -> JoinHandle<Result<Guard, Error>> {
    let before = count(server, "waiters");
    let waiter = thread::spawn(move || lock.acquire());
    await_waiters(server, before + 1);
    waiter
}

/// The same for the only waiter, with a time limit. It returns whether it got the lock.
pub fn enqueue_for(server: &Server, lock: Lock, wait: Duration) -> JoinHandle<Result<bool, Error>> {
    let waiter = thread::spawn(move || lock.acquire_within(wait).map(|guard| guard.is_some()));
    await_waiters(server, 1);
    waiter
}

/// Returns just after a renewal, with a moment at which the lease cannot have ended yet.
pub fn await_renewal(server: &Server) -> Instant {
    let lease_end =
        || Instant::now() + Duration::from_millis(holder(server, "ttl_ms").int() as u64);
    let first = lease_end();
    wait_for("a renewal", || Some(lease_end()).filter(|end| *end > first + LEASE / 4))
}

/// The command with these words, aimed at `url` so that it never falls back on its default.
pub fn dlock(url: &str, words: &str) -> Command {
    let mut command = Command::new(program());
    command.env("DLOCK_URL", url).args(words.split_whitespace());
    command
}

/// The cells of a table, without its headings.
pub fn rows(table: &str) -> Vec<Vec<&str>> {
    table.lines().skip(1).map(|row| row.split_whitespace().collect()).collect()
}

#[track_caller]
pub fn parse(line: &str) -> serde_json::Value {
    assert!(line.trim_end().bytes().all(|byte| matches!(byte, b' '..=b'~')), "{line:?}");
    serde_json::from_str(line).unwrap()
}

/// `dlock run` on [`KEY`], with a shell script for its command.
pub fn script(url: &str, options: &str, script: &str) -> Process {
    Process::start(dlock(url, &format!("run {options} {KEY} -- sh -c")).arg(script))
}

/// Runs in a folder of its own, with its output in files. Killed on drop.
pub struct Process {
    child: Child,
    dir: TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let dir = TempDir::new().unwrap();
        let file = |name| File::create(dir.path().join(name)).unwrap();
        command.current_dir(&dir).stdin(Stdio::piped()).stdout(file("out")).stderr(file("err"));
        Self { child: command.spawn().unwrap(), dir }
    }

    pub fn run(url: &str, words: &str) -> Self {
        Self::start(&mut dlock(url, words))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// `out`, `err`, or a file that the process has written.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_text(&self, name: &str, text: &str) -> String {
        wait_for(text, || Some(self.read(name)).filter(|content| content.contains(text)))
    }

    /// Waits for the exit, checks its status and message, and returns the output.
    #[track_caller]
    pub fn exits(&mut self, status: i32, words: &str) -> String {
        let ending = wait_for("the process to exit", || self.child.try_wait().unwrap());
        let message = self.read("err");
        assert_eq!(ending.code(), Some(status), "{ending}: {message}");
        assert!(message.contains(words), "{message}");
        self.read("out")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
